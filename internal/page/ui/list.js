// The view of every name in use.

import * as api from "./api.js";
import { h } from "./dom.js";
import { frozen } from "./freezes.js";
import { badge, holder, isSilent, purpose, signOfLife, timeLeft } from "./lease.js";
import { notePage, pager } from "./pager.js";
import { linkTo } from "./place.js";
import { finder, uncleanFinder } from "./search.js";
import { count, endName, holderName, isBackendName, since } from "./words.js";

const shownFreezes = 3, shownNames = 10;

export function listView(place) {
  let scanned = 0;
  const find = finder(place, (read) => {
    scanned = read;
  });
  const findUnclean = uncleanFinder(place);
  return {
    title: "Locks",
    async load(signal) {
      const [page, unclean, freezes, known] = await Promise.all([
        find(signal), findUnclean(signal), api.freezes(signal),
        place.search && api.names({ prefix: place.search, limit: shownNames }, signal),
      ]);
      notePage(place, page.next);
      if (!place.search) return { ...page, unclean, freezes };
      const unlisted = (locks, name) => !locks.some((lock) => lock.name === name);
      const locks = [...page.locks, ...unclean.locks.filter((lock) => unlisted(page.locks, lock.name))];
      return { ...page, locks, others: known.names.filter((name) => unlisted(locks, name)) };
    },
    progress: () => (scanned ? `Searched ${count(scanned, "name")} so far…` : ""),
    draw: (page, moment, caller) => [
      h("div", { key: "heading", class: "heading" },
        h("h1", { tabindex: -1 }, "Locks"), page && summary(place, page, moment)),
      place.search ? searchNotes(place, page) : page && notices(page, moment),
      page && (page.locks.length > 0 ? table(page.locks, moment) : moment.live && emptyCard(place, page, caller)),
      page && pager(place, page.next),
    ],
  };
}

function notices({ unclean, freezes }, moment) {
  const names = `${unclean.next ? "more than " : ""}${count(unclean.locks.length, "name")}`;
  return h("section", { key: "notices", id: "notices" },
    unclean.locks.length > 0 && h("p", { key: "unclean", class: "banner warn" },
      h("strong", {}, `The last apply did not finish on ${names}. `),
      h("a", { href: linkTo({ view: "unclean" }) }, "See which")),
    freezes.slice(0, shownFreezes).map((freeze) =>
      h("p", { key: `freeze ${freeze.pattern}`, class: "banner info" }, frozen(freeze, moment))),
    freezes.length > shownFreezes &&
      h("a", { key: "more", href: linkTo({ view: "freezes" }) }, `All ${freezes.length} freezes`));
}

function summary(place, { locks, next }, moment) {
  if (locks.length === 0) return false;
  const holders = locks.flatMap((lock) => lock.holders);
  const figures = [
    [locks.filter((lock) => lock.holders.length > 0).length, "held"],
    [locks.flatMap((lock) => lock.waiters).length, "waiting"],
    [holders.filter((lease) => isSilent(lease, moment)).length, "silent"],
  ];
  const text = figures.filter(([n]) => n > 0).map((figure) => figure.join(" ")).join(" · ");
  return h("p", { id: "summary", class: "quiet" }, text, (next || place.after) && " on this page");
}

function searchNotes({ search, thorough }, page) {
  return h("div", { key: "notes", class: "notes" },
    h("p", {},
      h("a", { id: "open", href: linkTo({ name: search }) }, "Open ", h("bdi", { class: "name" }, search)),
      ", held or free."),
    page?.others.length > 0 && h("p", { id: "others" }, "Used before: ",
      page.others.map((name, i) => [i > 0 && ", ", h("a", { class: "name", href: linkTo({ name }) }, name)])),
    page?.prefixOnly && h("p", {}, "The list is long, so this shows only names that start with the search. ",
      h("a", { id: "thorough", href: linkTo({ search, thorough: "yes" }) }, "Search inside all names and holders")),
    page && thorough && h("p", {}, "These names matched when the search ran. Reload to search again."));
}

const emptyCard = (place, page, caller) =>
  h("p", { class: "card empty" },
    emptyText(place, page), caller.access_control && " Only names that you may read are listed.");

function emptyText({ search, after }, { next, prefixOnly }) {
  if (next) return "Nothing on this page, but there are more.";
  if (after) return "There are no more.";
  if (prefixOnly) return "No name in use starts with that.";
  return search ? "No name in use matches." : "Nothing is held.";
}

function table(locks, moment) {
  const columns = ["Name", "Holder", "Last sign of life", "Time left", "Queue"];
  return h("table", { key: "locks", class: "card locks" },
    h("thead", {}, h("tr", {}, columns.map((column) => h("th", { scope: "col" }, column)))),
    h("tbody", {}, locks.map((lock) => row(lock, moment))));
}

function row({ name, holders, waiters, previous }, moment) {
  const lease = holders.find((l) => isSilent(l, moment)) ?? holders[0];
  return h("tr", { key: name },
    h("th", { scope: "row" },
      h("a", { class: "name", href: linkTo({ name }) }, name),
      h("div", { class: "quiet" },
        lease && `held for ${since(lease.acquired_at, moment.now)} `,
        previous && badge(`last ${previous.operation || "run"} ${endName(previous)}`, "warn"))),
    h("td", {},
      lease ? [holder(lease), purpose(lease)] : h("span", { class: "quiet" }, noHolderText(name, waiters)),
      holders.length > 1 && h("div", { class: "quiet" }, `and ${holders.length - 1} more`)),
    h("td", {}, lease && signOfLife(lease, moment)),
    h("td", {}, lease && timeLeft(lease, moment)),
    h("td", {}, waiters.length > 0 && [
      h("div", {}, `${waiters.length} waiting`),
      h("div", { class: "quiet" }, "next: ", h("bdi", {}, holderName(waiters[0]))),
    ]));
}

function noHolderText(name, waiters) {
  if (waiters.length > 0) return waiters.every((waiter) => waiter.frozen) ? "Frozen" : "Passing to a waiter";
  return isBackendName(name) ? "No lease" : "Free";
}
