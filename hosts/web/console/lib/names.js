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
  return [name, name.toLowerCase() !== id.toLowerCase() && id];
}
const asNode = ([name, id]) => h("span", name, id && h("small.id", ` ${id}`));
const asText = ([name, id]) => (id ? `${name} (${id})` : name);

export const channelName = (id) => asNode(named("channels", id));
export const personName = (id) => asNode(named("people", id));

// These give the same as plain text, for an <option> or a label.
export const channelText = (id) => asText(named("channels", id));
export const personText = (id) => asText(named("people", id));

// Returns the channels that have this name, with or without its #, or this id without its platform.
export function channelsCalled(text) {
  const plain = (name) => name.trim().replace(/^#/, "").toLowerCase();
  const isIt = (id, name) => [name, id.slice(id.indexOf(":") + 1)].map(plain).includes(plain(text));
  return [...known.channels].filter(([id, name]) => isIt(id, name)).map(([id]) => id);
}
