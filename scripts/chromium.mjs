// The web UI's tests, benchmark and screenshots use a real Chromium: the one on PATH, or CHROMIUM.
import { chromium } from "playwright-core";
import { installWithApt } from "./apt.mjs";
import { findProgram } from "./programs.mjs";

const isRoot = process.getuid?.() === 0;

export const findChromium = () =>
  process.env.CHROMIUM ??
  ["chromium", "chromium-browser", "google-chrome"].map((name) => findProgram(name)).find(Boolean);

export function installChromium() {
  if (!findChromium()) installWithApt("chromium");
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
