// Finds the names for one page of the list. The daemon pays a read for each name that it lists, and can itself
// only match the start of a name, so anything more is done here, and for a long list only when asked.

import * as api from "./api.js";
import { pause, visible } from "./poll.js";

const pageSize = 50;
const scanSize = 250, scanPause = 100;
// A scan stops at this many matches, since each of them is then polled with a call of its own.
const maxMatches = 10;

// finder returns a function that loads `{locks, next, prefixOnly}`. onProgress is told how many names a scan has read.
export function finder({ search, thorough, after }, onProgress) {
  if (search && thorough) return scanner(search, after, onProgress);
  let prefixOnly = Boolean(search && after);
  return async (signal) => {
    if (search && !prefixOnly) {
      const all = await api.list({ limit: pageSize }, signal);
      if (!all.next) return { locks: all.locks.filter(matcher(search)), next: "" };
      prefixOnly = true;
    }
    return { ...(await api.list({ prefix: search, after, limit: pageSize }, signal)), prefixOnly };
  };
}

// uncleanFinder returns a function that loads `{locks, next}`: the matching names with an unclean ending, held or not.
export function uncleanFinder({ search, thorough, after }) {
  let found;
  return async (signal) => {
    if (search && after) return { locks: [] }; // they are on the first page
    if (search && thorough) {
      found ??= await scanUnclean(search, signal);
      return found;
    }
    const first = await api.unclean({ limit: pageSize }, signal);
    if (!search) return first;
    if (first.next) return api.unclean({ prefix: search, limit: pageSize }, signal);
    return { locks: first.locks.filter(matcher(search)) };
  };
}

async function scanUnclean(search, signal) {
  const locks = [];
  let after = "";
  do {
    const page = await api.unclean({ after, limit: scanSize }, signal);
    locks.push(...page.locks.filter(matcher(search)));
    after = page.next;
  } while (after && locks.length < pageSize);
  return { locks };
}

// scanner reads through the list once, and from then on asks only about what it found.
function scanner(search, after, onProgress) {
  const names = [];
  let next = after, read = 0, done = false;
  return async (signal) => {
    while (!done && (await visible(signal))) {
      const page = await api.list({ after: next, limit: scanSize }, signal);
      names.push(...page.locks.filter(matcher(search)).map((lock) => lock.name));
      next = names.length > maxMatches ? names[maxMatches - 1] : page.next;
      const excess = names.splice(maxMatches);
      done = excess.length > 0 || !next;
      read += page.locks.length;
      onProgress(read);
      if (!done) await pause(scanPause, signal);
    }
    return { locks: await Promise.all(names.map((name) => api.status(name, signal))), next };
  };
}

function matcher(search) {
  const fold = (text) => text.normalize().toLowerCase();
  const words = fold(search).split(/\s+/);
  return ({ name, holders, waiters, previous }) => {
    const about = [...holders, ...waiters, previous ?? {}]
      .flatMap((l) => [l.id, l.who, l.identity, l.operation, l.reason, l.url]);
    const text = fold([name, ...about].join("\n"));
    return words.every((word) => text.includes(word));
  };
}
