// One approval or question with its buttons, for Chat and for the Approvals page. It is built once and then
// updated in place, so what is being typed survives.

import { api, now } from "../lib/api.js";
import { fill, h, write } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { redraw } from "../lib/live.js";
import { channelName, namesSeen, personText } from "../lib/names.js";
import { action, alertLine, badge, button, callBlock, facts, markdown } from "../lib/widgets.js";
import { outcome, outcomeBadge } from "./outcome.js";

// Approve is disabled for this many milliseconds, so that a click meant for something else cannot approve.
const GUARD = 1000;

// `ask(code, text)` puts a question about the approval to the model. Without it, the card does not offer that.
export function approvalCard(approval, { pending, ask, signal }) {
  const path = `/v1/approvals/${encodeURIComponent(approval.code)}`;
  const isQuestion = Boolean(approval.options);
  const [clock, about, alert] = [h("span.contents"), h("div"), alertLine()];
  const [standing, ending] = [h("p.muted.standing"), h("div.ending", { role: "status", tabindex: -1 })];
  let [guarded, shown] = [true, ""];

  const post = (to, body) =>
    action(alert, async () => {
      try {
        update(await api("POST", to, body()));
      } finally {
        pending.refresh();
      }
    });
  const label = isQuestion ? "Your answer" : "Reason for denying";
  const words = h("input", { maxlength: 2000, placeholder: label, "aria-label": label });
  const approve = button("Approve", post(path, () => ({ decision: "approve" })), "primary");
  const deny = button("Deny", post(path, () => ({ decision: "deny", reason: words.value })), "danger");
  const options = (approval.options ?? []).map((text, n) => button(text, post(`${path}/answer`, () => ({ option: n + 1 }))));
  const actions = isQuestion
    ? h(
        "form.actions",
        { onsubmit: post(`${path}/answer`, () => ({ text: words.value })) },
        options,
        approval.takes_text && [Object.assign(words, { required: true }), h("button.primary", "Answer")],
      )
    : h("div.actions", words, deny, approve);
  const asking = ask && !isQuestion && askForm(approval.code, ask, alert);
  const title = isQuestion ? "Question" : approval.tool;
  // The buttons stay in view while a long call scrolls behind them, so they say when part of the card is still below.
  const goesOn = h("p.goes-on", { hidden: true }, "↓ There is more to read below");
  // The outcome lies over the buttons, so that a card which closes moves no other card's buttons.
  const decision = h("div.decision", goesOn, alert, actions, ending, standing);
  const markUnread = () => (goesOn.hidden = about.getBoundingClientRect().bottom <= decision.getBoundingClientRect().top);
  const node = h(
    "article.approval-card",
    { "aria-label": `${isQuestion ? "Question" : "Approval"} ${approval.code}` },
    h("header", h("h2", title, approval.label && ` on ${approval.label}`, " ", h("span.muted", approval.code)), clock),
    isQuestion ? h("div.reply", markdown(approval.html)) : callBlock(approval.call),
    about,
    decision,
    h("footer", asking),
  );

  function draw() {
    const seconds = Math.ceil((Date.parse(approval.expires_at) - now()) / 1000);
    const left = duration(seconds >= 600 ? Math.round(seconds / 60) * 60 : seconds);
    const time = approval.veto ? `Runs in ${left} unless denied` : `${left} left`;
    fill(clock, approval.outcome ? outcomeBadge(approval) : badge(time, approval.veto || seconds < 60 ? "warn" : "plain"));
    for (const each of [approve, ...options]) each.disabled = guarded || !approval.can_approve;
    deny.disabled = words.disabled = !approval.can_deny;
    requestAnimationFrame(markUnread);
  }

  function update(latest) {
    const hadFocus = actions.contains(document.activeElement);
    approval = latest;
    if (shown === (shown = JSON.stringify([approval, namesSeen()]))) return;
    fill(about, details(approval));
    write(standing, approval.why_not);
    node.classList.toggle("closed", Boolean(approval.outcome));
    if (approval.outcome) redraw(ending, outcome(approval, alert));
    draw();
    if (hadFocus && (approval.outcome || !approval.can_approve)) ending.focus({ preventScroll: true });
  }

  function guard() {
    guarded = true;
    draw();
    setTimeout(() => {
      guarded = false;
      draw();
    }, GUARD);
  }

  addEventListener("scroll", markUnread, { capture: true, signal });
  const ticking = setInterval(() => (approval.outcome || signal.aborted ? clearInterval(ticking) : draw()), 1000);
  update(approval);
  guard();
  return { node, update, guard, current: () => approval };
}

const details = (approval) =>
  facts({
    Title: approval.title,
    "Asked by": [approval.requester, " in ", channelName(approval.channel)],
    For: approval.purpose,
    Alert: approval.alert_resolved && h("strong", "It has resolved, so this may no longer be needed."),
    Why: approval.why,
    Changed: approval.changed.join(", "),
    "The agent said": approval.last_words && [h("q", approval.last_words), h("span.muted", " (unchecked)")],
    Votes: !approval.options && (approval.outcome && approval.outcome !== "approved" ? "None counts now" : tally(approval)),
  });

function tally({ quorums, requester, self_approval, approved_by, outcome }) {
  const parts = quorums.map(({ approvers, needed, counted }) => {
    const able = approvers.filter((name) => self_approval || name !== "requester");
    const names = able.map((name) => (name === "requester" ? requester : personText(name)));
    return `${Math.min(counted, needed)} of ${needed} from ${[...new Set(names)].join(" or ") || "someone else"}`;
  });
  const voted = approved_by.length && !outcome ? `. So far: ${approved_by.join(", ")}` : "";
  return parts.join("; ") + (self_approval ? "" : `, not counting ${requester}`) + voted;
}

function askForm(code, ask, alert) {
  const text = h("input", { required: true, maxlength: 2000, "aria-label": "Your question", placeholder: "What will this change?" });
  const onsubmit = action(alert, async () => {
    await ask(code, text.value);
    text.value = "";
  });
  return h("details", h("summary", "Ask about this first"), h("form.form", { onsubmit }, text, h("button", "Ask")));
}
