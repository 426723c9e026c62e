// The list of runs: moving by keyboard, and picking two runs to compare. Picks outlast paging and searching.
"use strict";

(() => {
  const results = document.getElementById("results");
  if (!results) return;
  const bar = document.querySelector(".picked");
  const picks = () => JSON.parse(sessionStorage.getItem("picked") ?? "[]");

  function show(picked = picks()) {
    sessionStorage.setItem("picked", JSON.stringify(picked));
    results.querySelectorAll(".pick input").forEach((box) => (box.checked = picked.includes(box.value)));
    const names = picked.map((id) => id.slice(0, 12)).join(" and ");
    const link = bar.querySelector("a");
    bar.hidden = !picked.length;
    bar.querySelector("span").textContent = picked.length === 1 ? `Pick another run to compare with ${names}` : names;
    link.hidden = picked.length < 2;
    if (link.hidden) link.removeAttribute("href");
    else link.href = `/compare?${new URLSearchParams({ a: picked[0], b: picked[1] })}`;
  }

  results.addEventListener("change", ({ target }) => {
    const others = picks().filter((id) => id !== target.value);
    show(target.checked ? [...others.slice(-1), target.value] : others);
  });
  bar.querySelector("button").addEventListener("click", () => show([]));
  new MutationObserver(() => show()).observe(results, { childList: true });
  addEventListener("pageshow", () => {
    document.querySelector(".query").reset();
    show();
  });

  document.querySelector(".shows-facets").addEventListener("click", ({ target }) => {
    target.setAttribute("aria-expanded", results.classList.toggle("with-facets"));
  });

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input:not([type=checkbox]), select")) return;
    const rows = [...results.querySelectorAll("tbody tr")];
    const row = event.target.closest("tbody tr");
    const step = { j: 1, k: -1 }[event.key];
    if (step) rows[row ? rows.indexOf(row) + step : 0]?.querySelector(".request").focus();
    if (event.key === "x") row?.querySelector("input").click();
  });
})();
