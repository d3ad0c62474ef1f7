import { spawnSync } from "node:child_process";
import { findProgram } from "./programs.mjs";

/** Installs a Debian package, but only under CI, where the system may be changed. */
export function installWithApt(name) {
  if (!process.env.CI || process.getuid?.() !== 0 || !findProgram("apt-get")) return;
  console.error(`Installing ${name} with apt-get.`);
  const options = {
    stdio: ["ignore", "ignore", "inherit"],
    env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" },
  };
  spawnSync("apt-get", ["update", "-qq"], options);
  spawnSync("apt-get", ["install", "-qq", "--yes", "--no-install-recommends", name], options);
}
