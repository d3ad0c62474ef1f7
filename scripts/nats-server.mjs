// Finds a nats-server with per-key expiry for the tests and the benchmark: the one on PATH, or else one in .cache/,
// built with Go where that is present, and otherwise the official release. Run by itself, it prints the path.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findProgram } from "./programs.mjs";

const version = "v2.15.3";
const cache = fileURLToPath(new URL("../.cache/nats", import.meta.url));
const releases = `https://github.com/nats-io/nats-server/releases/download/${version}`;
const releaseName = `nats-server-${version}-${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;

function isRecent(path) {
  const [, major, minor] =
    /v(\d+)\.(\d+)/.exec(spawnSync(path, ["--version"], { encoding: "utf8" }).stdout ?? "") ?? [];
  return Number(major) * 1000 + Number(minor) >= 2011;
}

export const findNatsServer = () =>
  [findProgram("nats-server"), join(cache, "nats-server")].find((path) => path && isRecent(path));

function buildWithGo(folder) {
  const go = findProgram("go");
  if (!go) return false;
  const env = { ...process.env, GOBIN: folder };
  return (
    spawnSync(go, ["install", `github.com/nats-io/nats-server/v2@${version}`], { env, stdio: ["ignore", 2, 2] })
      .status === 0
  );
}

async function download(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(120_000) });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return Buffer.from(await response.arrayBuffer());
}

/** Unpacks nats-server into `folder`, if the archive has the checksum that its release lists. */
async function fetchRelease(folder) {
  const sums = (await download(`${releases}/SHA256SUMS`))
    .toString()
    .split("\n")
    .map((line) => line.trim().split(/\s+/));
  const [expected, file] = sums.find(([, each]) => each === `${releaseName}.tar.gz`) ?? [];
  if (!file) throw new Error(`the release has no ${releaseName}.tar.gz`);
  const archive = await download(`${releases}/${file}`);
  const actual = createHash("sha256").update(archive).digest("hex");
  if (actual !== expected) throw new Error(`${file} has the checksum ${actual}, not ${expected}`);
  writeFileSync(join(folder, file), archive);
  const tar = spawnSync("tar", ["-xzf", file, "--strip-components=1", `${releaseName}/nats-server`], {
    cwd: folder,
    encoding: "utf8",
  });
  if (tar.status !== 0) throw new Error(`${file} cannot be unpacked: ${tar.error?.message ?? tar.stderr}`);
}

export async function installNatsServer() {
  if (findNatsServer()) return;
  console.error(`Installing nats-server ${version} into .cache/.`);
  mkdirSync(cache, { recursive: true });
  // Moved into place when whole, so that an interrupted install leaves nothing that looks finished.
  const folder = mkdtempSync(join(cache, "new-"));
  try {
    if (!buildWithGo(folder)) await fetchRelease(folder);
    renameSync(join(folder, "nats-server"), join(cache, "nats-server"));
  } catch (error) {
    console.error(`That failed: ${error.message}. Put nats-server 2.11 or later on PATH, or install Go.`);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await installNatsServer();
  const path = findNatsServer();
  if (path) console.log(path);
  else process.exitCode = 1;
}
