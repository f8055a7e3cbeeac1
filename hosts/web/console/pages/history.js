// Searches one channel's earlier requests, alerts, calls and answers. The address keeps the search.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keepInAddress, offer, picker } from "../lib/filters.js";
import { live } from "../lib/live.js";
import { channelText } from "../lib/names.js";
import { empty, field, page } from "../lib/widgets.js";

const LIMITED = "This covers the channel up to your own latest request in it. For anything newer, send !history there.";

export function historyPage({ query, signal }) {
  let asked = { channel: query.get("channel") ?? "", q: query.get("q") ?? "" };
  const body = h("div.stack");
  const channel = picker("channel", asked.channel, [], { onchange: search });
  const words = h("input", { type: "search", maxlength: 300, value: asked.q, placeholder: "A service, an alert or an error", "data-focus": true });

  function search(event) {
    event.preventDefault();
    asked = { channel: channel.value, q: words.value };
    keepInAddress(asked);
    refresh();
  }
  function draw(answer) {
    offer(channel, answer.channels.map((id) => [id, channelText(id)]), answer.channel);
    if (!answer.channel) return empty("No channels yet", "A channel appears here once you have made a request in it.");
    return [
      h("p.muted", { role: "status" }, answer.heading),
      answer.limited && h("p.muted", LIMITED),
      answer.turns.length > 0 && h("div.list", answer.turns.map(result)),
    ];
  }
  const refresh = live(body, signal, () => get("/v1/history", asked), draw);
  const form = h("form.form.filters.long", { role: "search", onsubmit: search }, field("Channel", channel), field("Words", words), h("button.primary", "Search"));
  return page("History", "A channel's earlier requests, alerts and calls, with who approved and what came of it.", form, body);
}

// The server keeps each piece of stored text on one line, and indents the lines that belong to a call.
function result(text) {
  const [first, ...lines] = text.split("\n");
  return h("article.earlier", h("strong", first), lines.map((line) => h(line.startsWith("    ") ? "p.result" : "p", line.trim())));
}
