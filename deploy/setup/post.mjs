// Keeps the job open until its runs have stopped, since the runner kills whatever is left after the last post step.
// In a container job the runner's signals reach nothing, so this is also where those runs are asked to stop.
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { annotate, step, which } from "./runner.mjs";

const tools = ["terraform", "tofu", "pulumi"];
const lookMillis = 250;

await step(async () => {
  const job = process.env.LOCKD_SETUP_JOB;
  if (!job) {
    return; // the main step failed
  }
  warnOfHiddenShims();
  if (process.platform === "linux") {
    await stopRuns(job);
  }
});

function warnOfHiddenShims() {
  const hasShim = (program) => fs.existsSync(path.join(path.dirname(program), ".lockd-shims"));
  for (const program of tools.map(which)) {
    if (program && !hasShim(program)) {
      const fault = `${program} was installed after lockd, so any step that ran it without bash went round lockd`;
      annotate("warning", `${fault}; install it in a step before this action`);
    }
  }
}

// stopRuns needs no limit of its own: a run that has been asked to stop is killed when its grace ends.
async function stopRuns(job) {
  const asked = new Set();
  for (;;) {
    const processes = processesOf(job);
    const keepers = [...processes.values()].filter(isKeeper);
    if (keepers.length === 0) {
      return;
    }
    // A run within another is stopped by that one.
    const outermost = keepers.filter((keeper) => !ancestorsOf(keeper, processes).some(isKeeper));
    for (const keeper of outermost.filter(({ pid }) => !asked.has(pid))) {
      asked.add(keeper.pid);
      console.log(`Waiting for a run to stop gently and free its lock (pid ${keeper.pid}).`);
      askToStop(keeper, processes.get(keeper.parent));
    }
    await sleep(lookMillis);
  }
}

// isKeeper finds the process of a run that holds its lock, and is the last to end.
function isKeeper({ title }) {
  return title === "lease-keeper";
}

// askToStop signals the lockd that started the keeper. If that has died, the keeper is stopping already.
function askToStop(keeper, parent) {
  if (parent?.program !== keeper.program) {
    return;
  }
  try {
    process.kill(parent.pid, "SIGTERM");
  } catch {
    // It has just ended.
  }
}

function ancestorsOf(child, processes) {
  const parent = processes.get(child.parent);
  return parent ? [parent, ...ancestorsOf(parent, processes)] : [];
}

// processesOf returns, by pid, the live processes that the job's steps have started.
function processesOf(job) {
  const pids = fs.readdirSync("/proc").map(Number).filter(Number.isInteger);
  const found = pids.map((pid) => inspect(pid, job)).filter(Boolean);
  return new Map(found.map((entry) => [entry.pid, entry]));
}

function inspect(pid, job) {
  const read = (file) => fs.readFileSync(`/proc/${pid}/${file}`, "utf8");
  try {
    if (!read("environ").split("\0").includes(`LOCKD_SETUP_JOB=${job}`)) {
      return undefined;
    }
    return {
      pid,
      parent: Number(read("status").match(/^PPid:\s*(\d+)/m)[1]),
      title: read("cmdline").split("\0")[0],
      program: fs.readlinkSync(`/proc/${pid}/exe`),
    };
  } catch {
    return undefined; // it has ended, or is another user's
  }
}
