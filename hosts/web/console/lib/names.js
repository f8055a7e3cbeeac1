// Channels and people by their names, which come with each answer that mentions them.

import { h } from "./dom.js";

const known = { channels: new Map(), people: new Map() };
let version = 0;

export function learnNames(names = {}) {
  for (const [kind, pairs] of Object.entries(names)) {
    for (const [id, name] of Object.entries(pairs)) {
      if (known[kind].get(id) !== name) version += 1;
      known[kind].set(id, name);
    }
  }
}

// This number rises whenever a name is learnt, so that a page can tell that it must be drawn again.
export const namesSeen = () => version;

// A name is not unique, so the id stands beside it.
function named(kind, id) {
  const name = known[kind].get(id) ?? id;
  return h("span", name, name.toLowerCase() !== id.toLowerCase() && [" ", h("small.id", id)]);
}

export const channelName = (id) => named("channels", id);
export const personName = (id) => named("people", id);

// These give the same as plain text, for an <option> or a label.
export const channelText = (id) => channelName(id).textContent;
export const personText = (id) => personName(id).textContent;
