import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** Returns a program's path, searching PATH and then the further folders. */
export const findProgram = (program, ...folders) =>
  [...(process.env.PATH ?? "").split(delimiter), ...folders].map((folder) => join(folder, program)).find(existsSync);

/** Installs a package from conda-forge. Does nothing on a machine without an installer. */
export function installWithConda(spec, prefix) {
  const installer = findProgram("micromamba") ?? findProgram("mamba") ?? findProgram("conda");
  if (!installer) return;
  console.error(`Installing ${spec} into .cache/.`);
  const flags = "--yes --quiet --override-channels --channel conda-forge".split(" ");
  spawnSync(installer, ["create", ...flags, "--prefix", prefix, spec], { stdio: ["ignore", "ignore", "inherit"] });
}
