// The open approvals and questions, read once for the whole console.

import { get } from "../lib/api.js";
import { whenChanged } from "../lib/live.js";

export class Pending extends EventTarget {
  approvals = null; // This is null until the first answer.
  trouble = "";

  constructor(session) {
    super();
    // A tab in the background reads too, because its title shows the count.
    this.refresh = whenChanged(session, (isOutdated) => this.#read(isOutdated), { inBackground: true });
  }

  watch(listener, signal) {
    this.addEventListener("change", listener, { signal });
    listener();
  }

  async #read(isOutdated) {
    const answer = await get("/v1/approvals").catch((error) => ({ trouble: error.message }));
    if (isOutdated()) return; // The answer may be from before a vote.
    if (!answer.trouble) this.approvals = [...answer.approvals, ...answer.questions];
    this.trouble = answer.trouble ?? "";
    this.dispatchEvent(new Event("change"));
  }
}
