// A bar plot by day. Horizontal positions are percentages, so it fits any width without scaling its text.

import { h, svg } from "./dom.js";
import { day } from "./format.js";

const HEIGHT = 160;
const MOST_LABELS = 5;

// Each of `series` is { key, name, tone }. Later ones are drawn in front. `steps` are the gaps that the
// grid may use, from the smallest.
export function plot(title, days, series, format, steps) {
  const most = Math.max(...days.flatMap((each) => series.map(({ key }) => each[key] ?? 0)));
  const step = steps.find((each) => each * 4 >= most) ?? Math.ceil(most / 4);
  const lines = Math.max(1, Math.ceil(most / step));
  const y = (value) => HEIGHT * (1 - value / (step * lines));
  const x = (column) => `${(100 * column) / days.length}%`;
  const grid = Array.from({ length: lines + 1 }, (_, n) => [
    svg("line", { x1: 0, x2: "100%", y1: y(n * step), y2: y(n * step) }),
    svg("text", { x: -8, y: y(n * step) + 4, "text-anchor": "end" }, format(n * step)),
  ]);
  const every = Math.ceil(days.length / MOST_LABELS);
  const columns = days.map((each, n) => {
    const present = series.filter(({ key }) => each[key]);
    const bars = present.map(({ key, tone }) => {
      const top = Math.min(y(each[key]), HEIGHT - 1);
      return svg(`rect.${tone}`, { x: x(n + 0.15), width: x(0.7), y: top, height: HEIGHT - top, rx: 2 });
    });
    const tip = [day(each.day), ...present.map(({ key, name }) => `${name}: ${format(each[key])}`)].join("\n");
    const label = svg("text", { x: x(n + 0.5), y: HEIGHT + 20, "text-anchor": "middle" }, day(each.day));
    return svg("g", svg("title", tip), bars, (days.length - 1 - n) % every === 0 && label);
  });
  return [
    series.length > 1 && h("div.legend", series.map(({ name, tone }) => h("span", h(`i.${tone}`), name))),
    h("div.plot", svg("svg", { role: "img", "aria-label": title, width: "100%", height: HEIGHT + 26 }, grid, columns)),
  ];
}
