// The kept versions of a name's state, newest first. The page never reads a state itself.

import * as api from "./api.js";
import { h } from "./dom.js";
import { badge, holder, timeAgo } from "./lease.js";
import { shellWord, size } from "./words.js";

const firstVersions = 5;

// versionList calls changed when it wants to be loaded again.
export function versionList(name, changed) {
  let wantsAll = false, all;
  const showAll = () => {
    wantsAll = true;
    changed();
  };
  return {
    // A write need not change the name's revision, so the newest are asked for every time.
    async load(signal) {
      try {
        const newest = await api.versions(name, firstVersions + 1, signal);
        if (!wantsAll) return newest;
        const outdated = JSON.stringify(all?.versions[0]) !== JSON.stringify(newest.versions[0]);
        if (outdated) all = await api.versions(name, 0, signal);
        return all;
      } catch (problem) {
        if (problem.status !== 500) throw problem;
        return { versions: [], problem }; // damage to a version must not hide the lock
      }
    },
    draw({ current, versions, problem }, moment) {
      const shown = wantsAll ? versions : versions.slice(0, firstVersions);
      return (problem || versions.length > 0) && h("section", { key: "versions", id: "versions" },
        h("h2", {}, "State"),
        problem
          ? h("p", { class: "banner bad" }, problem.message)
          : h("ol", { class: "card timeline" }, shown.map((v) => entry(v, current, moment))),
        shown.length < versions.length && h("button", { id: "all-versions", onclick: showAll }, "Show all versions"));
    },
  };
}

function entry(v, current, { now }) {
  const notes = [
    v.refused,
    v.module && `module ${v.module}`,
    v.restored_from && `a copy of version ${v.restored_from}`,
    v.lease_id && `lease ${v.lease_id}`,
  ];
  const label = (v.version === current && "current") || (v.refused && "refused") || (v.deleted && "deleted");
  return h("li", { key: v.version, class: { current: "good", refused: "bad", deleted: "warn" }[label] },
    h("div", {},
      h("div", { class: "state" }, `version ${v.version}`),
      timeAgo(v.written_at, now)),
    h("div", {},
      v.who || v.identity || v.lease_id
        ? holder({ who: v.who, identity: v.identity, id: v.lease_id })
        : "written with no lease",
      label && [" ", badge(label)],
      h("div", { class: "quiet" }, notes.filter(Boolean).join(" · "))),
    h("div", {}, !v.deleted && size(v.size), v.key && h("div", { class: "quiet" }, `encrypted with key ${v.key}`)));
}

export const refusedWrite = ({ name, refused_version }) =>
  h("div", { key: "refused", id: "refused", class: "banner warn" },
    h("strong", {}, "A write of state was refused. "),
    `It is kept as version ${refused_version}. To see which resources only it lists: `,
    h("code", { class: "name" }, `lockd state diff ${shellWord(name)} ${refused_version}`));
