// The daemon's clock, which wrote every time that the page shows. The browser's own may be hours off.

import { second } from "./words.js";

let offset;

export const now = () => performance.now() + offset;

// adjust corrects the offset by a response's Date header. The daemon wrote that between `sent` and now, and cut it to
// the second, so it gives only a range. The offset moves no further than it must to lie in that range.
export function adjust(date, sent) {
  const written = Date.parse(date) || Date.now(); // a proxy may drop the header
  const least = written - performance.now();
  const most = written + second - sent;
  offset = Math.min(Math.max(offset ?? (least + most) / 2, least), most);
}
