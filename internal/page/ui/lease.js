// The parts of a lease that the list, a name's page and the dialogs all show.
// A `moment` has `seen`, which is when the data was loaded, `now`, which runs on from there for as long as the daemon
// answers, and `live`, which is true if the last load succeeded.

import { h } from "./dom.js";
import { holderName, localTime, since, until } from "./words.js";

export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

export const timeAgo = (time, now) =>
  h("time", { class: "quiet", datetime: time, title: localTime(time) }, `${since(time, now)} ago`);

export const holder = (lease) =>
  h("span", { class: "holder" },
    h("bdi", { class: "who" }, holderName(lease)),
    lease.identity && lease.identity !== holderName(lease) &&
      h("span", { class: "quiet" }, " as ", h("bdi", {}, lease.identity)),
    lease.operation && [" ", badge(lease.operation)],
    lease.shared && [" ", badge("shared")]);

export const purpose = (lease) =>
  (lease.reason || lease.url) &&
  h("div", { class: "purpose" }, lease.reason && h("bdi", {}, lease.reason), " ", lease.url && runLink(lease.url));

// runLink shows the address as the browser reads it, so that a link cannot pose as another site's.
function runLink(text) {
  const url = URL.parse(text);
  if (url?.protocol !== "http:" && url?.protocol !== "https:") return h("bdi", {}, text);
  const label = url.host + url.pathname.replace(/\/$/, "");
  return h("a", { href: url.href, target: "_blank", rel: "noopener noreferrer" }, label);
}

const ttlStart = (lease) => Date.parse(lease.unheard_since ?? lease.renewed_at);
const ttl = (lease) => Date.parse(lease.expires_at) - ttlStart(lease);

// A renewal is due at half the TTL. Silence is judged when the lease was seen, since it may have renewed since.
export const isSilent = (lease, { seen }) => lease.witness !== "none" && seen - ttlStart(lease) > 0.6 * ttl(lease);

// life says whether a lease's holder is alive: as a colour (`tone`), a label (`state`) and a sentence (`about`).
export function life(lease, moment) {
  const is = (tone, state, about) => ({ tone, state, about });
  if (lease.hold) return is("info", "On hold", "It keeps runs out until it ends or is released.");
  if (lease.witness === "none") {
    return is("unknown", "Unwatched",
      "lockd cannot tell whether it is alive. The lock frees itself when its time is up.");
  }
  if (isSilent(lease, moment)) {
    return is("bad", "Silent, maybe dead",
      "The lock frees itself when its time is up, unless the run shows that it is alive.");
  }
  if (lease.unheard_since) {
    return is("unknown", "Not heard from",
      "It has shown no life since the daemon started. The lock frees itself when its time is up, unless it does.");
  }
  if (lease.paused) {
    return is("warn", "Paused",
      "Its process is suspended. It keeps the lock until it is resumed and ends, or is killed.");
  }
  if (lease.stop) return is("warn", "Stopping", "It keeps the lock until it has stopped.");
  if (lease.witness === "process") {
    return is("good", "Alive", "Its process is watched. The lock frees itself as soon as that ends.");
  }
  return is("good", "Alive", "The lock frees itself when the run ends, or when its time is up if it has died.");
}

export function signOfLife(lease, moment) {
  const { tone, state } = life(lease, moment);
  return [
    h("div", { class: `state ${tone}` }, state),
    h("div", { class: "quiet" }, lastHeard(lease, moment)),
  ];
}

function lastHeard(lease, { now }) {
  if (lease.unheard_since) return `since the daemon started ${since(lease.unheard_since, now)} ago`;
  return `${lease.hold ? "placed" : "heard"} ${since(lease.renewed_at, now)} ago`;
}

export function timeLeft(lease, moment) {
  const timesOutFirst = Date.parse(lease.deadline) <= Date.parse(lease.expires_at);
  const end = timesOutFirst ? lease.deadline : lease.expires_at;
  const share = (Date.parse(end) - moment.now) / ttl(lease);
  const condition = timesOutFirst ? "until its timeout" : lease.witness !== "none" && "unless renewed";
  return [
    h("div", { class: "left" }, until(end, moment.now),
      condition && [" ", h("span", { class: "quiet" }, condition)]),
    lease.deadline && !timesOutFirst && h("div", { class: "quiet" }, `at most ${until(lease.deadline, moment.now)}`),
    h("div", { class: `meter ${life(lease, moment).tone}`, "--share": share.toFixed(3) }),
  ];
}
