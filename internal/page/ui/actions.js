// The buttons that change a lock. The daemon enforces roles; the buttons only say beforehand what it would refuse.
// `controls` has the caller's `role`, whether the view is `live`, and `changed`, which is told the outcome.

import * as api from "./api.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { holder, purpose } from "./lease.js";
import { holderName } from "./words.js";

const roles = ["none", "read", "write", "admin"];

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
    about: "The lease ends at once, whatever its run is doing. If the run is alive, it may go on changing infrastructure " +
      "beside the next holder. Its writes of state are refused only where lockd stores the state.",
    did: "Revoked the lease of",
  },
};

export function roleNote(role) {
  const note = {
    read: "Your role on this name is read. Holding, cancelling and releasing a hold need write; a forced release needs admin.",
    write: "Your role on this name is write. A forced release needs admin.",
  }[role];
  return note && h("p", { key: "role", id: "role", class: "quiet" }, note);
}

// A button that may not be used stays focusable, so that it does not drop the focus when the daemon goes away.
function button(verb, { label, needs, dangerous }, { role, live }, open) {
  const usable = live && roles.indexOf(role) >= roles.indexOf(needs);
  return h("button", { key: verb, name: verb, class: dangerous && "danger", "aria-disabled": !usable, onclick: usable && open }, `${label}…`);
}

export const leaseButtons = (lease, controls) =>
  Object.entries(interventions)
    .filter(([, action]) => action.fits(lease))
    .map(([verb, action]) => button(verb, action, controls, () => intervene(verb, action, lease, controls)));

function intervene(verb, { label, about, did, dangerous }, lease, { changed }) {
  ask({
    label, dangerous, name: lease.name, about,
    fields: [
      h("div", { class: "card" }, holder(lease), purpose(lease), h("div", { class: "quiet" }, "lease ", h("code", {}, lease.id))),
      dangerous && lease.witness !== "none" &&
        h("p", {}, "There is seldom a need: a dead run frees its lock by itself, and a live one can be cancelled."),
      authorFields(dangerous),
      dangerous && h("label", { class: "check" }, h("input", { type: "checkbox", name: "sure", required: true }), "I accept that two runs may overlap"),
    ],
    async act(answers) {
      const stood = await api.intervene(verb, lease, author(answers));
      changed(stood ? `${did} ${holderName(lease)}.` : `The lease of ${holderName(lease)} had already ended, so nothing was changed.`);
    },
  });
}

export const holdButton = (name, controls) => button("hold", { label: "Hold", needs: "write" }, controls, () => hold(name, controls));

function hold(name, { changed }) {
  // With one secret for all tries, a repeat after a lost answer finds its own hold.
  const secret = crypto.getRandomValues(new Uint32Array(6)).join("-");
  ask({
    label: "Hold", name, about: "No run gets this lock until the hold ends or is released.",
    fields: [field("For how long, such as 30m, 2h or 72h", { name: "for", value: "1h", required: true }), authorFields(true)],
    async act(answers) {
      const granted = await api.hold(name, { for: answers.for.replaceAll(" ", "").toLowerCase(), ...author(answers) }, secret);
      changed(`Placed a hold, lease ${granted.id}.`);
    },
  });
}

let lastWho = "";

const authorFields = (needsReason) => [
  field(needsReason ? "Reason" : "Reason (optional)", { name: "reason", maxlength: 1024, required: Boolean(needsReason) }),
  field("Your name (optional)", { name: "who", maxlength: 256, value: lastWho }),
];

function author({ who, reason }) {
  lastWho = who.trim();
  return { who: lastWho || "the page", reason: reason.trim() };
}
