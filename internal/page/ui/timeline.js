// Ended leases, newest first.

import { h } from "./dom.js";
import { holder, purpose, timeAgo } from "./lease.js";
import { linkTo } from "./place.js";
import { endName, second, span } from "./words.js";

const heldFor = (ended) => Date.parse(ended.ended_at) - Date.parse(ended.acquired_at);

// timeline offers older leases if showMore is a function. With `named`, each lease links to its name.
export function timeline(leases, moment, { showMore, named }) {
  const longest = Math.max(second, ...leases.map(heldFor));
  return h("section", { key: "timeline", id: "timeline" },
    !named && h("h2", {}, "Timeline"),
    h("ol", { class: "card timeline" }, leases.map((ended) => entry(ended, longest, moment, named))),
    showMore && h("button", { id: "older", onclick: showMore }, "Show older leases"));
}

function tone(ended) {
  if (ended.hold && ended.end !== "revoked") return "info"; // a hold is meant to run out
  if (ended.end !== "released") return "bad";
  return ended.exit_code || ended.stop ? "warn" : "good";
}

function byWhom({ who, identity, reason }) {
  const person = [who, identity].filter(Boolean).join(" as ") || "someone";
  return reason ? `by ${person}: ${reason}` : `by ${person}`;
}

function entry(ended, longest, { now }, named) {
  const notes = [
    ended.exit_code && `exit ${ended.exit_code}`,
    ended.stop?.who && `cancelled ${byWhom(ended.stop)}`,
    ended.detail,
    ended.acknowledged && `acknowledged ${byWhom(ended.acknowledged)}`,
  ];
  return h("li", { key: ended.id, class: tone(ended) },
    h("div", {},
      h("div", { class: "state" }, endName(ended)),
      timeAgo(ended.ended_at, now)),
    h("div", {},
      named && h("div", {}, h("a", { class: "name", href: linkTo({ name: ended.name }) }, ended.name)),
      holder(ended), purpose(ended), h("div", { class: "quiet" }, h("bdi", {}, notes.filter(Boolean).join(" · ")))),
    h("div", { title: `lease ${ended.id}` },
      h("div", { class: "spread" }, span(heldFor(ended)), h("span", { class: "quiet" }, `token ${ended.token}`)),
      h("div", { class: "meter", "--share": (heldFor(ended) / longest).toFixed(3) })));
}
