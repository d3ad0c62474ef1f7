import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";
import { repository } from "./project.js";

/** Runs `tsc --strict` on files that import the built package, and returns what it reports. */
export function compile(files, { cwd = repository, resolution = "nodenext", flags = [], version = 7 } = {}) {
  const module = resolution === "bundler" ? "esnext" : resolution;
  const settings = `${version === 7 ? "--ignoreConfig " : ""}--noEmit --strict --target es2023 --module ${module} --moduleResolution ${resolution}`;
  // The older compiler is the one that attw brings along.
  const owner = version === 7 ? import.meta.url : createRequire(import.meta.url).resolve("@arethetypeswrong/core");
  const tsc = join(createRequire(owner).resolve("typescript/package.json"), "../bin/tsc");
  const { status, stdout, stderr } = spawnSync(process.execPath, [tsc, ...settings.split(" "), ...flags, ...files], {
    cwd,
    encoding: "utf8",
  });
  return status === 0 ? stdout : `${stdout}${stderr}` || `exit ${status}`;
}
