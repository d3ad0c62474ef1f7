// Gathers the npm package and the dependencies that it needs on one platform, at the versions of the lockfile.
// "npm ci" cannot do this, since it leaves out what does not suit the Node that runs it, and runs install scripts.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileAt, inScratchFolder, under, unpack } from "./files.mjs";

const { packages: locked } = JSON.parse(readFileSync(new URL("../../package-lock.json", import.meta.url), "utf8"));

export const ownPlatform = `${process.platform}-${process.arch}`;

/** Packages that only build a native module. */
const forBuilding = ["prebuild-install", "node-addon-api"];

/** Matches the sources of native modules, their binaries for musl, and what Python left behind in dist/. */
const unused = /\/(better-sqlite3[^/]*\/(deps|src)|koffi\/(doc|vendor|lib)|koffi-linux-\w+\/musl_\w+|__pycache__)\//;

const suits = ({ os, cpu, libc }, platform) =>
  [os, cpu, libc].every((list, at) => list?.includes([...platform.split("-"), "glibc"][at]) ?? true);

/** Returns the folder in which the package at `from` finds the one with this name. */
function locate(name, from) {
  const folder = join(from, "node_modules", name);
  if (locked[folder]) return folder;
  if (!from) throw new Error(`package-lock.json lacks ${name}`);
  return locate(name, from.replace(/\/?node_modules\/(@[^/]+\/)?[^/]+$/, ""));
}

function neededFolders(platform, leftOut) {
  const folders = new Set([""]);
  for (const from of folders) {
    const names = Object.keys({ ...locked[from].dependencies, ...locked[from].optionalDependencies });
    for (const name of names.filter((each) => !leftOut.includes(each))) {
      const folder = locate(name, from);
      if (suits(locked[folder], platform)) folders.add(folder);
    }
  }
  return [...folders].slice(1);
}

/** Has npm write the packages' tarballs into `folder`, and returns their paths. */
function pack(folder, specs) {
  const args = ["pack", "--ignore-scripts", "--prefer-offline", "--loglevel=error", "--pack-destination", folder];
  const printed = execFileSync("npm", [...args, ...specs], { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });
  return printed.match(/^\S+\.tgz$/gm).map((name) => join(folder, name));
}

function dependencyFiles(folders, scratch) {
  const specOf = (folder) => `${locked[folder].name ?? folder.split("node_modules/").at(-1)}@${locked[folder].version}`;
  const tarballs = pack(scratch, folders.map(specOf));
  return folders.flatMap((folder, at) => {
    const integrity = `sha512-${createHash("sha512").update(readFileSync(tarballs[at])).digest("base64")}`;
    if (integrity !== locked[folder].integrity)
      throw new Error(`${specOf(folder)} is not what package-lock.json lists`);
    return under(folder, unpack(tarballs[at]));
  });
}

/** Returns the older SQLite driver's binary, which only this clone has, and which suits only this clone's Node. */
function compiledDriver(platform, nodeVersion) {
  const path = "node_modules/better-sqlite3/build/Release/better_sqlite3.node";
  if (platform !== ownPlatform || nodeVersion.split(".")[0] !== process.versions.node.split(".")[0])
    throw new Error(`SQLite's driver has no binary for Node ${nodeVersion} on ${platform}; use Node 22.14 or later`);
  if (!existsSync(path)) throw new Error(`${path} is missing; run "npm ci", and let it run install scripts`);
  execFileSync(process.execPath, ["--eval", 'new (require("better-sqlite3"))(":memory:")']);
  return [path, fileAt(path)];
}

/** Returns the files of a node_modules folder that holds freshet. */
export function packageFiles(platform, nodeVersion) {
  // src/platform/sqlite-driver.ts makes the same choice, and Node-API 10 came with this version.
  const isPrebuilt = nodeVersion.localeCompare("22.14.0", "en", { numeric: true }) >= 0;
  const folders = neededFolders(platform, [...forBuilding, isPrebuilt ? "better-sqlite3" : "better-sqlite3-13"]);
  const isUsed = ([path]) =>
    !unused.test(path) && (!path.includes("/prebuilds/") || path.endsWith(`/${platform}.node`));
  return inScratchFolder((scratch) => [
    ...under("node_modules/freshet", unpack(pack(scratch, ["."])[0])).filter(isUsed),
    ...dependencyFiles(folders, scratch).filter(isUsed),
    ...(isPrebuilt ? [] : [compiledDriver(platform, nodeVersion)]),
  ]);
}
