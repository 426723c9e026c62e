// Reading a transcript: long texts, raw attributes, jumps to steps, and following an unfinished run.
"use strict";

(() => {
  const CUT_NOTE = " [cut short]";
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const run = () => document.querySelector(".run[data-address]");
  const state = () => run().querySelector("[data-part=heading]").dataset;
  const numbers = (name) => state()[name].split(" ").filter(Boolean).map(Number);
  const complain = (error) => tracekit.say(error.message);
  const written = new WeakMap(); // an element's HTML as the server wrote it
  let current = null;

  async function fetched(address, values = {}) {
    const query = new URLSearchParams({ q: run()?.dataset.query ?? new URLSearchParams(location.search).get("q") ?? "", ...values });
    const response = await tracekit.ask(`${address}?${query}`);
    return response.status === 204 ? null : new DOMParser().parseFromString(await response.text(), "text/html");
  }

  // A long text starts folded, unless it holds a match or a false claim. What the server cut is fetched on request.
  async function unfold(text, isOpen) {
    const button = text.nextElementSibling, step = text.closest(".step");
    text.classList.toggle("short", !isOpen);
    button.textContent = isOpen ? "Show less" : "Show all";
    button.setAttribute("aria-expanded", isOpen);
    if (isOpen && text.textContent.endsWith(CUT_NOTE)) {
      const page = await fetched(step.querySelector("[data-raw]").pathname);
      text.replaceChildren(...all(".step > pre", page)[all(":scope > pre", step).indexOf(text)].childNodes);
    }
  }

  function prepare(root) {
    for (const each of all("[data-part], [data-part=steps] > *", root)) written.set(each, each.outerHTML);
    for (const text of all(".step > pre.long", root)) {
      if (text.matches(":is(.agent, .user) > pre") && text.textContent.length < 1200) {
        text.classList.remove("long");
        continue;
      }
      text.after(Object.assign(document.createElement("button"), { className: "expand", type: "button" }));
      const isOpen = text.matches(":has(mark), .marked.agent > pre") && !text.textContent.endsWith(CUT_NOTE);
      unfold(text, isOpen).catch(complain);
    }
  }

  async function toggleRaw(link) {
    const holder = link.closest(".step, .card"), isOpen = link.getAttribute("aria-expanded") !== "true";
    link.setAttribute("aria-expanded", isOpen);
    const raw = isOpen && (await fetched(link.pathname)).querySelector(".raw");
    holder.querySelector(":scope > .raw")?.remove();
    if (raw && link.getAttribute("aria-expanded") === "true") holder.append(raw);
  }

  async function expandAll(button) {
    const isOpen = button.getAttribute("aria-pressed") !== "true";
    button.setAttribute("aria-pressed", isOpen);
    button.firstChild.textContent = isOpen ? "Fold all " : "Expand all ";
    for (const text of all(".step > pre.long")) await unfold(text, isOpen);
  }

  // A step that is not on this page is on another page of the run.
  function go(number, { replaces = false, takesFocus = true, toMatch = false } = {}) {
    const step = number || state().first === "1" ? document.getElementById(`step-${number}`) : null;
    const { address, query, embedded } = run().dataset;
    if (!step) {
      if (number > Number(state().total)) return tracekit.say(`The run has no step ${number}.`);
      const target = `${address}?${new URLSearchParams({ step: number, ...(query && { q: query }) })}#step-${number}`;
      return replaces ? location.replace(target) : location.assign(target);
    }
    current = number;
    all(".run .current").forEach((each) => each.classList.remove("current"));
    const lane = run().querySelector(`.lane[data-step="${number}"]:not(.work)`);
    for (const each of [step, lane]) each?.classList.add("current");
    step.scrollIntoView();
    const mark = toMatch && step.querySelector("mark");
    if (mark && mark.getBoundingClientRect().bottom > innerHeight) mark.scrollIntoView({ block: "center" });
    step.tabIndex = -1;
    if (takesFocus) step.focus({ preventScroll: true });
    if (embedded === undefined) history.replaceState(null, "", `#step-${number}`);
  }

  function jump({ jump: name, by }) {
    const steps = numbers(name), from = current ?? (state().first === "1" ? -1 : state().first - 0.5);
    const next = by > 0 ? steps.find((each) => each > from) ?? steps[0] : steps.findLast((each) => each < from) ?? steps.at(-1);
    go(next, { toMatch: name === "matches" });
  }

  function land() {
    if (!run() || "embedded" in run().dataset) return;
    const named = location.hash.match(/^#step-(\d+)$/)?.[1] ?? new URLSearchParams(location.search).get("step");
    const number = named ? Number(named) : numbers("matches")[0];
    if (number !== undefined) go(number, { replaces: true, toMatch: true });
  }

  // Only what has changed is replaced, so that open texts, the scroll position and a half-written note stay.
  async function follow(root) {
    while (root.isConnected && state().version) {
      await new Promise((resolve) => setTimeout(resolve, 1500));
      if (document.hidden || !root.isConnected) continue;
      const page = await fetched(`${root.dataset.address}/changes`, { version: state().version, step: state().first }).catch(complain);
      if (!page || !root.isConnected) continue;
      const wasAtEnd = scrollY > 0 && innerHeight + scrollY >= document.documentElement.scrollHeight - 40;
      prepare(page);
      for (const part of all("[data-part]", page)) {
        const old = root.querySelector(`[data-part=${part.dataset.part}]`);
        if (part.dataset.part === "steps") {
          const steps = [...part.children];
          steps.forEach((step, at) => (old.children[at] ? renew(old.children[at], step) : old.append(step)));
          [...old.children].slice(steps.length).forEach((step) => step.remove());
        } else {
          renew(old, part);
        }
      }
      root.querySelector(".waterfall").className = page.querySelector(".waterfall").className;
      root.querySelector(".waterfall h2").textContent = page.querySelector(".waterfall h2").textContent;
      if (wasAtEnd) scrollTo(0, document.documentElement.scrollHeight);
    }
  }

  const renew = (old, fresh) => written.get(old) === written.get(fresh) || old.replaceWith(fresh);

  document.addEventListener("click", (event) => {
    const control = event.target.closest("[data-raw], [data-step], [data-jump], [data-expand-all], .step > .expand");
    if (!control || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (control.matches("[data-raw]")) toggleRaw(control).catch(complain);
    else if (control.matches("[data-step]")) go(Number(control.dataset.step));
    else if (control.matches("[data-jump]")) jump(control.dataset);
    else if (control.matches("[data-expand-all]")) expandAll(control).catch(complain);
    else unfold(control.previousElementSibling, control.previousElementSibling.matches(".short")).then(() => control.previousElementSibling.matches(".short") && control.scrollIntoView({ block: "nearest" }), complain);
  });
  // The waterfall is one stop for Tab, and the arrow keys move within it.
  document.addEventListener("keydown", (event) => {
    const next = event.target.matches("a.lane") && { ArrowDown: event.target.nextElementSibling, ArrowUp: event.target.previousElementSibling }[event.key];
    if (!next?.matches?.("a.lane")) return;
    event.preventDefault();
    next.focus();
    go(Number(next.dataset.step), { takesFocus: false });
  });
  addEventListener("hashchange", land);

  // A page that puts another run in place calls this on it.
  tracekit.showRun = (root) => {
    current = null;
    prepare(root);
    if (!run()) return;
    if (getComputedStyle(run().querySelector(".run-panes")).display !== "grid") run().querySelector(".waterfall").open = false;
    follow(run());
  };
  tracekit.showRun(document);
  land();
})();
