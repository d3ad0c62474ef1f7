import { spawnSync } from "node:child_process";
import { findProgram } from "./programs.mjs";

/** It changes the system only under CI, where that is the machine's purpose. */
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
