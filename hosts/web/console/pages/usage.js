// Tokens and cost by day, channel, person and model, and waits for people.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keepInAddress, picker, valuesOf } from "../lib/filters.js";
import { compact, day, dollars, duration, number } from "../lib/format.js";
import { live } from "../lib/live.js";
import { channelName, personName } from "../lib/names.js";
import { plot } from "../lib/plot.js";
import { card, field, page, stats, table } from "../lib/widgets.js";

const steps = (least) => Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** (least + power))).flat();
const SECONDS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 86400];
const WAITS = [
  { key: "longest_wait_seconds", name: "Longest", tone: "faint" },
  { key: "median_wait_seconds", name: "Median", tone: "people" },
];
const MEASURES = {
  tokens: { name: "Tokens", format: compact, steps: steps(0), none: "No tokens in these days." },
  usd: { name: "Cost", format: dollars, steps: steps(-4), none: "No request in these days had a price." },
};
const FIRST_SHARES = 8;

const about = (spent) => (spent.estimated_tokens ? "≈ " : "");
const tokens = (spent) => about(spent) + number(spent.tokens);
const wait = (seconds) => (seconds === null ? "–" : duration(seconds));

function cost(spent) {
  if (spent.unpriced && spent.unpriced === spent.requests) return "no price";
  return about(spent) + dollars(spent.usd) + (spent.unpriced ? " +" : "");
}

export function usagePage({ query, signal }) {
  function onchange() {
    keepInAddress(valuesOf(form));
    refresh();
  }
  const span = picker("days", query.get("days") ?? "14", ["7", "14", "30", "90"].map((days) => [days, `${days} days`]));
  const measure = picker("chart", query.get("chart") === "usd" ? "usd" : "tokens", [["tokens", "Tokens"], ["usd", "Cost"]]);
  const form = h("form.form", { onchange }, field("Last", span), field("Chart", measure));
  const body = h("div.stack");
  const refresh = live(body, signal, async () => ({ ...(await get("/v1/usage", { days: span.value })), key: measure.value }), report);
  return page("Usage", "What the model used, and how long prompts waited, by UTC day.", form, body);
}

function report({ days, by_channel, by_person, by_model, whole_from, key }) {
  const keys = ["requests", "tokens", "estimated_tokens", "usd", "unpriced", "prompts"];
  const total = Object.fromEntries(keys.map((name) => [name, days.reduce((sum, each) => sum + each[name], 0)]));
  const longest = Math.max(...days.map((each) => each.longest_wait_seconds ?? 0));
  const rows = days
    .filter((each) => each.tokens || each.prompts)
    .reverse()
    .map((each) => [day(each.day), tokens(each), cost(each), number(each.prompts), wait(each.median_wait_seconds), wait(each.longest_wait_seconds)]);
  const notes = [
    whole_from && `Days before ${day(whole_from)} may be short: their records were pruned before daily totals were kept.`,
    total.estimated_tokens > 0 && `≈ ${number(total.estimated_tokens)} of the tokens are estimates, because the provider gave no count.`,
    total.unpriced > 0 && `+ The cost leaves out ${number(total.unpriced)} of ${number(total.requests)} requests, whose model has no price.`,
  ];
  return [
    stats({ Tokens: tokens(total), Cost: cost(total), Prompts: number(total.prompts), "Longest wait": wait(total.prompts ? longest : null) }),
    notes.some(Boolean) && h("div", notes.filter(Boolean).map((note) => h("p.muted", note))),
    card(`${MEASURES[key].name} by day`, byDay(days, key, total)),
    total.requests > 0 && [
      shares("By channel", by_channel, key, ({ channel }) => channelName(channel)),
      shares("By person", by_person, key, ({ person }) => (person ? personName(person) : "No longer known")),
      shares("By model", by_model, key, ({ model }) => model),
    ],
    card("Approval waits", total.prompts ? plot("Approval waits", days, WAITS, duration, SECONDS) : h("p.muted", "No prompts in these days.")),
    rows.length > 0 &&
      h("details.card", h("summary", "Each day's figures"), table(["Day", "Tokens", "Cost", "Prompts", "Median wait", "Longest wait"], rows)),
  ];
}

function byDay(days, key, total) {
  const { name, format, steps, none } = MEASURES[key];
  if (!total[key]) return h("p.muted", none);
  const series = [{ key, name, tone: "model" }];
  if (key === "tokens" && total.estimated_tokens) series.push({ key: "estimated_tokens", name: "Of which estimated", tone: "runtime" });
  return plot(name, days, series, format, steps);
}

function shares(title, all, key, nameOf) {
  const most = Math.max(...all.map((each) => each[key])) || 1;
  const lines = all.toSorted((a, b) => b[key] - a[key]).map((each) => {
    const bar = h("span.bar.model");
    bar.style.width = `${(100 * each[key]) / most}%`;
    return h("li", h("span.clip", nameOf(each)), h("span.track", each[key] > 0 && bar), h("span", tokens(each)), h("span.muted", cost(each)));
  });
  const rest = lines.slice(FIRST_SHARES);
  return card(
    title,
    h("ol.shares", lines.slice(0, FIRST_SHARES)),
    rest.length > 0 && h("details", { "data-key": title }, h("summary", `The next ${rest.length}`), h("ol.shares", rest)),
  );
}
