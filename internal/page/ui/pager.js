// The links between the pages of a list. The API pages forwards only, so the way back is remembered.

import { h } from "./dom.js";
import { linkTo } from "./place.js";
import * as storage from "./storage.js";

const keyOf = (place) => `lockd-page-before${linkTo(place)}`;

// notePage remembers that the page which starts after `next` follows this one, for its "Previous" link.
export function notePage(place, next) {
  if (next) storage.set(keyOf({ ...place, after: next }), linkTo(place));
}

export function pager(place, next) {
  const link = (id, text, href) => h("a", { id, class: "button", href }, text);
  const before = storage.get(keyOf(place));
  return (place.after || next) && h("nav", { key: "pager", class: "buttons", "aria-label": "Pages" },
    place.after && link("first", "First", linkTo({ ...place, after: "" })),
    before && link("previous", "Previous", before),
    next && link("next", "Next", linkTo({ ...place, after: next })));
}
