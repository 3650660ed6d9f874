// The view of the leases that have ended lately, on all names.

import * as api from "./api.js";
import { h } from "./dom.js";
import { notePage, pager } from "./pager.js";
import { linkTo } from "./place.js";
import { timeline } from "./timeline.js";

const pageSize = 50;
const periods = { "12h": "12 hours", "24h": "24 hours", "7d": "7 days", "30d": "30 days" };

export function historyView(place) {
  const since = place.since || "24h";
  return {
    title: "History",
    async load(signal) {
      const { prefix, after } = place;
      const query = { since, prefix, unclean: Boolean(place.unclean), after, limit: pageSize };
      const page = await api.endings(query, signal);
      notePage(place, page.next);
      return page;
    },
    draw: (page, moment) => [
      h("div", { key: "heading", class: "heading" }, h("h1", { tabindex: -1 }, "History")),
      filters(place, since),
      page?.leases.length > 0 && timeline(page.leases, moment, { named: true }),
      page?.leases.length === 0 && moment.live &&
        h("p", { key: "none", class: "card empty" },
          page.next ? "Nothing on this page, but there are more." : "No lease that has ended matches."),
      page && pager(place, page.next),
    ],
  };
}

function filters(place, since) {
  const link = (change) => linkTo({ ...place, after: "", ...change });
  const choice = (id, text, change, chosen) =>
    h("a", { id, class: "button", href: link(change), "aria-current": chosen && "true" }, text);
  function narrow(event) {
    event.preventDefault();
    location.hash = link({ prefix: new FormData(event.target).get("prefix").trim() });
  }
  return h("div", { key: "filters", class: "buttons" },
    Object.entries(periods).map(([period, text]) =>
      choice(`since-${period}`, text, { since: period }, period === since)),
    choice("only-unclean", "Only unclean", { unclean: place.unclean ? "" : "yes" }, Boolean(place.unclean)),
    h("form", { key: place.prefix, onsubmit: narrow },
      h("input", {
        type: "text", name: "prefix", value: place.prefix, maxlength: 256,
        placeholder: "Names that start with…", "aria-label": "Start of the name",
      })));
}
