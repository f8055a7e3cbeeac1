// The open approvals, polled once for the whole console.

import { get } from "./api.js";

const EVERY = 2000;

export class Pending extends EventTarget {
  approvals = null; // This is null until the first answer.
  trouble = "";
  #session;
  #timer;
  #running = false;
  #stale = false;

  constructor(session) {
    super();
    this.#session = session;
    this.refresh();
  }

  watch(listener, signal) {
    this.addEventListener("change", listener, { signal });
    listener();
  }

  // Only one request runs at a time. An answer to an older call is dropped, as it may predate a vote.
  async refresh() {
    clearTimeout(this.#timer);
    this.#stale = this.#running;
    if (this.#running || this.#session.aborted) return;
    this.#running = true;
    const answer = await get("/v1/approvals").catch((error) => ({ trouble: error.message }));
    this.#running = false;
    if (this.#stale) return this.refresh();
    this.approvals = answer.approvals ?? this.approvals;
    this.trouble = answer.trouble ?? "";
    this.#timer = setTimeout(() => this.refresh(), EVERY);
    this.dispatchEvent(new Event("change"));
  }
}
