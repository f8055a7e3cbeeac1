// The latest check of each part of the bot, with failing parts first.

import { api, get } from "../lib/api.js";
import { h, joined, write } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { channelName } from "../lib/names.js";
import { action, alertLine, badge, button, page, statusLine } from "../lib/widgets.js";

const KINDS = { platform: "Platform", model: "Model", mcp: "MCP server", workers: "Queue", group: "Group" };
const NAMES = { database: "Database", config: "Config", delivery: "Delivery" };

export function healthPage({ signal }) {
  const [body, alert, status] = [h("div.stack"), alertLine(), statusLine()];
  let counted = null; // The status line gives this number of failing parts, so it goes when that changes.
  const refresh = live(body, signal, () => get("/v1/health"), ({ parts }) => {
    if (counted !== null && counted !== countFailing(parts)) write(status, "");
    return draw(parts);
  });
  const checkNow = action(alert, async () => {
    counted = null;
    write(status, "Checking…");
    try {
      const { parts } = await api("POST", "/v1/health/check");
      await refresh();
      counted = countFailing(parts);
      write(status, `Checked at ${clock(Date.now())}, with ${counted} failing.`);
    } catch (error) {
      write(status, "");
      throw error;
    }
  });
  const lead = "Parts are checked every 30 seconds, and an idle model every 15 minutes. Checking now sends each model one small request.";
  return page("Health", lead, h("div.choices", button("Check now", checkNow, "primary"), status), alert, body);
}

const countFailing = (parts) => parts.filter((part) => !part.ok).length;

function draw(parts) {
  const [failing, others] = [parts.filter((part) => !part.ok), parts.filter((part) => part.ok)];
  const section = (title, some) => some.length > 0 && [h("h2", title), h("div.list", some.map(row))];
  return [section("Failing", failing), section(failing.length ? "Other parts" : "Nothing is failing", others)];
}

function row({ kind, name, ok, detail, checked_at, setting, channels }) {
  const what = /\.fallbacks\.\d+$/.test(setting) ? "Fallback model" : KINDS[kind];
  return h(
    "div.row.part",
    h(
      "span.grow",
      h("span", h("strong", NAMES[kind] ?? name), what && [" ", h("small.muted", what)]),
      h("span", detail),
      channels.length > 0 && h("small.muted", "In ", joined(channels.map(channelName))),
    ),
    h(
      "span.checked",
      !ok ? badge("failing", "bad") : checked_at ? badge("ok") : badge("checking", "info"),
      checked_at && h("small.muted", h("time", { datetime: checked_at }, clock(checked_at))),
    ),
  );
}

const clock = (when) => new Date(when).toLocaleTimeString();
