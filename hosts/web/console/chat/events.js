// One event of a conversation as an element.

import { outcome, outcomeBadge } from "../approvals/outcome.js";
import { download, h } from "../lib/dom.js";
import { alertLine, badge, button, callBlock, markdown } from "../lib/widgets.js";
import { stopJobButton } from "../pages/jobs.js";
import { planCard } from "../pages/plans.js";

const ours = (event) => h("div.ours", event.spans.map(span));

// Each renderer takes the event and the chat's `answer(code, option)`, `review(code)` and `isRunning(job)`.
export const DRAW = {
  said: (event) => h("div.said", event.text),
  draft: (event) => h("div.reply.draft", markdown(event.html)),
  text: (event) => h("div.reply", markdown(event.html), event.interrupted && h("p.muted", "Interrupted.")),
  prompt: (event, chat) => (event.options ? question(event, chat) : approval(event, chat)),
  ended: ({ turn, ending }) =>
    h("div.ended", h("a", { href: `#/turns/${turn}` }, `Turn ${turn}`), ending && ` ended early: ${ending}`),
  failure: (event) => h("div.ours.failure", event.spans.map(span)),
  upload: (event) => h("div", button(`Download ${event.name}`, () => download(event.name, bytesOf(event.base64)))),
  activity: (event) => (event.plan ? planCard(event.plan) : ours(event)),
  checked: ours,
  remark: ours,
  stopped: ours,
  notice,
};

const bytesOf = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
const span = ({ text, style }) => h({ code: "code", block: "pre" }[style] ?? "span", text);

function notice(event, chat) {
  const job = Number(/^job:(\d+)$/.exec(event.slot)?.[1]);
  const alert = chat.isRunning(job) && alertLine();
  return h("div.ours", event.spans.map(span), alert && [alert, h("div.choices", stopJobButton(job, alert))]);
}

function prompt(event, title, body, ...whileOpen) {
  const alert = alertLine();
  return h(
    event.outcome ? "div.prompt" : "div.prompt.open",
    h(
      "header",
      h("strong", title, event.label && ` on ${event.label}`, " ", h("span.muted", event.code)),
      event.outcome ? outcomeBadge(event) : badge("waiting"),
    ),
    body,
    event.outcome ? outcome(event, alert) : whileOpen,
    alert,
  );
}

const approval = (event, chat) =>
  prompt(
    event,
    `Approval for ${event.tool}`,
    callBlock(event.call),
    h("div.choices", button("Review", () => chat.review(event.code), "primary")),
  );

const question = (event, chat) =>
  prompt(
    event,
    `Question from ${event.tool === "ask_user" ? "the agent" : event.tool}`,
    h("div.reply", markdown(event.html)),
    h("div.choices", event.options.map((option, n) => button(option, () => chat.answer(event.code, n + 1)))),
    event.takes_text && h("p.muted", "You can answer in your own words below."),
  );
