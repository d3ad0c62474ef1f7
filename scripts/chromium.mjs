// The page's tests, benchmark and screenshots use a real Chromium: the one on PATH, or CHROMIUM.
import { spawnSync } from "node:child_process";
import { chromium } from "playwright-core";
import { findProgram } from "./programs.mjs";

const isRoot = process.getuid?.() === 0;

export const findChromium = () =>
  process.env.CHROMIUM ??
  ["chromium", "chromium-browser", "google-chrome"].map((name) => findProgram(name)).find(Boolean);

/** It changes the system only under CI, where that is the machine's purpose. */
export function installChromium() {
  if (!findChromium() && process.env.CI && isRoot && findProgram("apt-get")) {
    console.error("Installing Chromium with apt-get.");
    const options = {
      stdio: ["ignore", "ignore", "inherit"],
      env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" },
    };
    spawnSync("apt-get", ["update", "-qq"], options);
    spawnSync("apt-get", ["install", "-qq", "--yes", "--no-install-recommends", "chromium"], options);
  }
  if (!findChromium()) console.error("The page's tests need chromium on PATH, or its file in CHROMIUM.");
}

export function launchChromium() {
  const executablePath = findChromium();
  if (!executablePath) throw new Error("This needs chromium on PATH, or its file in CHROMIUM.");
  const args =
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
  // Its sandbox does not start as root.
  return chromium.launch({ executablePath, chromiumSandbox: !isRoot, args: args.split(" ") });
}
