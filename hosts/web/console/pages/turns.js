// The list of turns, with its filters.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { channelAndPerson, keepInAddress, picker, valuesOf } from "../lib/filters.js";
import { liveList } from "../lib/live.js";
import { empty, field, page } from "../lib/widgets.js";
import { timelinePage } from "./timeline.js";
import { LAYERS, origin, outcome, OUTCOMES, request, took, turnPage } from "./turn.js";

let lastList = "#/turns"; // A turn links back to the list with the filters that it had.

export function turnsPage({ me, argument, query, signal }) {
  if (argument) return query.has("timeline") ? timelinePage(argument, query, signal) : turnPage(argument, lastList, signal);
  lastList = location.hash;
  const outcomes = [["", "Any outcome"], ...Object.entries(OUTCOMES).map(([value, [text]]) => [value, text])];
  const [channel, person] = channelAndPerson(query, signal);
  function onchange() {
    keepInAddress(valuesOf(form));
    lastList = location.hash;
    restart();
  }
  const form = h(
    "form.form.filters",
    { role: "search", onchange },
    field("Outcome", picker("outcome", query.get("outcome"), outcomes)),
    field("Channel", channel),
    me.admin && field("Person", person),
  );
  const fetchPage = async (last, limit) =>
    (await get("/v1/turns", { ...valuesOf(form), limit, ...(last && { before: last.id }) })).turns;
  const body = h("div.stack");
  const none = empty("No turns", "Widen the filters, or ask the bot something, here or in chat.");
  const restart = liveList(body, signal, fetchPage, row, none);
  return page("Turns", `${me.admin ? "Everyone's" : "Your"} requests, and what came of each.`, form, body);
}

const row = (turn) =>
  h(
    "a.row.entry",
    { href: `#/turns/${turn.id}`, "data-key": turn.id },
    h("span.muted.serial", turn.id),
    h(
      "span.grow",
      h("span.clip", request(turn)),
      h("small.muted.clip", origin(turn)),
      turn.failures.slice(-2).map(({ layer, what }) => h("small.clip.cause", `${LAYERS[layer]}: ${what}`)),
    ),
    turn.ended_at && h("small.muted.wide", took(turn)),
    outcome(turn),
  );
