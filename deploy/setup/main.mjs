// Installs lockd, and puts its shims in front of the tools for the rest of the job.
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { install } from "./install.mjs";
import { addPath, exportVariable, input, run, step } from "./runner.mjs";

await step(async () => {
  const home = path.join(process.env.RUNNER_TEMP, "lockd");
  const lockd = await install(path.join(home, "bin"));
  console.log(run(lockd, ["--version"]).trim());

  const given = ["soft-timeout", "timeout"].filter(input);
  const limits = given.map((name) => `--${name}=${input(name)}`);
  const printed = run(lockd, ["shim", path.join(home, "shims"), ...limits]);
  for (const [, name, time] of printed.matchAll(/^export (LOCKD_\w*DEADLINE)='?([^'\n]+)/gm)) {
    exportVariable(name, time);
  }
  addPath(path.join(home, "bin"));
  addPath(path.join(home, "shims"));
  if (process.env.LOCKD_SETUP_JOB) {
    return; // the job uses this action twice
  }
  hookIntoBash(home);
  // The post step knows this job's runs by it.
  exportVariable("LOCKD_SETUP_JOB", randomUUID());
});

function hookIntoBash(home) {
  const hook = path.join(home, "before-step.bash");
  fs.copyFileSync(new URL("before-step.bash", import.meta.url), hook);
  exportVariable("LOCKD_SETUP_BASH_ENV", process.env.BASH_ENV ?? "");
  exportVariable("BASH_ENV", hook);
}
