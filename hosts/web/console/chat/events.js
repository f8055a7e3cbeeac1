// One event of a conversation as an element.

import { h } from "../lib/dom.js";
import { badge, button, callBlock } from "../lib/widgets.js";

const ours = (event) => h("div.ours", event.spans.map(span));

// Each renderer takes the event and the chat's `say(text)` and `review(code)`.
export const DRAW = {
  said: (event) => h("div.said", event.text),
  draft: (event) => h("div.reply.draft", markdown(event.html)),
  text: (event) => h("div.reply", markdown(event.html), event.interrupted && h("p.muted", "Interrupted.")),
  prompt: (event, chat) => (event.options ? question(event, chat) : approval(event, chat)),
  ended: ({ turn, ending }) =>
    h("div.ended", h("a", { href: `#/turns/${turn}` }, `Turn ${turn}`), ending && ` ended early: ${ending}`),
  failure: (event) => h("div.ours.failure", event.spans.map(span)),
  upload: (event) => h("div", button(`Download ${event.name}`, () => download(event))),
  activity: ours,
  checked: ours,
  remark: ours,
  stopped: ours,
  notice: ours,
};

const span = ({ text, style }) => h({ code: "code", block: "pre" }[style] ?? "span", text);

// This is the only place that sets HTML from a string. The server renders it, with raw HTML and images off.
function markdown(html) {
  const template = h("template");
  template.innerHTML = html;
  for (const link of template.content.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  return template.content;
}

function prompt(event, title, ...whileOpen) {
  return h(
    event.outcome ? "div.prompt" : "div.prompt.open",
    h("header", h("strong", title, " ", h("span.muted", event.code)), badge(event.outcome ?? "waiting")),
    callBlock(event.call),
    event.outcome ? h("p.muted", event.spans[0].text) : whileOpen,
  );
}

const approval = (event, chat) =>
  prompt(event, `Approval for ${event.tool}`, h("div.choices", button("Review", () => chat.review(event.code), "primary")));

const question = (event, chat) =>
  prompt(
    event,
    `Question from ${event.tool}`,
    h("div.choices", event.options.map((option, n) => button(option, () => chat.say(`${n + 1} ${event.code}`)))),
    event.takes_text && h("p.muted", "You can answer in your own words below."),
  );

function download({ name, base64 }) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
