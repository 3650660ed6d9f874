// The view of the freezes in force.

import { freezeButton, thawButton, unknownRole } from "./actions.js";
import * as api from "./api.js";
import { h } from "./dom.js";
import { holder } from "./lease.js";
import { localTime, until } from "./words.js";

export function freezesView(_, changed) {
  return {
    title: "Freezes",
    load: api.freezes,
    draw(freezes, moment) {
      const controls = { role: unknownRole, live: moment.live, changed };
      return [
        h("div", { key: "heading", class: "heading spread" },
          h("h1", { tabindex: -1 }, "Freezes"), freezeButton(controls)),
        h("p", { class: "quiet" },
          "No new apply is granted on a name that matches. Runs under way finish, and plans go on."),
        freezes?.map((freeze) =>
          h("article", { key: `freeze ${freeze.pattern}`, class: "card freeze" },
            h("div", { class: "spread" }, h("div", {}, frozen(freeze, moment)), thawButton(freeze, controls)))),
        freezes?.length === 0 && moment.live && h("p", { key: "none", class: "card empty" }, "Nothing is frozen."),
      ];
    },
  };
}

export const frozen = (freeze, { now }) => [
  h("strong", {}, h("bdi", { class: "name" }, freeze.pattern), " is frozen"),
  ` for another ${until(freeze.until, now)}, until ${localTime(freeze.until)}, by `,
  holder({ who: freeze.who || freeze.identity || "someone", identity: freeze.identity }),
  ": ", h("bdi", {}, freeze.reason),
];
