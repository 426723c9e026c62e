// Two runs side by side: open on the first difference, and move between differences.
"use strict";

(() => {
  const { differences, rows, first, total } = document.querySelector(".side-by-side").dataset;
  const numbers = differences.split(" ").filter(Boolean).map(Number);
  let current = first - 0.5;

  function go(number) {
    const row = document.getElementById(`row-${number}`);
    if (!row) return number >= 1 && number <= total && location.assign(`${rows}&row=${number}#row-${number}`);
    current = number;
    document.querySelector(".pair.current")?.classList.remove("current");
    row.classList.add("current");
    if (row.getBoundingClientRect().bottom > innerHeight || row.getBoundingClientRect().top < 200) row.scrollIntoView();
    row.focus({ preventScroll: true });
    history.replaceState(null, "", `#row-${number}`);
  }

  for (const button of document.querySelectorAll("[data-difference]")) {
    button.onclick = () => go(button.dataset.difference > 0
      ? numbers.find((each) => each > current) ?? numbers[0]
      : numbers.findLast((each) => each < current) ?? numbers.at(-1));
  }
  const land = () => go(Number(location.hash.match(/^#row-(\d+)$/)?.[1] ?? new URLSearchParams(location.search).get("row") ?? numbers[0]));
  addEventListener("hashchange", land);
  land();
})();
