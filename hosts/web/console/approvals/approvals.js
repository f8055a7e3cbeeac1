// Open approvals and questions from every host. New cards join at the end and closed ones stay until they are
// cleared, so another request's Approve never slides under the pointer.

import { api, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live, whenChanged } from "../lib/live.js";
import { channelName } from "../lib/names.js";
import { alertLine, button, callBlock, empty, page } from "../lib/widgets.js";
import { approvalCard } from "./approval_card.js";
import { outcome, outcomeBadge } from "./outcome.js";

export function approvalsPage({ me, pending, signal }) {
  const cards = new Map();
  const [list, history, alert] = [h("div.stack"), h("div.stack"), alertLine()];
  const none = empty("Nothing is waiting", "Requests that you made or may decide appear here, from any chat.");
  const clear = button("Clear closed requests", clearClosed, "more");
  const isOpen = (code) => pending.approvals?.some((approval) => approval.code === code);

  function remove(code) {
    cards.get(code)?.node.remove();
    cards.delete(code);
    for (const each of cards.values()) each.guard();
  }

  function clearClosed() {
    for (const [code, each] of cards) if (each.current().outcome) remove(code);
    list.closest("main").focus({ preventScroll: true });
    update();
    readHistory();
  }

  function update() {
    for (const approval of pending.approvals ?? []) {
      const card = cards.get(approval.code) ?? approvalCard(approval, { pending, signal, ask: me.can_chat && ask });
      if (!cards.has(approval.code)) list.append(card.node);
      if (!card.current().outcome) card.update(approval);
      cards.set(approval.code, card);
    }
    none.hidden = !pending.approvals || cards.size > 0;
    clear.hidden = [...cards.keys()].every(isOpen);
  }

  // A card that has left the open ones is read until its outcome, and its call's result, are known.
  const readClosed = whenChanged(signal, async () => {
    for (const [code, card] of cards) {
      const { outcome, result, can_retry } = card.current();
      if (isOpen(code) || (outcome && !can_retry && (outcome !== "approved" || result))) continue;
      await get(`/v1/approvals/${code}`).then(card.update, (error) => error.status === 404 && remove(code));
    }
    update();
  });
  pending.watch(() => {
    update();
    readClosed();
  }, signal);

  async function closedEarlier() {
    const { approvals } = await get("/v1/approvals", { state: "closed" });
    return approvals.filter(({ code }) => !cards.has(code));
  }
  const readHistory = live(history, signal, closedEarlier, (closed) =>
    closed.length > 0 && [h("h2", "Closed earlier"), alert, h("div.list", closed.map((each) => closedRow(each, alert)))],
  );
  return page("Approvals", "A decision here counts as it does in chat, and updates the prompt there.", none, list, clear, history);
}

// The answer arrives in a conversation of its own, which shows the approval too.
async function ask(code, text) {
  await api("POST", `/v1/conversations/about-${code}/ask`, { code, text });
  location.hash = `#/chat/about-${code}`;
}

const closedRow = (approval, alert) =>
  h(
    "details",
    { "data-key": approval.code },
    h(
      "summary.row",
      h(
        "span.grow",
        h("span.clip.mono", approval.title || approval.call),
        h("small.muted.clip", `${approval.code} · ${approval.requester} in `, channelName(approval.channel)),
      ),
      outcomeBadge(approval),
    ),
    h("div.inside", callBlock(approval.call), outcome(approval, alert)),
  );
