// The only way that anything reaches the document. Views describe elements with h, and render changes the
// document as little as it can, so that focus and selected text outlive an update.

import { printable } from "./words.js";

// h describes an element. `key` tells it from its siblings, `on…` is a listener, `--…` a CSS variable,
// and any other property an attribute. A child is an element, a text, a list of them, or false.
export const h = (tag, { key, ...properties } = {}, ...children) => ({ tag, key, properties, children });

// What each node was last drawn from.
const drawn = new WeakMap();

export function render(parent, ...children) {
  const focused = document.activeElement;
  update(parent, children);
  // Focus must not pass to whatever took the place of its element, which may act on another lease.
  if (focused && !focused.isConnected) focusHeading();
}

export const focusHeading = () => document.querySelector("h1")?.focus({ preventScroll: true });

function update(parent, children) {
  const wanted = new Map();
  children.flat(Infinity).forEach((child, place) => {
    if (child) wanted.set(`${child.tag} ${child.key === undefined ? place : `key ${child.key}`}`, child);
  });
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const id = drawn.get(node)?.id;
    if (wanted.has(id)) kept.set(id, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [id, child] of wanted) {
    const node = kept.get(id) ?? (child.tag ? document.createElement(child.tag) : new Text());
    if (child.tag) {
      setProperties(node, drawn.get(node)?.properties ?? {}, child.properties);
      update(node, child.children);
    } else if (node.data !== printable(child)) {
      node.data = printable(child);
    }
    drawn.set(node, { id, properties: child.properties });
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function setProperties(element, old, properties) {
  for (const name of Object.keys({ ...old, ...properties })) {
    const value = properties[name] ?? false;
    if (value === old[name]) continue;
    if (name.startsWith("on")) element[name] = value || null;
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value === false) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
}
