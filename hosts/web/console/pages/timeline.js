// A conversation's postmortem timeline, as !timeline gives it.

import { get } from "../lib/api.js";
import { download, h } from "../lib/dom.js";
import { keepInAddress, picker } from "../lib/filters.js";
import { live } from "../lib/live.js";
import { channelName } from "../lib/names.js";
import { button, empty, field, page } from "../lib/widgets.js";

const SPANS = [["", "The conversation"], ["1", "The last hour"], ["6", "The last 6 hours"], ["24", "The last day"], ["168", "The last week"]];
const EVENT = /^- \*\*(\S+)\*\* (.*)/;

export function timelinePage(id, query, signal) {
  const body = h("div.stack");
  function onchange() {
    keepInAddress({ timeline: "", ...asked() });
    refresh();
  }
  const span = picker("hours", query.get("hours"), SPANS, { onchange });
  const asked = () => (span.value ? { hours: span.value } : {});
  const refresh = live(body, signal, () => get(`/v1/turns/${encodeURIComponent(id)}/timeline`, asked()), draw);
  const back = h("a", { href: `#/turns/${encodeURIComponent(id)}` }, `← Turn ${id}`);
  return page("Timeline", back, h("div.form", field("Covers", span)), body);
}

function draw({ channel, markdown }) {
  if (!markdown) return empty("Nothing is recorded", "Try a longer time.");
  const header = h("header", h("h2", channelName(channel)), button("Download Markdown", () => download("timeline.md", markdown)));
  return h("section.card.postmortem", header, markdown.split("\n").slice(1).filter(Boolean).map(line));
}

function line(text) {
  if (text.startsWith("## ")) return h("h3", text.slice(3));
  const [, time, what] = text.match(EVENT) ?? [];
  return time ? h("div.event", h("time.muted", time), h("span", inline(what))) : h("p.muted", inline(text));
}

// The timeline has only code spans and bold words. All that others wrote is in a code span, and stays text.
const inline = (text) =>
  [...text.matchAll(/(`+)(.+?)(?<!`)\1(?!`)|\*\*(.+?)\*\*|[^`*]+|./gs)].map(([plain, , code, bold]) =>
    code ? h("code", code.trim()) : bold ? h("strong", bold) : plain,
  );
