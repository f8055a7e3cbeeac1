// The list of turns, and one turn in full.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dollars, duration, moment, number } from "../lib/format.js";
import { live, liveList } from "../lib/live.js";
import { channelName } from "../lib/names.js";
import { badge, card, empty, facts, page, stats } from "../lib/widgets.js";

const LAYERS = { runtime: "Runtime", model: "Model", people: "People", tool: "Tool", host: "Host" };

const between = (start, end) => (Date.parse(end) - Date.parse(start)) / 1000;
const request = (turn) => turn.request ?? h("em.muted", "A direct chat, which stays private");
const origin = (turn) => [turn.requester, " in ", channelName(turn.channel), ` · ${moment(turn.created_at)}`];
const state = (turn) => badge(turn.ending ? "ended early" : turn.state === "parked" ? "waiting" : turn.state);

export function turnsPage({ me, argument, signal }) {
  const body = h("div.stack");
  if (argument) {
    live(body, signal, () => get(`/v1/turns/${encodeURIComponent(argument)}`), detail);
    return page(`Turn ${argument}`, h("a", { href: "#/turns" }, "← All turns"), body);
  }
  const fetchPage = async (last, limit) => (await get("/v1/turns", { limit, ...(last && { before: last.id }) })).turns;
  liveList(body, signal, fetchPage, row, empty("No turns yet", "Ask the bot something, here or in chat."));
  return page("Turns", `${me.admin ? "Everyone's" : "Your"} requests, and what came of each.`, body);
}

const row = (turn) =>
  h(
    "a.row",
    { href: `#/turns/${turn.id}` },
    h("span.muted.serial", turn.id),
    h("span.grow", h("span.clip", request(turn)), h("small.muted.clip", origin(turn))),
    turn.ended_at && h("small.muted.wide", duration(between(turn.created_at, turn.ended_at))),
    state(turn),
  );

const detail = (turn) => [
  h(
    "section.card",
    h("header", h("span.muted", origin(turn)), state(turn)),
    h("p.request", request(turn)),
    turn.ending && h("p.muted", `Ended early: ${turn.ending}.`),
  ),
  stats({
    Took: turn.ended_at ? duration(between(turn.created_at, turn.ended_at)) : "Not over",
    "Tokens in": number(turn.input_tokens),
    "Tokens out": number(turn.output_tokens),
    Cost: turn.usd === null ? "No price set" : dollars(turn.usd),
  }),
  card("Timeline", timeline(turn.timeline)),
  card("Calls", turn.calls.length ? turn.calls.map(call) : h("p.muted", "It made no calls.")),
  card("Context", turn.context ? h("p.request", turn.context) : h("p.muted", "Nothing was sent to the model.")),
];

function timeline(stretches) {
  const first = stretches[0].start;
  const whole = Math.max(0.001, ...stretches.map(({ end }) => between(first, end)));
  const lines = stretches.map(({ layer, name, start, end }) => {
    const bar = h(`span.bar.${layer}`);
    bar.style.left = `${(100 * between(first, start)) / whole}%`;
    bar.style.width = `${(100 * between(start, end)) / whole}%`;
    return h(
      "li",
      h("span.clip", h("span.muted", LAYERS[layer]), " ", name),
      h("span.track", bar),
      h("span.muted", duration(between(start, end))),
    );
  });
  const legend = Object.entries(LAYERS).map(([layer, name]) => h("span", h(`i.${layer}`), name));
  return [h("div.legend", legend), h("ol.timeline", lines)];
}

const call = ({ tool, summary, state, note, check, verdict, voters }) =>
  h(
    "div.call",
    h("header", h("strong", tool), badge(state)),
    summary && h("pre", summary),
    facts({
      Verdict: verdict && [badge(verdict.effect), " ", verdict.why],
      Votes: voters.join(", "),
      Note: note,
      Check: check,
    }),
  );
