// What every view shares. Other scripts use `tracekit.ask`, `tracekit.say` and `tracekit.enliven`.
"use strict";

window.tracekit = (() => {
  const toast = document.querySelector(".toast");
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  let hiding, vega;

  function say(text) {
    toast.textContent = text;
    toast.hidden = !text;
    clearTimeout(hiding);
    hiding = setTimeout(() => (toast.hidden = true), 5000);
  }

  // GET, or POST `body` as JSON. Asks again while the store is busy or being checked; throws any other refusal.
  async function ask(url, body, waiting = say) {
    const post = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
    for (;;) {
      const response = await fetch(url, { ...post, headers: { "X-Tracekit": "1", "Content-Type": "application/json" } })
        .catch(() => Promise.reject(new Error("The explorer does not answer. Is `tracekit ui` still running?")));
      if (response.status === 202 || response.status === 503) {
        waiting(await response.text());
        await pause(600);
      } else if (response.ok) {
        return response;
      } else {
        throw new Error(await response.text());
      }
    }
  }

  // `data-load` fills an element from an address. `data-every` repeats that, while the tab is in view and unused.
  async function load(element) {
    const every = Number(element.dataset.every) * 1000;
    let last = null;
    const note = (text) => (last === null && !element.children.length ? (element.textContent = text) : say(text));
    if (every && element.children.length) await pause(every);
    while (element.isConnected) {
      if (last === null || !document.hidden) {
        try {
          const html = await (await ask(element.dataset.load, undefined, note)).text();
          const inUse = element.contains(document.activeElement) || element.querySelector("details[open]") || element.contains(getSelection().anchorNode) && !getSelection().isCollapsed;
          if (html !== last && !inUse) {
            element.innerHTML = last = html;
            enliven(element);
          }
        } catch (error) {
          note(error.message);
        }
      }
      if (!every) return;
      await pause(every);
    }
  }

  async function draw(element) {
    vega ??= new Promise((onload) => document.head.append(Object.assign(document.createElement("script"), { src: "/static/vega.js", onload })));
    await vega;
    const colour = (name) => getComputedStyle(element).getPropertyValue(name).trim();
    const text = { labelColor: colour("--quiet"), titleColor: colour("--quiet"), labelFontSize: 12, titleFontSize: 12, titleFontWeight: "normal" };
    const config = {
      background: "transparent",
      font: "system-ui, sans-serif",
      view: { stroke: null },
      axis: { ...text, gridColor: colour("--rule"), domainColor: colour("--rule"), tickColor: colour("--rule"), labelOverlap: "greedy", labelSeparation: 8 },
      legend: { ...text, orient: "bottom", title: null },
      text: { color: colour("--ink") },
    };
    // `ast` has Vega interpret its expressions, as the content security policy allows no eval.
    const options = { config, ast: true, renderer: "svg", actions: false, defaultStyle: false, tooltip: { disableDefaultStyle: true } };
    await window.vegaEmbed(element, JSON.parse(element.dataset.chart), options);
  }

  async function reloadWhen(element) {
    while ((await ask(element.dataset.reloadsWhen).then((response) => response.text(), () => "")) !== "yes") await pause(1500);
    location.reload();
  }

  function enliven(root) {
    root.querySelectorAll("[data-load]").forEach(load);
    root.querySelectorAll("[data-chart]").forEach(draw);
    root.querySelectorAll("[data-reloads-when]").forEach(reloadWhen);
  }

  document.addEventListener("change", (event) => event.target.closest("form[data-submits-on-change]")?.requestSubmit());
  document.addEventListener("formdata", ({ formData }) => {
    for (const [name] of [...formData]) if (!formData.getAll(name).some(Boolean)) formData.delete(name);
  }, true);
  // `data-key` gives a control a key: a field takes the focus, and anything else is clicked.
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    if (event.target.closest("input, textarea, select")) return event.key === "Escape" && event.target.blur();
    const control = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key && !each.disabled);
    if (!control) return;
    event.preventDefault();
    control.matches("input, textarea, select") ? control.focus() : control.click();
  });
  // Back restores a form as it was left, which would not match the page.
  addEventListener("pageshow", () => document.querySelectorAll("form[data-submits-on-change]").forEach((form) => form.reset()));
  enliven(document);
  return { ask, say, enliven };
})();
