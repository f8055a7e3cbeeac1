// One turn in full.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dollars, duration, moment, number } from "../lib/format.js";
import { live } from "../lib/live.js";
import { channelName } from "../lib/names.js";
import { badge, card, facts, page, stats } from "../lib/widgets.js";

export const LAYERS = { runtime: "Runtime", model: "Model", people: "People", tool: "Tool", host: "Host" };
export const OUTCOMES = {
  done: ["done", "good"],
  failed: ["failed", "bad"],
  call_failed: ["a call failed", "bad"],
  call_denied: ["a call was denied", "warn"],
  unknown: ["outcome unknown", "warn"],
  undelivered: ["not delivered", "bad"],
  delivering: ["still delivering", "info"],
  stopped: ["stopped", "plain"],
  ended_early: ["ended early", "warn"],
  waiting: ["waiting", "warn"],
  running: ["running", "info"],
  queued: ["queued", "info"],
  dropped: ["dropped", "plain"],
  merged: ["joined a turn", "plain"],
};
// A host's stretch is the delivery of one event, and is named after the event's kind.
const SENT = { text: "reply", activity: "status", failure: "error message", said: "request", ended: "end", checked: "check" };
const OUTPUT_OPEN = ["failed", "unknown", "stopped", "refused"];

const between = (start, end) => (Date.parse(end) - Date.parse(start)) / 1000;
export const took = (turn) => duration(between(turn.created_at, turn.ended_at));
export const request = (turn) => turn.request ?? h("em.muted", "A direct chat, which stays private");
export const origin = (turn) => [turn.requester, " in ", channelName(turn.channel), ` · ${moment(turn.created_at)}`];
export const outcome = (turn) => badge(...OUTCOMES[turn.outcome]);

export function turnPage(id, list, signal) {
  const body = h("div.stack");
  live(body, signal, () => get(`/v1/turns/${encodeURIComponent(id)}`), detail);
  return page(`Turn ${id}`, h("a", { href: list }, "← Turns"), body);
}

function detail(turn) {
  const about = turn.estimated ? "≈ " : "";
  const explained = turn.outcome === "failed" && turn.failures.length > 0;
  return [
    h(
      "section.card",
      h("header", h("span.muted", origin(turn)), outcome(turn)),
      h("p.request", request(turn)),
      turn.ending && !explained && h("p.muted", `Ended early: ${turn.ending}.`),
      turn.failures.map(({ layer, what, fix }) => h("p.alert", h("strong", `${LAYERS[layer]}: `), what, h("br"), fix)),
      turn.models.length > 0 && facts({ "Answered by": turn.models.join(", then ") }),
      turn.has_timeline && h("p", h("a", { href: `#/turns/${turn.id}?timeline` }, "Timeline of the whole conversation")),
    ),
    stats({
      Took: turn.ended_at ? took(turn) : "Not over",
      "Tokens in": about + number(turn.input_tokens),
      "Tokens out": about + number(turn.output_tokens),
      Cost: turn.usd === null ? "No price set" : about + dollars(turn.usd),
    }),
    turn.estimated && h("p.muted", "≈ The provider did not count every request, so these are estimates."),
    card("Calls", turn.calls.length ? turn.calls.map(call) : h("p.muted", "It made no calls.")),
    card("Where the time went", stretches(turn.timeline)),
    card("Context", turn.context ? h("p.request", turn.context) : h("p.muted", "Nothing was sent to the model.")),
  ];
}

function stretches(all) {
  const first = all[0].start;
  const whole = Math.max(0.001, ...all.map(({ end }) => between(first, end)));
  const lines = all.map(({ layer, name, start, end }) => {
    const bar = h(`span.bar.${layer}`);
    bar.style.left = `${(100 * between(first, start)) / whole}%`;
    bar.style.width = `${(100 * between(start, end)) / whole}%`;
    const [lead, what] = layer === "host" ? ["Sending", SENT[name] ?? name] : [LAYERS[layer], name];
    return h(
      "li",
      h("span.clip", h("span.muted", lead), " ", what),
      h("span.track", bar),
      h("span.muted", duration(between(start, end))),
    );
  });
  const legend = Object.entries(LAYERS).map(([layer, name]) => h("span", h(`i.${layer}`), name));
  return [h("div.legend", legend), h("ol.timeline", lines)];
}

const call = ({ tool, step, call, state, note, result, check, verdict, voters }, position) =>
  h(
    "div.call",
    { "data-key": `${position} ${state}` },
    h("header", h("span", h("strong", tool), step && h("span.muted", ` ${step}`)), badge(state)),
    call && h("pre", call),
    facts({
      Verdict: verdict && [badge(verdict.effect), " ", verdict.why],
      Votes: voters.join(", "),
      Note: note,
      Check: check,
    }),
    result && h("details.output", { open: OUTPUT_OPEN.includes(state) }, h("summary", "Output"), h("pre", { tabindex: 0 }, result)),
  );
