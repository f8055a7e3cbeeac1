// A conversation as elements. It reads the last page, then only what changes, and earlier pages on request.

import { get } from "../lib/api.js";
import { onChange } from "../lib/changes.js";
import { h } from "../lib/dom.js";
import { redraw, whenChanged } from "../lib/live.js";
import { DRAW } from "./events.js";

export class Transcript {
  node = h("div.transcript", { role: "log", "aria-label": "Messages" });
  progress = { turn: null, queued: 0, answering: false, prompts: [], jobs: [] };
  hasEarlier = false;
  trouble = "";
  #path;
  #chat;
  #slots = new Map();
  #latest; // Every change up to the event with this id has been drawn.
  #first = Infinity; // This is the position of the first entry that has been drawn.
  #draft;

  // `chat.changed()` follows each change.
  constructor(id, chat, signal) {
    [this.#path, this.#chat] = [`/v1/conversations/${id}`, chat];
    this.refresh = whenChanged(signal, () => this.#read());
    onChange("conversation", (event) => event.id === id && this.refresh(), signal);
    onChange("draft", (event) => event.id === id && this.#showDraft(event), signal);
  }

  get isLoaded() {
    return this.#latest !== undefined;
  }

  async showEarlier() {
    const page = await get(this.#path, { before: this.#first });
    this.hasEarlier = page.more;
    for (const entry of page.entries.toReversed()) this.#show(entry);
    // A change to one of these entries may have been passed over while they were on their way.
    this.#latest = Math.min(this.#latest, page.latest);
    this.refresh();
  }

  async #read() {
    const after = this.#latest;
    try {
      const { entries, latest, more, ...progress } = await get(this.#path, this.isLoaded && { after });
      this.progress = progress;
      for (const entry of entries) if (!this.hasEarlier || entry.position >= this.#first) this.#show(entry);
      if (after === undefined) this.hasEarlier = more;
      else if (more) this.refresh();
      if (this.#latest === after) this.#latest = latest;
      if (!progress.turn && !progress.answering) this.#dropDraft();
      this.trouble = "";
    } catch (error) {
      this.trouble = error.status ? error.message : "Reconnecting…";
    }
    this.#chat.changed();
  }

  #show({ id, position, event, data, plan }) {
    if (!this.#slots.has(data.slot)) {
      const node = h("div.contents", { "data-position": position });
      const next = [...this.node.children].find((each) => Number(each.dataset.position) > position);
      this.node.insertBefore(node, next ?? null);
      this.#slots.set(data.slot, { id: 0, node });
      this.#first = Math.min(this.#first, position);
    }
    const slot = this.#slots.get(data.slot);
    if (id <= slot.id) return;
    slot.id = id;
    redraw(slot.node, DRAW[event]({ ...data, plan }, this.#chat));
    if (event === "ended" || data.slot === this.#draft?.slot) this.#dropDraft();
  }

  #showDraft(event) {
    if (!this.isLoaded || this.#slots.has(event.slot)) return;
    this.#dropDraft();
    // A screen reader gets only the final text.
    const node = h("div.contents", { "data-position": Infinity, "aria-hidden": "true" }, DRAW.draft(event));
    this.#draft = { slot: event.slot, node };
    this.node.append(node);
    this.#chat.changed();
  }

  #dropDraft() {
    this.#draft?.node.remove();
    this.#draft = null;
  }
}
