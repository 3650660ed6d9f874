// Polls the daemon, at a pace that the daemon can bear.

import { second } from "./words.js";

const shortestPause = 2 * second, longestPause = 10 * second;
// A slow daemon is asked less often: the pause is this many times as long as the last round took.
const pauseFactor = 5;

// poll runs one round at a time until signal aborts, and none while the tab is hidden.
export async function poll(round, signal) {
  while (await visible(signal)) {
    const start = performance.now();
    await round();
    const took = performance.now() - start;
    await pause(Math.min(Math.max(took * pauseFactor, shortestPause), longestPause), signal);
  }
}

// visible waits until the tab is shown, and reports whether the work is still wanted.
export async function visible(signal) {
  while (document.hidden && !signal.aborted) await pause(longestPause, signal);
  return !signal.aborted;
}

// pause ends early when the tab is hidden or shown, so that whoever comes back to it sees the present.
export async function pause(ms, signal) {
  const over = new AbortController();
  await new Promise((resolve) => {
    if (signal.aborted) resolve();
    setTimeout(resolve, ms);
    signal.addEventListener("abort", resolve, { signal: over.signal });
    document.addEventListener("visibilitychange", resolve, { signal: over.signal });
  });
  over.abort();
}
