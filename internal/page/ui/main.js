// Keeps the view that the address names on the screen and up to date, or says why it cannot.
// A view has a `title`, `load(signal)`, `draw(loaded, moment, caller)` and perhaps `progress()`.

import * as api from "./api.js";
import * as clock from "./clock.js";
import { dismiss, wipe } from "./dialog.js";
import { focusHeading, h, render } from "./dom.js";
import { freezesView } from "./freezes.js";
import { historyView } from "./history.js";
import { listView } from "./list.js";
import { nameView } from "./name.js";
import { here, linkTo } from "./place.js";
import { poll } from "./poll.js";
import { searchBox } from "./searchbox.js";
import { signInForm } from "./signin.js";
import * as storage from "./storage.js";
import * as token from "./token.js";
import { uncleanView } from "./unclean.js";
import { fullStop, localTime, printable, second } from "./words.js";

// Times run on for this long after an answer. Beyond that they would show deaths that nobody has seen.
const trustedFor = 15 * second;

// The views that the header links to, by their part of the address.
const views = new Map([
  ["", ["Locks", listView]], ["unclean", ["Unclean", uncleanView]], ["history", ["History", historyView]], ["freezes", ["Freezes", freezesView]],
]);

const part = (id) => document.getElementById(id);

// What is on the screen: the `view`, what it has `loaded` and when that was `seen`, any `problem`, and an action's `outcome`.
let shown;
// The answer of /v1/access, once there is one.
let caller;
let signingIn = false;
let polling = new AbortController();

function open() {
  const place = here();
  dismiss();
  const [, viewOf] = views.get(place.view) ?? views.get("");
  const tell = (outcome) => changed(view, outcome);
  const view = place.name ? nameView(place.name, tell) : viewOf(place, tell);
  shown = { view };
  render(part("outcome"));
  render(part("views"), [...views].map(([key, [label]]) =>
    h("a", { id: `to-${key || "locks"}`, href: linkTo({ view: key }), "aria-current": !place.name && key === place.view && "page" }, label)));
  document.title = `${printable(view.title)} · lockd`;
  follow();
}

function changed(view, outcome) {
  if (view !== shown.view) return;
  shown.outcome = outcome;
  follow();
}

function follow() {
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
    // Nothing was asked of the daemon, so it has yet to show that it is there.
    if (problem instanceof api.Mistake) return api.freezes(signal).then(() => ({ problem }), (other) => ({ problem: other }));
    // What was last seen helps in an outage, but not once the right to see it is gone.
    return problem.status === 403 ? { problem, loaded: null } : { problem };
  }
}

// askForToken stops all calls, since the daemon limits failed logins.
function askForToken(refusal) {
  signingIn = true;
  polling.abort();
  wipe();
  storage.clear();
  caller = shown.loaded = shown.problem = shown.outcome = null;
  for (const id of ["session", "trouble", "outcome"]) render(part(id));
  part("view").className = "";
  render(part("view"), signInForm(refusal, (entered) => {
    token.set(entered);
    signingIn = false;
    open();
  }));
  part("view").querySelector("input").focus();
}

// signOut also leaves the place, which would tell the next person what this one was looking at.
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
  // A refusal is an answer.
  const [tone, connection] = problem?.outage ? ["bad", "Not live"] : problem || fresh ? ["good", "Live"] : ["unknown", "Updating"];
  render(part("session"),
    h("span", { id: "connection", class: `state ${tone}` }, connection),
    caller?.identity && h("bdi", { id: "identity" }, caller.identity),
    token.get() && h("button", { id: "sign-out", onclick: signOut }, "Sign out"));
  render(part("trouble"), problem && trouble(problem, loaded && seen));
  render(part("outcome"), outcome && h("p", { class: "banner info" }, outcome));
  part("view").className = loaded && !fresh ? "stale" : "";
  render(part("view"),
    view.draw(loaded, { seen, now, live }, caller),
    !loaded && !problem && h("p", { key: "loading", class: "quiet" }, view.progress?.() || "Loading…"));
}

const trouble = (problem, seen) =>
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
