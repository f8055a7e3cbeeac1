// Tokens, cost and waits for people, by day.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, day, dollars, duration, number } from "../lib/format.js";
import { card, field, load, page, select, stats, table } from "../lib/widgets.js";
import { plot } from "../lib/plot.js";

const COUNTS = Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();
const SECONDS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 86400];
const TOKENS = [{ key: "tokens", name: "Tokens", tone: "model" }];
const WAITS = [
  { key: "longest_wait_seconds", name: "Longest", tone: "faint" },
  { key: "median_wait_seconds", name: "Median", tone: "people" },
];

export function usagePage() {
  const body = h("div.stack");
  const show = () => load(body, async () => report((await get("/v1/usage", { days: parseInt(span.value) })).days));
  const span = select(["14 days", "30 days", "90 days"], { onchange: show });
  show();
  return page("Usage", "What the model used, and how long prompts waited, by UTC day.", h("div.form", field("Last", span)), body);
}

function report(days) {
  const sum = (key) => days.reduce((total, each) => total + each[key], 0);
  const wait = (seconds) => (seconds === null ? "–" : duration(seconds));
  const longest = Math.max(...days.map((each) => each.longest_wait_seconds ?? 0));
  const plotted = (title, key, ...how) =>
    card(title, sum(key) ? plot(title, days, ...how) : h("p.muted", `No ${key} in these days.`));
  const rows = days
    .filter((each) => each.tokens || each.prompts)
    .reverse()
    .map((each) => [
      day(each.day),
      number(each.tokens),
      dollars(each.usd),
      number(each.prompts),
      wait(each.median_wait_seconds),
      wait(each.longest_wait_seconds),
    ]);
  return [
    stats({
      Tokens: number(sum("tokens")),
      "Cost, where priced": dollars(sum("usd")),
      Prompts: number(sum("prompts")),
      "Longest wait": wait(sum("prompts") ? longest : null),
    }),
    plotted("Tokens", "tokens", TOKENS, compact, COUNTS),
    plotted("Approval waits", "prompts", WAITS, duration, SECONDS),
    rows.length > 0 && card("By day", table(["Day", "Tokens", "Cost", "Prompts", "Median wait", "Longest wait"], rows)),
  ];
}
