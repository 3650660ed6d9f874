// The buttons that change a lock. The daemon enforces roles; the buttons only say beforehand what it would refuse.
// `controls` has the caller's `role` and `identity`, whether the view is `live`, and the function `changed`, which an
// action calls with its outcome.

import * as api from "./api.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { holder, purpose } from "./lease.js";
import * as storage from "./storage.js";
import { holderName } from "./words.js";

const roles = ["none", "read", "write", "admin"];

// A view of many names does not ask for the role on each, and leaves refusing to the daemon.
export const unknownRole = "admin";

const interventions = {
  cancel: {
    label: "Cancel run", needs: "write", fits: (lease) => lease.witness !== "none" && !lease.stop,
    about: "The run is asked to stop gently, and keeps its lock until it has. An apply may be left half done.",
    did: "Cancelled the run of",
  },
  unhold: {
    label: "Release hold", needs: "write", fits: (lease) => lease.hold,
    about: "Runs that are waiting go ahead at once.",
    did: "Released the hold of",
  },
  revoke: {
    label: "Force release", needs: "admin", fits: (lease) => !lease.hold, dangerous: true,
    about: "The lease ends at once, whatever its run is doing. " +
      "If the run is alive, it may go on changing infrastructure beside the next holder. " +
      "Its writes of state are refused only where lockd stores the state.",
    did: "Revoked the lease of",
  },
};

export function roleNote(role) {
  const note = {
    read: "Your role on this name is read. " +
      "Holding, cancelling and acknowledging need write; a forced release needs admin.",
    write: "Your role on this name is write. A forced release needs admin, and so does releasing another's hold.",
  }[role];
  return note && h("p", { key: "role", id: "role", class: "quiet" }, note);
}

// A button that may not be used stays focusable, so that it does not drop the focus when the daemon goes away.
function button(verb, { label, needs, dangerous }, { role, live }, open) {
  const usable = live && roles.indexOf(role) >= roles.indexOf(needs);
  const style = { class: dangerous && "danger", "aria-disabled": !usable };
  return h("button", { key: verb, name: verb, ...style, onclick: usable && open }, `${label}…`);
}

export const leaseButtons = (lease, controls) =>
  Object.entries(interventions)
    .filter(([, action]) => action.fits(lease))
    .map(([verb, action]) => {
      const anothersHold = lease.hold && (lease.identity ?? "") !== controls.identity;
      const needs = anothersHold ? "admin" : action.needs;
      return button(verb, { ...action, needs }, controls, () => intervene(verb, action, lease, controls));
    });

function intervene(verb, { label, about, did, dangerous }, lease, { changed }) {
  ask({
    label, dangerous, name: lease.name, about,
    fields: [
      h("div", { class: "card" },
        holder(lease), purpose(lease), h("div", { class: "quiet" }, "lease ", h("code", {}, lease.id))),
      dangerous && lease.witness !== "none" &&
        h("p", {}, "There is seldom a need: a dead run frees its lock by itself, and a live one can be cancelled."),
      authorFields(dangerous),
      dangerous && h("label", { class: "check" },
        h("input", { type: "checkbox", name: "sure", required: true }), "I accept that two runs may overlap"),
    ],
    async act(answers) {
      const tookEffect = await api.intervene(verb, lease, author(answers, dangerous));
      const who = holderName(lease);
      changed(tookEffect ? `${did} ${who}.` : `The lease of ${who} had already ended, so nothing was changed.`);
    },
  });
}

export const holdButton = (name, controls) =>
  button("hold", { label: "Hold", needs: "write" }, controls, () => hold(name, controls));

