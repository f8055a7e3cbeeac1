// Filters whose values live in the address, so that a reload or a shared link keeps them.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { whenChanged } from "./live.js";
import { channelText, personText } from "./names.js";

// Returns the values of the form's named controls that are set.
export const valuesOf = (form) => Object.fromEntries([...new FormData(form)].filter(([, value]) => value.trim()));

export function keepInAddress(values) {
  const query = String(new URLSearchParams(values));
  history.replaceState(null, "", location.hash.split("?")[0] + (query && `?${query}`));
}

// Gives a <select> these [value, text] options. Its value stays, even if they lack it.
export function offer(picker, options, chosen = picker.value) {
  if (!options.some(([value]) => value === chosen)) options = [...options, [chosen, chosen]];
  const shown = [...picker.options].map((option) => [option.value, option.text]);
  if (JSON.stringify(shown) !== JSON.stringify(options)) fill(picker, options.map(([value, text]) => h("option", { value }, text)));
  picker.value = chosen;
}

export function picker(name, chosen, options = [], attributes = {}) {
  const node = h("select", { name, ...attributes }, h("option", { value: chosen ?? "" }));
  offer(node, options);
  return node;
}

export const byName = (ids, text) => ids.map((id) => [id, text(id)]).sort(([, a], [, b]) => a.localeCompare(b));

// Returns pickers for a channel and a person, whose options stay up to date.
export function channelAndPerson(query, signal) {
  const [allChannels, anyone] = [["", "All channels"], ["", "Anyone"]];
  const channel = picker("channel", query.get("channel"), [allChannels]);
  const person = picker("person", query.get("person"), [anyone]);
  whenChanged(signal, async () => {
    const found = await get("/v1/filters").catch(() => null); // The list below shows what is wrong.
    if (!found) return;
    offer(channel, [allChannels, ...byName(found.channels, channelText)]);
    offer(person, [anyone, ...byName(found.people, personText)]);
  });
  return [channel, person];
}
