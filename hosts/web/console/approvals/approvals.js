// Open approvals from every host. New cards join at the end and closed ones stay until they are cleared,
// so another request's Approve never slides under the pointer.

import { approvalCard } from "./approval_card.js";
import { h } from "../lib/dom.js";
import { button, empty, page } from "../lib/widgets.js";

export function approvalsPage({ pending, signal }) {
  const cards = new Map();
  const list = h("div.stack");
  const none = empty("Nothing is waiting", "Requests that you made or may decide appear here, from any chat.");
  const clear = button("Clear closed requests", clearClosed, "more");

  function clearClosed() {
    for (const [code, each] of cards) {
      if (!each.isClosed()) each.guard();
      else if (cards.delete(code)) each.node.remove();
    }
    update();
  }

  function update() {
    const open = new Map(pending.approvals?.map((approval) => [approval.code, approval]));
    for (const [code, approval] of open) {
      if (cards.has(code)) continue;
      cards.set(code, approvalCard(approval, pending, signal));
      list.append(cards.get(code).node);
    }
    for (const [code, each] of cards) each.update(open.get(code));
    none.hidden = !pending.approvals || cards.size > 0;
    clear.hidden = cards.size === open.size;
  }

  pending.watch(update, signal);
  return page("Approvals", "A decision here counts as it does in chat, and updates the prompt there.", none, list, clear);
}
