// One approval with its buttons, for the dialog and for the Approvals page. It is built once and then
// updated in place, so a reason that is being typed survives.

import { api, now } from "../lib/api.js";
import { h, write } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { action, alertLine, button, callBlock, facts } from "../lib/widgets.js";

// Approve is disabled for this many milliseconds, so that a click meant for something else cannot approve.
const GUARD = 1000;

export function approvalCard(approval, pending, signal) {
  let closed = "";
  let guarded = true;
  const [clock, votes, standing, alert] = [h("span.badge"), h("span"), h("p.muted.clip.standing"), alertLine()];
  const reason = h("input", {
    maxlength: 2000,
    placeholder: "Reason for denying (optional)",
    "aria-label": "Reason for denying",
  });
  const decide = (decision) =>
    action(alert, async () => {
      try {
        const body = { decision, reason: reason.value };
        update(await api("POST", `/v1/approvals/${encodeURIComponent(approval.code)}`, body));
      } finally {
        pending.refresh();
      }
    });
  const approve = button("Approve", decide("approve"), "primary");
  const deny = button("Deny", decide("deny"), "danger");
  const node = h(
    "article.approval-card",
    { "aria-label": `Approval ${approval.code}` },
    h("header", h("h2", approval.tool, " ", h("span.muted", approval.code)), clock),
    callBlock(approval.call),
    facts({
      Title: approval.title,
      "Asked by": `${approval.requester} in ${approval.channel}`,
      Why: approval.why,
      Changed: approval.changed.join(", "),
      Votes: votes,
    }),
    h("div.actions", reason, deny, approve),
    standing,
    alert,
  );

  function draw() {
    const seconds = Math.ceil((Date.parse(approval.expires_at) - now()) / 1000);
    const left = duration(seconds >= 600 ? Math.round(seconds / 60) * 60 : seconds);
    write(clock, closed || (approval.veto ? `Runs in ${left} unless denied` : `${left} left`));
    const tone = closed ? { approved: "good", denied: "bad" }[closed] : (approval.veto || seconds < 60) && "warn";
    clock.className = `badge ${tone || "plain"}`;
    write(votes, tally(approval));
    // This line is always present, so that a vote does not move the buttons.
    const voted = approval.approved_by.length ? `Approved by ${approval.approved_by.join(", ")}. ` : "";
    standing.title = voted + (closed || approval.can_approve ? "" : "Waiting for someone else.");
    write(standing, standing.title);
    approve.disabled = guarded || Boolean(closed) || !approval.can_approve;
    deny.disabled = reason.disabled = Boolean(closed) || !approval.can_deny;
    node.classList.toggle("closed", Boolean(closed));
  }

  // No `latest` means that the approval was decided elsewhere, was cancelled or has expired.
  function update(latest) {
    closed = latest ? (latest.outcome ?? "") : closed || "closed";
    approval = latest ?? approval;
    draw();
  }

  function guard() {
    guarded = true;
    draw();
    setTimeout(() => {
      guarded = false;
      draw();
    }, GUARD);
  }

  const ticking = setInterval(() => (closed || signal.aborted ? clearInterval(ticking) : draw()), 1000);
  guard();
  return { node, update, guard, isClosed: () => Boolean(closed) };
}

function tally({ quorums, requester, self_approval }) {
  const parts = quorums.map(({ approvers, needed, counted }) => {
    const names = approvers.map((name) => (name === "requester" ? requester : name));
    return `${Math.min(counted, needed)} of ${needed} from ${[...new Set(names)].join(" or ")}`;
  });
  return parts.join("; ") + (self_approval ? "" : `, not counting ${requester}`);
}