function hold(name, { changed }) {
  // unanswered is an earlier try that may have placed a hold. A retry with the same values finds that hold by its
  // secret. One with other values releases it first.
  let unanswered;
  ask({
    label: "Hold", name, about: "No run gets this lock until the hold ends or is released.",
    fields: [durationField(), authorFields(true)],
    async act(answers) {
      const request = { for: answers.for, ...author(answers, true) };
      const values = JSON.stringify(request);
      if (unanswered && unanswered.values !== values) {
        await api.release(name, unanswered.secret);
        unanswered = null;
      }
      unanswered ??= { values, secret: crypto.getRandomValues(new Uint32Array(6)).join("-") };
      const granted = await api.hold(name, request, unanswered.secret).catch((problem) => {
        if (!problem.outage) unanswered = null;
        throw reword(problem, answers.for);
      });
      changed(`Placed a hold, lease ${granted.id}.`);
    },
  });
}

export const acknowledgeButton = (ended, controls) =>
  button("ack", { label: "Acknowledge", needs: "write" }, controls, () => acknowledge(ended, controls));

function acknowledge(ended, { changed }) {
  ask({
    label: "Acknowledge", name: ended.name,
    about: "Later runs are no longer warned of this ending. History keeps it, with your name and your reason.",
    fields: [h("div", { class: "card" }, holder(ended), purpose(ended)), authorFields(true)],
    async act(answers) {
      const tookEffect = await api.intervene("ack", ended, author(answers, true));
      changed(tookEffect
        ? `Acknowledged the ending on ${ended.name}.`
        : "An apply has ended cleanly since, so nothing was changed.");
    },
  });
}

export const freezeButton = (controls) =>
  button("freeze", { label: "Freeze", needs: "admin" }, controls, () => freeze(controls));

function freeze({ changed }) {
  ask({
    label: "Freeze", name: "names that match",
    about: "No new apply is granted on any of them, even one that has never been used. " +
      "It binds only runs that use the daemon.",
    fields: [
      field("Pattern, such as prod/** or s3/BUCKET/prod/**", { name: "pattern", maxlength: 256, required: true }),
      durationField(),
      authorFields(true),
    ],
    async act(answers) {
      const request = { pattern: answers.pattern.trim(), for: answers.for, ...author(answers, true) };
      const placed = await api.freeze(request).catch((problem) => Promise.reject(reword(problem, answers.for)));
      changed(`Froze ${placed.pattern}.`);
    },
  });
}

export const thawButton = (frozen, controls) =>
  button("thaw", { label: "Thaw", needs: "admin" }, controls, () => thaw(frozen, controls));

function thaw({ pattern }, { changed }) {
  ask({
    label: "Thaw", name: pattern,
    about: "Applies that are waiting go ahead at once, unless another freeze keeps them out.",
    fields: [authorFields(false)],
    async act(answers) {
      const tookEffect = await api.thaw({ pattern, ...author(answers) });
      changed(tookEffect ? `Ended the freeze of ${pattern}.` : "The freeze had already ended, so nothing was changed.");
    },
  });
}

const durationField = () => field("For how long, such as 30m, 2h or 3d", { name: "for", value: "1h", required: true });

// reword puts the daemon's refusal of a duration into the dialog's terms. The page parses no duration itself, so it
// accepts exactly what the commands do.
function reword(problem, typed) {
  if (problem.status !== 400) return problem;
  if (/^for is |is too long/.test(problem.message)) {
    return new api.InputError(`“${typed}” is too long. The longest is 366 days`);
  }
  if (!/\bduration\b/.test(problem.message)) return problem;
  return new api.InputError(`“${typed}” is not a length of time. Give each number its unit, as in 30m, 1h 30m or 3d`);
}

const whoKey = "lockd-who";

const authorFields = (needsReason) => [
  field(needsReason ? "Reason" : "Reason (optional)",
    { name: "reason", maxlength: 1024, required: Boolean(needsReason) }),
  field("Your name (optional)", { name: "who", maxlength: 256, value: storage.get(whoKey) }),
];

function author({ who, reason }, needsReason) {
  if (needsReason && !reason.trim()) throw new api.InputError("Give a reason: spaces alone are none");
  storage.set(whoKey, who.trim());
  return { who: who.trim() || "the page", reason: reason.trim() };
}
