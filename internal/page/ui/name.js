// The view of one name, held or free.

import { acknowledgeButton, holdButton, leaseButtons, roleNote } from "./actions.js";
import * as api from "./api.js";
import { h } from "./dom.js";
import { frozen } from "./freezes.js";
import { badge, holder, life, purpose, signOfLife, timeLeft } from "./lease.js";
import { timeline } from "./timeline.js";
import { refusedWrite, versionList } from "./versions.js";
import { endName, holderName, isBackendName, localTime, since, until } from "./words.js";

const firstLeases = 20, moreLeases = 100, keptLeases = 1000;

// nameView calls changed when it wants to be loaded again, with a message if an action has an outcome.
export function nameView(name, changed) {
  let limit = firstLeases, past;
  const versions = versionList(name, changed);
  const showMore = () => {
    limit = Math.min(limit + moreLeases, keptLeases);
    changed();
  };
  return {
    title: name,
    async load(signal) {
      const [status, role, kept] = await Promise.all([
        api.status(name, signal), api.role(name, signal), versions.load(signal),
      ]);
      // The history is loaded again only when the name has changed, or more of it is wanted.
      const wanted = { revision: status.revision, limit };
      if (past?.revision !== wanted.revision || past.limit !== wanted.limit) {
        past = { ...wanted, ...(await api.history(name, limit, signal)) };
      }
      return { status, role, past, kept };
    },
    draw(loaded, moment, caller) {
      const controls = { role: loaded?.role, identity: caller?.identity, live: moment.live, changed };
      return [
        h("a", { class: "back", href: "#" }, "All locks"),
        h("div", { key: "heading", class: "heading" },
          h("h1", { class: "name", tabindex: -1 }, name), loaded && moment.live && statusBadge(loaded.status)),
        loaded && [
          loaded.status.freeze &&
            h("p", { key: "frozen", id: "frozen", class: "banner info" }, frozen(loaded.status.freeze, moment)),
          loaded.status.previous && uncleanWarning(loaded.status.previous, moment, controls),
          loaded.status.refused_version && refusedWrite(loaded.status),
          holders(loaded, moment, controls),
          loaded.status.waiters.length > 0 && queue(loaded.status.waiters, moment),
          versions.draw(loaded.kept, moment),
          loaded.past.leases.length > 0 &&
            timeline(loaded.past.leases, moment, { showMore: loaded.past.next && limit < keptLeases && showMore }),
        ],
      ];
    },
  };
}

function statusBadge({ name, holders, waiters, freeze }) {
  if (holders.length > 0) return badge(holders[0].shared ? "shared" : "held", "info");
  if (freeze) return badge("frozen", "info");
  if (waiters.length > 0) return badge("passing on", "info");
  return isBackendName(name) ? badge("no lease") : badge("free", "good");
}

const uncleanWarning = (ended, { now }, controls) =>
  h("div", { key: "previous", id: "warning", class: "banner warn" },
    h("strong", {}, "The last ", h("bdi", {}, ended.operation || "run"), " did not finish. "),
    "The lease of ", h("bdi", {}, holderName(ended)), ` ended as ${endName(ended)} ${since(ended.ended_at, now)} ago`,
    ended.detail && [" (", h("bdi", {}, ended.detail), ")"], ". ",
    "Infrastructure may exist that the state does not list, so read the next plan with care. " +
      "This stays until an apply ends cleanly, or somebody acknowledges it.",
    purpose(ended),
    h("div", { class: "buttons" }, acknowledgeButton(ended, controls)));

function holders({ status, past, kept }, moment, controls) {
  const usedBefore = past.leases.length + kept.versions.length > 0;
  return h("section", { key: "holders", id: "holders", "aria-label": "Holders" },
    status.holders.map((lease) => holderCard(lease, moment, controls)),
    status.holders.length === 0 && moment.live && noHolderCard(status, usedBefore, controls),
    roleNote(controls.role));
}

const neverHeld = "Nobody has ever held this name. Check its spelling and case.";
const unseenLock = [
  "This name has no lease here. The daemon cannot see the backend's own lock, which a run may still hold. " +
    "To look at it, use ",
  h("code", {}, "lockd locks"), ".",
];

function noHolderCard({ name, waiters }, usedBefore, controls) {
  if (waiters.some((waiter) => !waiter.frozen)) {
    return h("p", { class: "card empty" }, "It is passing to the first waiter.");
  }
  const free = usedBefore ? "Nobody holds this name." : neverHeld;
  return h("div", { key: "free", class: "card spread" },
    h("p", {}, isBackendName(name) ? unseenLock : free),
    holdButton(name, controls));
}

function holderCard(lease, moment, controls) {
  const fact = (term, ...description) => h("div", { key: term }, h("dt", {}, term), h("dd", {}, description));
  return h("article", { key: lease.id, class: "card" },
    h("div", { class: "spread" },
      h("div", {}, holder(lease), purpose(lease)),
      h("div", { class: "buttons" }, leaseButtons(lease, controls))),
    h("dl", {},
      fact("Last sign of life", signOfLife(lease, moment)),
      fact("Time left", timeLeft(lease, moment)),
      fact("Held for", since(lease.acquired_at, moment.now),
        h("div", { class: "quiet" }, localTime(lease.acquired_at))),
      lease.soft_deadline && !lease.stop && fact("Asked to stop in", until(lease.soft_deadline, moment.now)),
      lease.deadline && fact("Times out in", until(lease.deadline, moment.now))),
    h("div", { class: "spread quiet" },
      h("p", {}, activity(lease), life(lease, moment).about),
      h("p", {}, "lease ", h("code", {}, lease.id), ` · token ${lease.token}`)));
}

const activity = ({ stop, inner }) => [
  stop && stopRequest(stop),
  inner && ["Terraform is at work inside the run (", h("bdi", {}, inner.operation || "unknown operation"), "). "],
];

function stopRequest({ timed_out, who, reason }) {
  if (timed_out) return "Its soft timeout asked it to stop. ";
  return ["Asked to stop by ", h("bdi", {}, who), reason && [": ", h("bdi", {}, reason)], ". "];
}

const queue = (waiters, { now }) =>
  h("section", { key: "queue", id: "queue" },
    h("h2", {}, "Queue"),
    h("ol", { class: "card queue" }, waiters.map((waiter) =>
      h("li", { key: waiter.id },
        h("div", { class: "spread" },
          holder(waiter),
          h("span", { class: "quiet" },
            `waiting for ${since(waiter.since, now)}`, waiter.frozen && ", kept out by the freeze")),
        purpose(waiter)))));
