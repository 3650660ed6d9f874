// The view of the names whose last apply did not finish, and that nobody has dealt with.

import { acknowledgeButton, unknownRole } from "./actions.js";
import * as api from "./api.js";
import { h } from "./dom.js";
import { holder, purpose, timeAgo } from "./lease.js";
import { notePage, pager } from "./pager.js";
import { linkTo } from "./place.js";
import { endName } from "./words.js";

const pageSize = 50;

export function uncleanView(place, changed) {
  return {
    title: "Unclean endings",
    async load(signal) {
      const page = await api.unclean({ after: place.after, limit: pageSize }, signal);
      notePage(place, page.next);
      return page;
    },
    draw(page, moment) {
      const controls = { role: unknownRole, live: moment.live, changed };
      return [
        h("div", { key: "heading", class: "heading" }, h("h1", { tabindex: -1 }, "Unclean endings")),
        h("p", { class: "quiet" },
          "The last apply on each of these names did not finish, " +
          "so infrastructure may exist that its state does not list. " +
          "Each stays until an apply ends cleanly, or somebody acknowledges it."),
        page?.locks.map((lock) => card(lock, moment, controls)),
        page?.locks.length === 0 && moment.live &&
          h("p", { key: "none", class: "card empty" }, "Nothing is waiting to be looked at."),
        page && pager(place, page.next),
      ];
    },
  };
}

const card = ({ name, previous }, { now }, controls) =>
  h("article", { key: `${name} ${previous.id}`, class: "card bad unclean" },
    h("div", { class: "spread" },
      h("div", {},
        h("a", { class: "name", href: linkTo({ name }) }, name),
        h("div", { class: "state" }, endName(previous), " ", timeAgo(previous.ended_at, now)),
        holder(previous), purpose(previous),
        previous.detail && h("div", { class: "quiet" }, h("bdi", {}, previous.detail))),
      acknowledgeButton(previous, controls)));
