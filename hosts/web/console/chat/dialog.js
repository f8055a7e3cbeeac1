// The modal dialog for the approvals of one conversation. Each opens by itself once.

import { approvalCard } from "../approvals/approval_card.js";
import { fill, h } from "../lib/dom.js";
import { button } from "../lib/widgets.js";

export function approvalDialog(pending, isHere, signal) {
  const node = h("dialog", { "aria-labelledby": "dialog-title" });
  const cards = new Map();
  let shown;

  const find = (code) => pending.approvals?.find((approval) => approval.code === code);

  function open(code) {
    if (!find(code)) return;
    if (cards.has(code)) cards.get(code).guard();
    else cards.set(code, approvalCard(find(code), pending, signal));
    shown = code;
    // The focus starts on the title, where the rest of a sentence being typed presses nothing.
    const title = h("h1", { id: "dialog-title", tabindex: -1, autofocus: true }, "Approval needed");
    fill(node, h("header", title, button("Decide later", () => node.close(), "quiet")), cards.get(code).node);
    node.showModal();
  }

  function update() {
    for (const [code, each] of cards) each.update(find(code));
    if (node.open && !find(shown)) node.close();
    const next = pending.approvals?.find(({ code, can_approve }) => can_approve && isHere(code) && !cards.has(code));
    if (next && !node.open) open(next.code);
  }

  pending.watch(update, signal);
  return { node, open };
}
