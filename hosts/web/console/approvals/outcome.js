// How a prompt closed, and what then became of its call.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { action, badge, button } from "../lib/widgets.js";

const TONES = { approved: "good", answered: "good", denied: "bad", expired: "warn", cancelled: "warn" };

const RESULTS = {
  ok: ["good", "It ran"],
  failed: ["bad", "It failed"],
  stopped: ["warn", "It was stopped before it finished"],
  unknown: ["warn", "Its outcome is unknown, so it may have taken effect"],
};
const CHECKS = { verified: ", and its check passed", failed: ", but its check failed", "not checked": ", but it could not be checked" };

// In these two, `prompt` is an approval of the API, or a prompt event. Green never stands for a call that failed.
export function outcomeBadge({ outcome, result }) {
  const tone = result ? describe(result)[0] : TONES[outcome];
  if (!result || tone === "good") return badge(outcome, tone);
  const ending = result.state === "ok" ? "check failed" : result.state in RESULTS ? result.state : "not run";
  return badge(`${outcome}, ${ending}`, tone);
}

export function outcome(prompt, alert) {
  const [tone, result] = prompt.result ? describe(prompt.result) : [TONES[prompt.outcome], ""];
  const retry = action(alert, async ({ target }) => {
    await api("POST", `/v1/approvals/${encodeURIComponent(prompt.code)}/retry`);
    target.disabled = true;
  });
  return h(
    `div.outcome.${tone}`,
    h("p", h("strong", decision(prompt)), " ", result, prompt.result?.error && [" ", h("code", prompt.result.error)]),
    prompt.can_retry && button("Ask again", retry),
  );
}

function decision({ outcome, approved_by, closed_by, note, options }) {
  const nothingRan = options ? "" : " It did not run.";
  return {
    approved: note ? `Approved by default: ${note}.` : `Approved by ${approved_by.join(" and ")}.`,
    denied: `Denied by ${closed_by}${note ? `: ${note.replace(/\.$/, "")}` : ""}.${nothingRan}`,
    answered: `Answered by ${closed_by}: ${note}`,
    expired: `Expired: ${note}.${nothingRan}`,
    cancelled: `Cancelled: ${note}.${nothingRan}`,
  }[outcome];
}

function describe({ state, note, check }) {
  const [tone, text] = RESULTS[state] ?? ["warn", "It did not run"];
  return [check === "failed" ? "bad" : tone, `${text}${note ? ` (${note.replace(/\.$/, "")})` : ""}${CHECKS[check] ?? ""}.`];
}
