// Without this script the page still reads: links jump, and long messages are shown whole.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const add = (parent, tag, properties) => parent.appendChild(Object.assign(document.createElement(tag), properties));
document.documentElement.classList.add("scripted");

// The table of contents is a column on a wide screen, and otherwise a menu.
const contents = document.querySelector("nav details");
const wide = matchMedia("(min-width: 78rem)");
const resetContents = () => { if (contents) contents.open = wide.matches; };
wide.addEventListener("change", resetContents);
resetContents();

// On a phone, the things to fix start as titles, so that all of them are on the first screen.
if (matchMedia("(max-width: 52rem)").matches) all(".ticket").forEach(each => each.open = false);

// Links within the page. They are handled on the click, because a second click does not change the address.
let origin = null;
const floatingBack = add(document.body, "button", { className: "back floating", textContent: "← Back", hidden: true });
const watcher = new IntersectionObserver(seen => { floatingBack.hidden = !origin || seen.at(-1).isIntersecting; });

function focusOn(element) {
  for (let fold = element; fold; fold = fold.parentElement) if (fold.matches("details")) fold.open = true;
  if (!element.matches("a")) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

function leaveFault() {
  all(".current").forEach(each => each.classList.remove("current"));
  watcher.disconnect();
  floatingBack.hidden = true;
}

function show(target) {
  leaveFault();
  focusOn(target);
  target.scrollIntoView();
  if (!target.matches(".fault")) return;
  target.classList.add("current");
  watcher.observe(target.querySelector(".back"));
}

function returnTo({ id, top }) {
  const link = document.getElementById(id);
  leaveFault();
  focusOn(link);
  scrollBy(0, link.getBoundingClientRect().top - top);
}

function showAddress() {
  const target = document.getElementById(location.hash.slice(1));
  if (history.state?.left) returnTo(history.state.left);
  else if (target) show(target);
}

addEventListener("click", event => {
  const link = event.target.closest('a[href^="#"], .back');
  if (!event.target.closest("nav summary")) resetContents();
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const address = link.getAttribute("href");
  if (link.matches(".back")) {
    returnTo(origin ?? { id: address.slice(1), top: innerHeight / 3 });
    history.pushState(null, "", location.href.split("#")[0]);
    return;
  }
  const left = link.id ? { id: link.id, top: link.getBoundingClientRect().top } : null;
  // From one example to the next, the way back still leads to where the reader came from.
  if (left && !link.closest(".fault")) origin = left;
  history.replaceState({ left }, "");
  history.pushState(null, "", location.href.split("#")[0] + address); // In a notebook, the base address is not ours.
  show(document.getElementById(address.slice(1)));
});
addEventListener("popstate", () => setTimeout(showAddress)); // After the browser has restored its scroll position.
addEventListener("keydown", event => { if (event.key === "Escape") { resetContents(); hideTip(); } });

// Long messages.
for (const text of all("pre.long")) {
  const button = Object.assign(document.createElement("button"), { className: "expand" });
  const set = isWhole => {
    text.classList.toggle("short", !isWhole);
    button.textContent = isWhole ? "Show less" : "Show more";
    button.setAttribute("aria-expanded", isWhole);
  };
  button.onclick = () => {
    set(text.matches(".short"));
    if (text.matches(".short")) button.scrollIntoView({ block: "nearest" });
  };
  text.after(button);
  set(text.matches(".marked.agent > pre"));
}

// Tooltips, for the mark nearest to a pointer or a finger, or the one chosen with the arrow keys.
const tip = add(document.body, "div", { className: "tip", hidden: true });
tip.setAttribute("role", "status");

function hideTip() {
  tip.hidden = true;
  all(".pointed").forEach(each => each.classList.remove("pointed"));
}

function showTip(mark) {
  hideTip();
  mark.classList.add("pointed");
  tip.hidden = false;
  tip.textContent = mark.getAttribute("aria-label");
  tip.style.left = "0";
  const box = mark.getBoundingClientRect(), room = document.documentElement.clientWidth - tip.offsetWidth - 4;
  tip.style.left = `${scrollX + Math.max(4, Math.min(box.left + (box.width - tip.offsetWidth) / 2, room))}px`;
  tip.style.top = `${scrollY + Math.max(0, box.top - tip.offsetHeight - 6)}px`;
}

for (const chart of all(".chart")) {
  const marks = all(".role-mark > [aria-label]", chart);
  if (!marks.length) continue;
  chart.tabIndex = 0;
  chart.onpointermove = chart.onpointerdown = ({ clientX: x, clientY: y }) => {
    const distances = marks.map(mark => {
      const box = mark.getBoundingClientRect();
      return Math.hypot(3 * Math.max(box.left - x, 0, x - box.right), Math.max(box.top - y, 0, y - box.bottom));
    });
    showTip(marks[distances.indexOf(Math.min(...distances))]);
  };
  chart.onpointerleave = event => { if (event.pointerType === "mouse") hideTip(); };
  chart.onfocus = () => { if (chart.matches(":focus-visible")) showTip(marks[0]); };
  chart.onblur = () => { if (chart.querySelector(".pointed")) hideTip(); };
  chart.onkeydown = event => {
    const move = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (move) showTip(marks.at((marks.findIndex(mark => mark.matches(".pointed")) + move) % marks.length));
  };
}

// Paper has no folds.
let closed = [];
addEventListener("beforeprint", () => (closed = all(":is(.fold, .ticket):not([open])")).forEach(each => each.open = true));
addEventListener("afterprint", () => closed.forEach(each => each.open = false));

showAddress();
