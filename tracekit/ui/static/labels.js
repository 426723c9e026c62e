// Labelling, on a run's page and in the review queue. A button's `data-act` names what it does.
"use strict";

(() => {
  const { ask, say } = tracekit;
  const find = (selector) => document.querySelector(selector);
  const bar = find(".label-bar");
  const { run, short, next } = bar?.dataset ?? {};
  const here = location.pathname + location.search;
  const MOST_UNDONE = 200;
  let busy = false; // While a change is saved or the next page loads, a key would act on a run that is going away.
  let typed = "";

  // What must outlive the page: the changes to undo, and a message for the next page.
  const kept = (name) => { try { return JSON.parse(sessionStorage.getItem(`tracekit.${name}`)); } catch { return null; } };
  const keep = (name, value) => { try { sessionStorage.setItem(`tracekit.${name}`, JSON.stringify(value)); } catch { /* No storage, no undo. */ } };
  const changes = () => kept("changes") ?? [];
  const hasMode = (mode) => Boolean(find(`[data-has-mode="${mode}"]`));
  const close = () => find("dialog[open]")?.close();

  function showUndo() {
    const button = find('[data-act="undo"]'), last = changes().at(-1);
    if (button) Object.assign(button, { disabled: !last, title: last ? `Undo: ${last.words}` : "" });
  }

  function go(address, words) {
    keep("message", words);
    address === here ? location.reload() : location.assign(address);
    return "leaving";
  }

  // Saves, and then opens `address`. Without one, only the labels on this page are renewed.
  async function save(kind, body, words, address) {
    const { undo } = await (await ask(`/labels/${kind}`, { run, ...body })).json();
    keep("changes", [...changes(), { undo, words, address: here }].slice(-MOST_UNDONE));
    if (address) return go(address, words);
    const html = await (await ask(`/labels?${new URLSearchParams({ run })}`)).text();
    find(".labels-given").outerHTML = html;
    close();
    showUndo();
    say(words);
  }

  const saveNote = (text) => save("note", { text }, `Note ${text.trim() ? "saved on" : "removed from"} run ${short}.`);

  const acts = {
    outcome(value) {
      const success = value ? value === "true" : null;
      const words = value ? `Run ${short} marked as ${success ? "passed" : "failed"}.` : `Outcome label removed from run ${short}.`;
      return save("outcome", { success }, words, (value && next) || here);
    },
    mode: (mode) => save("mode", { mode, set: !hasMode(mode) }, `Failure mode ${mode} ${hasMode(mode) ? "removed from" : "saved on"} run ${short}.`),
    note: () => saveNote(find("#label-note textarea").value),
    removeNote: () => saveNote(""),
    dismiss(finding) {
      const reason = find("#label-findings[open] input")?.value ?? "";
      return save("dismissal", { finding, set: true, reason }, `Finding dismissed in run ${short}.`, here);
    },
    restore: (finding) => save("dismissal", { finding, set: false }, `Finding restored in run ${short}.`, here),
    async undo() {
      const rest = changes(), last = rest.pop();
      try {
        await ask("/labels/undo", { token: last.undo });
      } finally {
        keep("changes", rest); // One that is refused must not block those before it.
        showUndo();
      }
      return go(last.address, `Undone: ${last.words}`);
    },
    open(name) {
      const dialog = find(`#label-${name}`), field = dialog.querySelector("textarea");
      if (field) field.value = find(".label-note")?.textContent ?? "";
      dialog.querySelectorAll('[data-act="mode"]').forEach((each) => each.setAttribute("aria-pressed", hasMode(each.value)));
      typed = "";
      dialog.showModal();
      dialog.querySelector(".label-choices button, textarea")?.focus();
    },
    close,
    back: () => history.back(),
  };

  // A dialog covers the toast, so it shows an error itself.
  function complain(text) {
    const dialog = find("dialog[open]");
    if (!dialog) return say(text);
    const line = dialog.querySelector(".label-warning") ?? dialog.appendChild(document.createElement("p"));
    Object.assign(line, { className: "label-warning", role: "alert", textContent: text });
  }

  function setBusy(value) {
    busy = value;
    bar?.setAttribute("aria-busy", value);
  }

  document.addEventListener("click", async (event) => {
    if (event.target.matches(".label-dialog:not(#label-note)")) { // The backdrop, or the dialog's own padding.
      const box = event.target.getBoundingClientRect(), { clientX: x, clientY: y } = event;
      if (x < box.left || x > box.right || y < box.top || y > box.bottom) close();
    }
    if (busy && event.target.closest(".label-bar a")) event.preventDefault();
    const button = event.target.closest("button[data-act]");
    if (!button || !Object.hasOwn(acts, button.dataset.act)) return;
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    let result;
    try {
      result = await acts[button.dataset.act](button.value);
    } catch (error) {
      complain(error.message);
    }
    if (result !== "leaving") setBusy(false);
  });
  // Skipping leaves the page too.
  bar?.addEventListener("click", (event) => {
    const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
    if (isPlain && event.target.closest("a")) setTimeout(() => setBusy(true));
  });

  // An open dialog has the keyboard to itself.
  addEventListener("keydown", (event) => {
    const dialog = find(".label-dialog[open]");
    if (!dialog) return;
    event.stopPropagation();
    if (event.target.matches("textarea") && event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      return dialog.querySelector(".primary").click();
    }
    const choices = [...dialog.querySelectorAll(".label-choices button")];
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: event.target.matches("input") && !event.isComposing && 1 }[event.key];
    if (step && choices.length) {
      event.preventDefault();
      return choices.at((choices.indexOf(document.activeElement) + step) % choices.length).focus();
    }
    if (!/^\d$/.test(event.key) || event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea")) return;
    typed += event.key;
    const choice = choices.find((each) => each.dataset.digits?.startsWith(typed));
    choice?.focus();
    if (choice?.dataset.digits === typed) choice.click();
    if (!choice || choice.dataset.digits === typed) typed = "";
  }, true);
  document.addEventListener("close", (event) => event.target.querySelector(".label-warning")?.remove(), true);

  // Another agent or period starts at the top of its queue.
  const scope = find("[data-review-scope] form");
  scope?.setAttribute("action", "/review");
  scope?.querySelector('[name="skipped"]')?.remove();

  // Within a size container, some browsers fix an element to the container and not to the window.
  if (bar) document.body.append(bar);

  const back = find('[data-act="back"]');
  if (back) back.disabled = history.length < 2 || !document.referrer.startsWith(`${location.origin}/review`);
  addEventListener("pageshow", (event) => event.persisted && location.reload()); // Its labels may have changed.
  showUndo();
  if (kept("message")) say(kept("message"));
  keep("message", null);
})();
