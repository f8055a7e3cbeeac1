// Pieces that several pages use.

import { h } from "./dom.js";

const TONES = {
  good: ["ok", "shared", "done", "allow", "approved", "answered", "verified"],
  bad: ["failed", "refused", "denied", "deny"],
  warn: ["ask", "waiting", "unknown", "ended early"],
  info: ["running", "started", "queued"],
};

export function badge(word, tone = Object.keys(TONES).find((each) => TONES[each].includes(word))) {
  return h(`span.badge.${tone ?? "plain"}`, word);
}

export const button = (label, onclick, kind = "plain") => h(`button.${kind}`, { type: "button", onclick }, label);
export const brand = () => h("div.brand", h("img", { src: import.meta.resolve("../icon.svg"), alt: "" }), "sayso");
export const empty = (title, ...hint) => h("div.empty", h("strong", title), h("p", ...hint));
export const alertLine = (text) => h("p.alert", { role: "alert" }, text);
export const statusLine = () => h("p.news", { role: "status" });
export const field = (label, control) => h("label.field", h("span", label), control);
export const card = (title, ...body) => h("section.card", h("h2", title), ...body);

export const page = (title, lead, ...body) =>
  h("div.page", h("header", h("h1", title), h("p.muted", lead)), ...body);

export const stats = (pairs) =>
  h("dl.stats", Object.entries(pairs).map(([name, value]) => h("div", h("dt", name), h("dd", value))));

export const facts = (pairs) =>
  h("dl.facts", Object.entries(pairs).map(([name, value]) => value && [h("dt", name), h("dd", value)]));

// On a phone each row becomes a block, and `data-label` names its cells.
export const table = (heads, rows) =>
  h(
    "table.rows",
    h("thead", h("tr", heads.map((head) => h("th", { scope: "col" }, head)))),
    h("tbody", rows.map((cells) => h("tr", cells.map((cell, n) => h("td", { "data-label": heads[n] }, cell))))),
  );

export function callBlock(text) {
  const lines = text.split(/(?<=\n)/);
  if (!/^@@ .* @@/m.test(text)) return h("pre.lines", lines.map((line) => h("span", line)));
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  const start = lines.findIndex((line) => line.startsWith("@@ "));
  return h("pre.diff", lines.map((line, n) => h(`span.${(n >= start && kinds[line[0]]) || "same"}`, line)));
}

// This is the only place that sets HTML from a string. The server renders it, with raw HTML and images off.
export function markdown(html) {
  const template = h("template");
  template.innerHTML = html;
  for (const link of template.content.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  return template.content;
}

// Returns a listener that runs `work`, never twice at once, and shows any failure in `alert`.
export function action(alert, work) {
  let busy = false;
  return async (event) => {
    event?.preventDefault();
    if (busy) return;
    busy = true;
    alert.textContent = "";
    try {
      await work(event);
    } catch (error) {
      alert.textContent = error.message;
    } finally {
      busy = false;
    }
  };
}
