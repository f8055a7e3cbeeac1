// The dialog for the approvals of one conversation, above the message box. Each opens by itself once. It is not
// modal and takes the focus only on Review, so whoever is typing goes on typing.

import { approvalCard } from "../approvals/approval_card.js";
import { fill, h } from "../lib/dom.js";
import { button } from "../lib/widgets.js";

// `box` gets the focus if the dialog closes while it has it.
export function approvalDialog({ pending, ask, signal }, isHere, box) {
  const title = h("h1", { id: "dialog-title", tabindex: -1 }, "Approval needed");
  const body = h("div");
  const node = h("dialog", { "aria-labelledby": "dialog-title" }, h("header", title, button("Decide later", close, "quiet")), body);
  const cards = new Map();
  let shown;

  const find = (code) => pending.approvals?.find((approval) => approval.code === code);

  function open(code) {
    if (cards.has(code)) cards.get(code).guard();
    else cards.set(code, approvalCard(find(code), { pending, ask, signal }));
    shown = code;
    fill(body, cards.get(code).node);
    node.open = true; // Unlike show(), this leaves the focus where it is.
    node.scrollTop = 0;
  }

  function close() {
    if (node.contains(document.activeElement)) box.focus();
    node.open = false;
  }

  function review(code) {
    if (!find(code)) return;
    open(code);
    title.focus();
  }

  function update() {
    for (const [code, each] of cards) if (find(code)) each.update(find(code));
    if (node.open && !find(shown)) close();
    const isNew = ({ code, can_approve, options }) => can_approve && !options && isHere(code) && !cards.has(code);
    const next = pending.approvals?.find(isNew);
    if (next && !node.open) open(next.code);
  }

  pending.watch(update, signal);
  return { node, review, close, update };
}
