// A conversation's event stream, kept as elements. Events of one slot replace one another in place.

import { h } from "../lib/dom.js";
import { DRAW } from "./events.js";

export class Transcript {
  node = h("div.transcript", { role: "log", "aria-label": "Messages" });
  connected = true;
  #slots = new Map();
  #working = false; // A turn has started and has not ended.
  #unanswered = false; // Nothing has followed the person's message yet.

  // `chat.changed(kind)` follows each event, and each change of `connected`.
  constructor(path, chat, signal) {
    let source;
    const connect = () => {
      if (signal.aborted) return;
      source = new EventSource(path);
      source.onopen = source.onerror = () => {
        this.connected = source.readyState === EventSource.OPEN;
        // The browser resumes a dropped stream, but gives up after an error page. A replay is harmless.
        if (source.readyState === EventSource.CLOSED) setTimeout(connect, 3000);
        chat.changed("connection");
      };
      for (const kind of Object.keys(DRAW)) {
        source.addEventListener(kind, ({ data }) => {
          this.#take(kind, JSON.parse(data), chat);
          chat.changed(kind);
        });
      }
    };
    connect();
    signal.addEventListener("abort", () => source.close());
  }

  get busy() {
    return this.#working || this.#unanswered;
  }

  get openCodes() {
    const open = [...this.#slots.values()].filter(({ kind, event }) => kind === "prompt" && !event.outcome);
    return open.map(({ event }) => event.code);
  }

  #take(kind, event, chat) {
    const old = this.#slots.get(event.slot);
    if (kind === "draft" && old && old.kind !== "draft") return;
    const node = DRAW[kind](event, chat);
    if (kind === "draft") node.ariaHidden = "true"; // A screen reader gets only the final text.
    if (old) old.node.replaceWith(node);
    else this.node.append(node);
    this.#slots.set(event.slot, { kind, event, node });

    this.#unanswered = kind === "said";
    const running = kind === "activity" && event.calls.some((call) => call.state === "started");
    if (running || kind === "draft" || (kind === "prompt" && !event.outcome)) this.#working = true;
    if (kind === "ended") this.#end();
  }

  #end() {
    this.#working = false;
    for (const [slot, { kind, node }] of this.#slots) {
      if (kind === "draft" && this.#slots.delete(slot)) node.remove();
    }
  }
}
