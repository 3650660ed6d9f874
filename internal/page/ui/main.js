// Keeps the view that the address names on the screen and up to date, or says why it cannot.
// A view has a `title`, `load(signal)`, `draw(loaded, moment, caller)` and perhaps `progress()`.

import * as api from "./api.js";
import * as clock from "./clock.js";
import { dismiss, dismissAndClear } from "./dialog.js";
import { focusHeading, h, render } from "./dom.js";
import { freezesView } from "./freezes.js";
import { historyView } from "./history.js";
import { listView } from "./list.js";
import { nameView } from "./name.js";
import { currentPlace, linkTo } from "./place.js";
import { poll } from "./poll.js";
import { searchBox } from "./searchbox.js";
import { signInForm } from "./signin.js";
import * as storage from "./storage.js";
import * as token from "./token.js";
import { uncleanView } from "./unclean.js";
import { fullStop, localTime, printable, second } from "./words.js";

// The page's clocks keep running for this long after an answer. Beyond that, a lease that has been renewed in the
// meantime would seem to have run out.
const trustedFor = 15 * second;

// The views that the header links to, by their part of the address.
const views = new Map([
  ["", ["Locks", listView]],
  ["unclean", ["Unclean", uncleanView]],
  ["history", ["History", historyView]],
  ["freezes", ["Freezes", freezesView]],
]);

const byId = (id) => document.getElementById(id);

// What is on the screen: the `view`, what it has `loaded` and when that was `seen`, any `problem`, and the `outcome`
// of an action.
let shown;
// The answer of /v1/access, once there is one.
let caller;
let signingIn = false;
let polling = new AbortController();

function open() {
  const place = currentPlace();
  dismiss();
  const [, viewOf] = views.get(place.view) ?? views.get("");
  const tell = (outcome) => changed(view, outcome);
  const view = place.name ? nameView(place.name, tell) : viewOf(place, tell);
  shown = { view };
  render(byId("outcome"));
  render(byId("views"), [...views].map(([key, [label]]) =>
    h("a", {
      id: `to-${key || "locks"}`,
      href: linkTo({ view: key }),
      "aria-current": !place.name && key === place.view && "page",
    }, label)));
  document.title = `${printable(view.title)} · lockd`;
  startPolling();
}

function changed(view, outcome) {
  if (view !== shown.view) return;
  shown.outcome = outcome;
  startPolling();
}

function startPolling() {
  if (signingIn) return;
  polling.abort();
  polling = new AbortController();
  const { signal } = polling;
  poll(async () => {
    const news = await load(shown.view, signal);
    if (signal.aborted) return;
    Object.assign(shown, news);
    if (news.problem?.status === 401) askForToken(token.get() && news.problem.message);
    else draw();
  }, signal);
}

async function load(view, signal) {
  try {
    caller ??= await api.access(signal);
    return { loaded: await view.load(signal), seen: clock.now(), problem: null };
  } catch (problem) {
    if (problem instanceof api.InputError) {
      // Nothing was asked of the daemon, so another call has to show whether it is up.
      return api.freezes(signal).then(() => ({ problem }), (other) => ({ problem: other }));
    }
    // What was last seen helps in an outage, but not once the right to see it is gone.
    return problem.status === 403 ? { problem, loaded: null } : { problem };
  }
}

// askForToken stops all calls, since the daemon limits failed logins.
function askForToken(refusal) {
  signingIn = true;
  polling.abort();
  dismissAndClear();
  storage.clear();
  caller = null;
  Object.assign(shown, { loaded: null, problem: null, outcome: null });
  for (const id of ["session", "trouble", "outcome"]) render(byId(id));
  byId("view").className = "";
  render(byId("view"), signInForm(refusal, (entered) => {
    token.set(entered);
    signingIn = false;
    open();
  }));
  byId("view").querySelector("input").focus();
}

// signOut also clears the address, which would tell the next person what this one was looking at.
function signOut() {
  history.replaceState(null, "", "#");
  showSearch();
  document.title = "lockd";
  askForToken();
}

function draw() {
  if (signingIn || document.hidden) return;
  const { view, loaded, seen, problem, outcome } = shown;
  const live = Boolean(loaded) && !problem;
  const fresh = live && clock.now() - seen < trustedFor;
  const now = problem ? seen : Math.min(clock.now(), seen + trustedFor);
  const [tone, connection] = connectionState(problem, fresh);
  render(byId("session"),
    h("span", { id: "connection", class: `state ${tone}` }, connection),
    caller?.identity && h("bdi", { id: "identity" }, caller.identity),
    token.get() && h("button", { id: "sign-out", onclick: signOut }, "Sign out"));
  render(byId("trouble"), problem && problemBanner(problem, loaded && seen));
  render(byId("outcome"), outcome && h("p", { class: "banner info" }, outcome));
  byId("view").className = loaded && !fresh ? "stale" : "";
  render(byId("view"),
    view.draw(loaded, { seen, now, live }, caller),
    !loaded && !problem && h("p", { key: "loading", class: "quiet" }, view.progress?.() || "Loading…"));
}

function connectionState(problem, fresh) {
  if (problem?.outage) return ["bad", "Not live"];
  if (problem || fresh) return ["good", "Live"]; // a refusal, too, shows that the daemon is up
  return ["unknown", "Updating"];
}

const problemBanner = (problem, seen) =>
  h("p", { class: "banner bad" },
    h("strong", {}, problem.outage ? "Not live: " : "Refused: "), fullStop(problem.message),
    problem.outage && " Locks may be held. The page keeps trying.",
    seen && ` What follows was seen at ${localTime(seen)}.`);

const showSearch = searchBox(open);
addEventListener("hashchange", () => {
  open();
  showSearch();
  draw();
  focusHeading();
  scrollTo(0, 0);
});
setInterval(draw, second);
open();
