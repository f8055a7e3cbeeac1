// The audit log: filter, read and export.

import { get } from "../lib/api.js";
import { fill, h, joined } from "../lib/dom.js";
import { channelAndPerson, keepInAddress, offer, valuesOf } from "../lib/filters.js";
import { live, oneAtATime } from "../lib/live.js";
import { channelName, channelsCalled, channelText, personName } from "../lib/names.js";
import { badge, button, empty, field, page } from "../lib/widgets.js";

const TONES = { ok: "good", failed: "bad", refused: "bad", denied: "bad", waiting: "warn", unknown: "warn" };
const PAGE = 50;
const MOST_NEW = 200; // With more new entries than this, the list starts again from the latest.

export function auditPage({ query, signal }) {
  const input = (name, attributes) => h("input", { name, value: query.get(name), ...attributes });
  const [channel, person] = channelAndPerson(query, signal);
  const words = input("q", { type: "search", maxlength: 200, placeholder: "A command or event" });
  const changes = h("input", { type: "checkbox", name: "changes", value: "true", checked: query.get("changes") === "true" });
  const exports = { csv: h("a.button", { download: true }, "Export CSV"), jsonl: h("a.button", { download: true }, "Export JSONL") };
  const [body, scope, meant] = [h("div.stack"), h("small.muted"), h("div.choices", { role: "status" })];
  const nextVisit = oneAtATime(signal);
  let shown;
  let asWords = words.value; // This text is searched for, even if it is a channel's name.

  function choose(id, text) {
    offer(channel, [...channel.options].map((option) => [option.value, option.text]), id);
    words.value = asWords = text;
  }
  const instead = (label, id, text) =>
    button(label, () => {
      choose(id, text);
      words.focus();
      search();
    });

  // Pages show a channel by its name, so that is what people type. As a word, it would match other channels' entries.
  function takeChannelFromWords() {
    const text = words.value;
    if (!text.trim() || text === asWords || channel.value) return [];
    const isChannel = (name) => channelsCalled(name).length > 0;
    const name = [text, ...(text.match(/(?<!\S)#\S+/g) ?? [])].find(isChannel);
    if (!name) return [];
    const [ids, rest] = [channelsCalled(name), text.replace(name, "").trim()];
    if (ids.length > 1) return ids.map((id) => instead(`Only ${channelText(id)}`, id, rest));
    choose(ids[0], rest);
    return instead(`Search for the word “${name}” instead`, "", text);
  }

  function search(event) {
    event?.preventDefault();
    const otherwise = takeChannelFromWords();
    const filters = valuesOf(form);
    if (JSON.stringify(filters) === shown) return;
    shown = JSON.stringify(filters);
    fill(meant, otherwise);
    keepInAddress(filters);
    for (const [format, link] of Object.entries(exports)) link.href = `/v1/audit/export?${new URLSearchParams({ ...filters, format })}`;
    fill(scope, Object.keys(filters).length ? "An export has all that matches these filters." : "With no filter, an export has the whole log, with the calls from direct chats.");
    list(body, nextVisit(), filters);
  }
  const form = h(
    "form.form.filters",
    { role: "search", onsubmit: search, onchange: search },
    h("div.form.whole", field("Words", words), h("button.primary", "Search")),
    field("Channel", channel),
    field("Person", person),
    field("From", input("since", { type: "date" })),
    field("To", input("until", { type: "date" })),
    h("label.check", changes, "Only changes"),
  );
  search();
  const lead = "Every call, vote and policy change, latest first. Days and times are in UTC.";
  return page("Audit", lead, form, meant, h("div.choices", Object.values(exports), scope), body);
}

// The log only grows, so after a change this reads only what is new. The server searches a part at a time.
function list(node, signal, filters) {
  const fetchPart = (more) => get("/v1/audit", { ...filters, quick: true, limit: PAGE, ...more });
  let found = null;
  let wanted = PAGE;

  async function withNewer({ entries, next, head }) {
    // A change that has only started will get an outcome, so it is read again.
    const after = Math.min(head, ...entries.filter((each) => each.outcome === "started").map((each) => each.seq - 1));
    const newer = await fetchPart({ after, limit: MOST_NEW });
    if (newer.next) return newer;
    return { entries: [...newer.entries, ...entries.filter(({ seq }) => seq <= after)], next, head: newer.head };
  }
  async function withOlder({ entries, next, head }) {
    const older = await fetchPart({ before: next });
    return { entries: [...entries, ...older.entries], next: older.next, head };
  }
  const isSearching = () => Boolean(found.next) && found.entries.length < wanted;
  async function read() {
    found = await (!found ? fetchPart() : isSearching() ? withOlder(found) : withNewer(found));
    if (found.entries.length > wanted) {
      found = { ...found, entries: found.entries.slice(0, wanted), next: found.entries[wanted - 1].seq };
    }
    if (isSearching()) setTimeout(refresh, 30);
    return { entries: found.entries, hasMore: Boolean(found.next), searched: isSearching() && 1 - found.next / found.head };
  }
  const more = button("Show more", () => ((wanted += PAGE), refresh()), "more");
  const refresh = live(node, signal, read, ({ entries, hasMore, searched }) => [
    entries.length > 0 && h("div.list", entries.map(row)),
    searched !== false && h("p.muted", { role: "status" }, `Searching older entries: ${Math.floor(100 * searched)}% done.`),
    hasMore ? more : !entries.length && empty("No entry matches", "An entry must meet every filter and hold every word."),
  ]);
}

function row(entry) {
  const who = entry.voter ?? entry.by ?? entry.requester;
  const what = entry.tool ? `${entry.tool} ${entry.subject ?? command(entry)}` : (entry.change ?? entry.title ?? entry.text ?? entry.code);
  const state = entry.event ?? entry.outcome;
  const where = [entry.at.slice(0, 19).replace("T", " "), who?.name && spelt(who.name), entry.channel && channelName(entry.channel)];
  const decided = decision(entry);
  return h(
    "details",
    { "data-key": entry.seq },
    h(
      "summary.row.entry",
      h("span.muted.serial", entry.seq),
      h(
        "span.grow",
        typeof what === "string" && h("span.clip.mono", spelt(what)),
        h("small.muted", joined(where.filter(Boolean), " · ")),
        decided && h("small", decided),
      ),
      badge(state, TONES[state.split(".").at(-1)] ?? "plain"),
    ),
    h("pre", spelt(JSON.stringify(entry, null, 2))),
  );
}

function command({ tool, args = "" }) {
  try {
    return (tool === "shell" && JSON.parse(args).command) || args;
  } catch {
    return args;
  }
}

// Says who approved or denied the call, or why nobody had to.
function decision({ event, voter, votes = [], cleared, cleared_by, approved_by = [] }) {
  const name = (vote) => (vote.name ? spelt(vote.name) : personName(vote.account));
  const by = (lead, some) => some.length > 0 && [lead, joined(some.map(name))];
  if (event === "vote.counted") return by(voter.choice === "deny" ? "Denied by " : "Approved by ", [voter]);
  if (event === "call.denied") return by("Denied by ", votes.filter(({ choice }) => choice === "deny"));
  if (cleared === "silence" || cleared_by === "silence") return "Nobody objected in time";
  if (cleared === "policy" || (event === "call.started" && !cleared_by)) return "Allowed by policy";
  return by("Approved by ", cleared_by?.map((account) => votes.find((vote) => vote.account === account) ?? { account }) ?? approved_by);
}

// Entries are raw, and a direction mark in one could make it read as something else.
const spelt = (text) => text.replace(/\p{Cf}/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);
