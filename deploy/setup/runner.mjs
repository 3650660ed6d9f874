// What the action needs of GitHub's runner. GitHub's own library for this would have to be committed as a bundle.
import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";

export function input(name) {
  return (process.env[`INPUT_${name.toUpperCase()}`] ?? "").trim();
}

export function addPath(folder) {
  fs.appendFileSync(process.env.GITHUB_PATH, `${folder}\n`);
}

export function exportVariable(name, value) {
  const delimiter = randomUUID();
  fs.appendFileSync(process.env.GITHUB_ENV, `${name}<<${delimiter}\n${value}\n${delimiter}\n`);
}

// annotate keeps the message on one line, so that no part of it is read as another command.
export function annotate(level, message) {
  console.log(`::${level} title=lockd::${message.replace(/[%\r\n]/g, encodeURIComponent)}`);
}

// step runs one of the action's steps, and fails it with an annotation if that throws.
export async function step(work) {
  try {
    await work();
  } catch (error) {
    annotate("error", error.message);
    process.exitCode = 1;
  }
}

// run returns a program's output, and throws what it said if it fails.
export function run(program, args, options = {}) {
  const result = spawnSync(program, args, { encoding: "utf8", ...options });
  if (result.status !== 0) {
    const cause = result.error?.message || result.stderr.trim() || result.signal || `exit code ${result.status}`;
    throw new Error(`${path.basename(program)} failed: ${cause}`);
  }
  return result.stdout;
}

// which returns the first program of that name on PATH, if there is one.
export function which(name) {
  const candidates = process.env.PATH.split(path.delimiter).map((folder) => path.resolve(folder, name));
  return candidates.find(isProgram);
}

function isProgram(file) {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}
