// Builds elements. A string child is always a text node, so data never becomes markup.

export const h = (name, ...rest) => build(name, (tag) => document.createElement(tag), rest);
export const svg = (name, ...rest) =>
  build(name, (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), rest);

// `name` is "tag.class.class". Attributes, if any, come first; `onNAME` is a listener.
function build(name, create, children) {
  const [tag, ...classes] = name.split(".");
  const node = create(tag);
  if (classes.length) node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const joined = (parts, between = ", ") => parts.map((part, n) => [n > 0 && between, part]);

export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Sets the text only if it changed, so that a selection stays in place.
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
