// The audit log: search, read and export.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { badge, empty, load, page, paged } from "../lib/widgets.js";

const TONES = { ok: "good", counted: "good", failed: "bad", refused: "bad", denied: "bad", waiting: "warn" };

export function auditPage() {
  const body = h("div.stack");
  const words = h("input", {
    type: "search",
    maxlength: 200,
    placeholder: "A person, command, channel or event",
    "aria-label": "Search the log",
  });
  function search(event) {
    event?.preventDefault();
    const q = words.value;
    const fetchPage = async (last, limit) => (await get("/v1/audit", { q, limit, ...(last && { before: last.seq }) })).entries;
    load(body, () => paged(fetchPage, row, empty("No entry matches", "An entry must hold every word. Try fewer.")));
  }
  const exports = ["jsonl", "csv"].map((format) =>
    h("a.button", { href: `/v1/audit/export?format=${format}`, download: true }, `Export ${format.toUpperCase()}`),
  );
  search();
  const form = h("form.form", { role: "search", onsubmit: search }, words, h("button.primary", "Search"), exports);
  return page("Audit", "Every call, vote and policy change, latest first. An export holds the whole log.", form, body);
}

function row(entry) {
  const who = (entry.voter ?? entry.by ?? entry.requester)?.name;
  const what = entry.tool ? `${entry.tool} ${entry.args ?? ""}` : (entry.change ?? entry.text ?? entry.code);
  const where = [moment(entry.at), who, entry.channel].filter(Boolean).join(" · ");
  return h(
    "details",
    h(
      "summary.row",
      h("span.muted.serial", entry.seq),
      h("span.grow", typeof what === "string" && h("span.clip.mono", spelt(what)), h("small.muted.clip", where)),
      badge(entry.event, TONES[entry.event.split(".")[1]]),
    ),
    h("pre", spelt(JSON.stringify(entry, null, 2))),
  );
}

// Entries are raw, and a direction mark in one could make it read as something else.
const spelt = (text) => text.replace(/\p{Cf}/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);
