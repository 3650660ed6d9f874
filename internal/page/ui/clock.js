// The daemon's clock, which wrote every time that the page shows. The browser's own may be hours off.

import { second } from "./words.js";

let offset;

export const now = () => performance.now() + offset;

// learn takes an answer's Date header. That was written between the request and now, and cut to the second,
// so it only bounds the offset; each answer moves the estimate no further than it must.
export function learn(date, sent) {
  const written = Date.parse(date) || Date.now(); // a proxy may drop the header
  const least = written - performance.now(), most = written + second - sent;
  offset = Math.min(Math.max(offset ?? (least + most) / 2, least), most);
}
