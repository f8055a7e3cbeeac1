// The state of each host, the model, the database and each MCP server.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { badge, load, page } from "../lib/widgets.js";

const KINDS = { host: "Host", model: "Model", runtime: "Runtime", tool: "MCP server" };

export function healthPage({ signal }) {
  const body = h("div.stack");
  const show = () => load(body, async () => h("div.list", (await get("/v1/health")).parts.map(row)));
  const timer = setInterval(show, 10_000);
  signal.addEventListener("abort", () => clearInterval(timer));
  show();
  return page("Health", ["Read every 10 seconds. For a deeper check, run ", h("code", "sayso doctor"), "."], body);
}

const row = ({ layer, name, ok, detail }) =>
  h(
    "div.row",
    h("span.grow", h("strong", name), h("small.muted", `${KINDS[layer]} · ${detail}`)),
    ok ? badge("ok") : badge("failing", "bad"),
  );
