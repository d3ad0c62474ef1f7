// Gets the Node that goes into the archive and the wheel, as `{ version, program, licence }`.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileAt, unpack } from "./files.mjs";

export const defaultVersion = "24.23.0";

/** The variable is node-gyp's, so a machine that needs a mirror may have it already. */
const releases = (process.env.NODEJS_ORG_MIRROR || "https://nodejs.org/dist").replace(/\/$/, "");

export class UnreachableError extends Error {}

async function download(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(600_000) }).catch((error) => {
    throw new UnreachableError(`${url} cannot be reached (${error.cause?.message ?? error.message})`);
  });
  // A proxy that bars the host answers in its place. Only "not found" says that the version is wrong.
  if (!response.ok)
    throw new (response.status === 404 ? Error : UnreachableError)(`${url} answered ${response.status}`);
  return Buffer.from(await response.arrayBuffer());
}

const hashOf = (bytes) => createHash("sha256").update(bytes).digest("hex");

/** Returns the Node project's own build, if it has the checksum that its release lists. */
export async function officialNode(version, platform) {
  const name = `node-v${version}-${platform}`;
  const [file, release] = [`${name}.tar.gz`, `${releases}/v${version}`];
  const sums = (await download(`${release}/SHASUMS256.txt`)).toString().split("\n");
  const [expected] = sums.map((line) => line.trim().split(/\s+/)).find(([, each]) => each === file) ?? [];
  if (!expected) throw new Error(`${release} has no ${file}`);
  const cached = join(".cache/node", file);
  if (!existsSync(cached) || hashOf(readFileSync(cached)) !== expected) {
    const tarball = await download(`${release}/${file}`);
    if (hashOf(tarball) !== expected) throw new Error(`${file} has the checksum ${hashOf(tarball)}, not ${expected}`);
    mkdirSync(".cache/node", { recursive: true });
    writeFileSync(cached, tarball);
  }
  const files = unpack(cached, `${name}/bin/node`, `${name}/LICENSE`);
  return { version, program: files.get("bin/node"), licence: files.get("LICENSE") };
}

/** Returns the Node that runs this script. */
export function runningNode() {
  const prefix = join(process.execPath, "../..");
  const places = ["LICENSE", "share/doc/node/LICENSE", "share/doc/nodejs/LICENSE"].map((path) => join(prefix, path));
  const licence = places.find((path) => existsSync(path) && readFileSync(path, "utf8").startsWith("Node.js"));
  if (!licence) throw new Error(`${prefix} lacks Node's LICENSE; run this with an official build of Node`);
  return { version: process.versions.node, program: fileAt(process.execPath), licence: fileAt(licence) };
}
