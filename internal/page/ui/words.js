// Wording, which follows the command line's (package describe).

export const second = 1000;
const minute = 60 * second, hour = 60 * minute, day = 24 * hour;

// printable spells out whatever a browser would hide or obey, such as a character that reverses the text after it.
export const printable = (text) =>
  String(text).replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (c) =>
    c === "\n" ? "\\n" : `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

// span shows milliseconds to the second, or to the minute once they are hours.
export function span(ms) {
  if (ms >= 2 * day) return count(Math.round(ms / day), "day");
  const [large, small, units] = ms >= hour - second / 2 ? [hour, minute, "hm"] : [minute, second, "ms"];
  const rounded = Math.round(Math.max(ms, 0) / small) * small;
  const whole = Math.floor(rounded / large), rest = (rounded % large) / small;
  return [whole && whole + units[0], (rest || !whole) && rest + units[1]].filter(Boolean).join(" ");
}

export const since = (time, now) => span(now - Date.parse(time));
export const until = (time, now) => span(Date.parse(time) - now);

const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
export const localTime = (time) => calendar.format(new Date(time));

export const holderName = (lease) => lease.who || lease.identity || `lease ${lease.id}`;

export const endName = (ended) => ended.end.replace("_", " ");

// A message keeps its case, since it may begin with a name.
export const fullStop = (message) => message.replace(/\.?$/, ".");

export function size(bytes) {
  if (bytes < 1024) return count(bytes, "byte");
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

export const shellWord = (text) =>
  /^[\p{L}\p{Nd}/.\-_:@%+,]+$/u.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

// A backend keeps a lock of its own for such a name, which the daemon cannot see.
export const isBackendName = (name) => /^(s3|gcs|azurerm|kubernetes|http|pulumi)\/./.test(name);
