// Gets the lockd that the inputs ask for. deploy/dist makes the archives.
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { input, run, which } from "./runner.mjs";

const releaseTag = /^v\d+\.\d+\.\d+[\w.+-]*$/;
const architectures = { x64: "amd64", arm64: "arm64" };

// install puts lockd into the folder bin, and returns its path.
export async function install(bin) {
  const architecture = architectures[process.arch];
  if (!architecture || !["linux", "darwin"].includes(process.platform)) {
    throw new Error(`lockd runs on Linux and macOS, on x64 and arm64; this is ${process.platform} on ${process.arch}`);
  }
  fs.mkdirSync(bin, { recursive: true });
  const stage = fs.mkdtempSync(`${bin}-`);
  try {
    await obtain(stage, `${process.platform}_${architecture}`);
    fs.renameSync(path.join(stage, "lockd"), path.join(bin, "lockd"));
  } finally {
    fs.rmSync(stage, { recursive: true });
  }
  return path.join(bin, "lockd");
}

async function obtain(stage, platform) {
  const version = input("version").replace(/^\d/, "v$&");
  const url = input("url");
  const sha256 = input("sha256").toLowerCase();
  checkInputs(version, url, sha256);
  if (version === "installed") {
    return copyInstalled(stage);
  }
  if (url) {
    return unpack(stage, await download(stage, url), sha256);
  }
  const ownVersion = process.env.GITHUB_ACTION_REF || "devel";
  try {
    return await unpackRelease(stage, version || ownVersion, platform, sha256);
  } catch (error) {
    // A build stands in for this action's own version alone, and never for an archive that fails its check.
    if (!(error instanceof NotFound) || version || sha256) {
      throw error;
    }
    return build(stage, ownVersion);
  }
}

function checkInputs(version, url, sha256) {
  if (version && version !== "installed" && !releaseTag.test(version)) {
    throw new Error(`the input version must be an exact release, such as v1.2.3, or "installed"; it is "${version}"`);
  }
  if (sha256 && !/^[0-9a-f]{64}$/.test(sha256)) {
    throw new Error("the input sha256 must be 64 hexadecimal digits");
  }
  if (url && version) {
    throw new Error("give the input url or the input version, not both");
  }
  if (url && !/^https?:\/\//.test(url)) {
    throw new Error("the input url must start with https:// or http://");
  }
  if (url && !sha256) {
    throw new Error("the input url needs the input sha256, to check what is downloaded");
  }
  if (sha256 && version === "installed") {
    throw new Error('the input sha256 is for an archive, and the version "installed" downloads none');
  }
}

function copyInstalled(stage) {
  const found = which("lockd");
  if (!found) {
    throw new Error('the input version is "installed", but lockd is not on PATH');
  }
  fs.copyFileSync(found, path.join(stage, "lockd"), fs.constants.COPYFILE_FICLONE);
}

class NotFound extends Error {}

async function unpackRelease(stage, version, platform, sha256) {
  if (!releaseTag.test(version)) {
    throw new NotFound(`${version} is not a release, so there is no archive to check; give the input version or url`);
  }
  const repository = process.env.GITHUB_ACTION_REPOSITORY || "lockd/lockd";
  const release = `${process.env.GITHUB_SERVER_URL}/${repository}/releases/download/${version}`;
  const name = `lockd_${version}_${platform}.tar.gz`;
  const expected = sha256 || listedSum(await download(stage, `${release}/SHA256SUMS`), name);
  unpack(stage, await download(stage, `${release}/${name}`), expected);
}

function listedSum(sums, name) {
  const lines = sums.toString().split("\n");
  const entries = lines.map((line) => line.trim().split(/\s+\*?/));
  const entry = entries.find(([, file]) => file === name);
  if (!entry) {
    throw new Error(`the release's SHA256SUMS does not list ${name}`);
  }
  return entry[0];
}

function unpack(stage, archive, expected) {
  const actual = createHash("sha256").update(archive).digest("hex");
  if (actual !== expected) {
    throw new Error(`the archive's SHA-256 is ${actual}, and should be ${expected}`);
  }
  const file = path.join(stage, "lockd.tar.gz");
  fs.writeFileSync(file, archive);
  run("tar", ["-xzf", file, "-C", stage, "lockd"]);
}

// download prefers curl, which follows the runner's proxy settings as Node does not. A container may have no curl.
async function download(stage, url) {
  const { status, body } = which("curl") ? getWithCurl(stage, url) : await getWithNode(url);
  if (status === 200) {
    return body;
  }
  const { origin, pathname } = new URL(url); // the rest may be a credential
  const message = `${origin}${pathname} answered with status ${status}`;
  throw status === 404 ? new NotFound(message) : new Error(message);
}

const downloadSeconds = 300;

function getWithCurl(stage, url) {
  const file = path.join(stage, "download");
  fs.writeFileSync(file, "");
  const limits = ["--retry", "3", "--max-time", `${downloadSeconds}`];
  const status = run("curl", ["-sSLg", ...limits, "--output", file, "--write-out", "%{http_code}", url]);
  return { status: Number(status), body: fs.readFileSync(file) };
}

async function getWithNode(url) {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(downloadSeconds * 1000) });
    return { status: response.status, body: Buffer.from(await response.arrayBuffer()) };
  } catch (error) {
    throw new Error(`downloading from ${new URL(url).origin}: ${error.cause?.message ?? error.name}`);
  }
}

// build compiles the checkout that this action is part of, as the Makefile does. Go checks each module against go.sum.
function build(stage, version) {
  if (!which("go")) {
    throw new Error(`there is no release ${version}, and no Go to build it with; give the input version or url`);
  }
  console.log(`Building lockd ${version} with Go, since it is not a release.`);
  // The job's own settings are for the job's own code.
  const settings = { CGO_ENABLED: "0", GOOS: "", GOARCH: "", GOFLAGS: "", GOWORK: "off", GOTOOLCHAIN: "auto" };
  const stamp = `-s -w -X main.builtVersion=${version.replace(/[^\w.+/-]/g, "-")}`;
  const flags = ["-trimpath", "-buildvcs=false", "-tags=grpcnotrace", "-ldflags", stamp];
  run("go", ["build", ...flags, "-o", path.join(stage, "lockd"), "./cmd/lockd"], {
    cwd: fileURLToPath(new URL("../..", import.meta.url)),
    env: { ...process.env, ...settings },
  });
}
