// Keeps a part of a page up to date, without taking away the focus or what is being typed.

import { onChange } from "./changes.js";
import { fill, h } from "./dom.js";
import { namesSeen } from "./names.js";
import { alertLine, button } from "./widgets.js";

const EVERY = 30_000; // Some things change with time alone, such as a grant that expires.
const PAGE = 50;

// Calls `read` now and after each change, until `signal` ends. Returns a function that calls it at once.
// Calls never overlap. `read` is given a function that tells whether its answer is already outdated.
export function whenChanged(signal, read, { inBackground = false } = {}) {
  let running, timer, again, outdated;
  let restUntil = 0;

  async function run() {
    do {
      clearTimeout(timer);
      again = outdated = timer = false;
      const start = performance.now();
      await read(() => outdated || signal.aborted).catch(reportError);
      restUntil = performance.now() + 4 * (performance.now() - start); // A slow page is read less often.
    } while (outdated && !signal.aborted);
    running = null;
    if (again) soon();
  }
  function now() {
    outdated = true;
    if (!signal.aborted) running ??= run();
    return running;
  }
  function soon() {
    again = true;
    if (!running && !timer && (inBackground || !document.hidden)) timer = setTimeout(now, restUntil - performance.now());
  }

  const ticking = setInterval(soon, EVERY);
  signal.addEventListener("abort", () => clearInterval(ticking));
  document.addEventListener("visibilitychange", () => again && soon(), { signal });
  onChange("changed", soon, signal);
  now();
  return now;
}

// Fills `node` with `draw(await read())`, and again whenever the answer changes. Returns a function that reads
// at once, for after a filter or a button has changed something. Give each row a `data-key`, so that its focus,
// typed text and open <details> stay with it. Build forms and their alert lines once, outside `node`.
export function live(node, signal, read, draw) {
  const [trouble, content] = [alertLine(), h("div.contents", h("p.loading", "Loading…"))];
  let shown;
  fill(node, trouble, content);
  return whenChanged(signal, async (isOutdated) => {
    let data;
    try {
      data = await read();
    } catch (error) {
      if (isOutdated()) return;
      // What is on screen stays through an outage, but not once the server refuses to give it.
      if (!shown || error.status < 500) shown = void fill(content);
      trouble.textContent = error.message + (shown ? " What is shown may be out of date." : "");
      return;
    }
    await pointerReleased;
    if (isOutdated()) return;
    trouble.textContent = "";
    const latest = JSON.stringify([data, namesSeen()]);
    if (latest !== shown) redraw(content, draw(data));
    shown = latest;
  });
}

// A live list with "Show more". `fetchPage(last item, limit)` gives the next items, and `draw` one row.
// Returns a function that starts again from the first page.
export function liveList(node, signal, fetchPage, draw, whenEmpty) {
  let wanted = PAGE;
  async function read() {
    const items = [];
    for (let page; items.length < wanted && (!page || page.length === PAGE); items.push(...page)) {
      page = await fetchPage(items.at(-1), PAGE);
    }
    return items;
  }
  const show = (count) => {
    wanted = count;
    return refresh();
  };
  const more = button("Show more", () => show(wanted + PAGE), "more");
  const refresh = live(node, signal, read, (items) =>
    items.length ? [h("div.list", items.map(draw)), items.length >= wanted && more] : whenEmpty,
  );
  return () => show(PAGE);
}

// Returns a function that gives a new signal and ends the one that it gave before. All end with `signal`.
export function oneAtATime(signal) {
  let latest;
  return () => {
    latest?.abort();
    latest = new AbortController();
    return AbortSignal.any([signal, latest.signal]);
  };
}

// A click is lost if its element is replaced between the press and the release.
let pointerReleased;
addEventListener("pointerdown", () => {
  pointerReleased = new Promise((resolve) => {
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => setTimeout(resolve), { once: true });
    setTimeout(resolve, 2000);
  });
});

// Replaces the children of `node`, and gives each new control the state of the one that it replaces.
export function redraw(node, ...children) {
  const [before, focused] = [controls(node), document.activeElement];
  const hadFocus = node.contains(focused);
  fill(node, children);
  for (const [key, control] of controls(node)) {
    const old = before.get(key);
    if (!old) continue;
    if (old.matches("details")) control.open = old.open;
    else if (old.matches("[type=checkbox], [type=radio]")) control.checked = old.checked;
    else if (old.matches("input, textarea, select")) control.value = old.value;
    if (old !== focused) continue;
    control.focus({ preventScroll: true });
    if (old.selectionStart != null) control.setSelectionRange(old.selectionStart, old.selectionEnd);
  }
  // The focus never moves to another row's button, where Enter would do something else.
  if (hadFocus && !node.contains(document.activeElement)) {
    const holder = node.closest(":not(.contents)");
    holder.tabIndex = -1;
    holder.focus({ preventScroll: true });
  }
}

function controls(node) {
  const found = new Map();
  for (const each of node.querySelectorAll("a, button, input, textarea, select, details, summary, [tabindex]")) {
    const row = each.closest("[data-key]")?.dataset.key;
    const text = each.matches("button") || row === undefined ? each.textContent : "";
    let key = [row, each.tagName, each.getAttribute("href") ?? each.ariaLabel ?? text].join("\n");
    while (found.has(key)) key += "+";
    found.set(key, each);
  }
  return found;
}
