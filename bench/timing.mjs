import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { peakWhile } from "./memory.mjs";

/** The same short PATH for all, since each folder before that of `true` costs every launch a failed call. */
export const environmentIn = (folder) => ({ PATH: "/usr/bin:/bin", HOME: folder, LANG: "C.UTF-8", DO_NOT_TRACK: "1" });

/**
 * Times a whole command. With `gauge`, a function of its pid, it also returns the gauge's peak, which spoils the time.
 */
export async function timeCommand([program, ...args], { cwd, env, gauge }) {
  const files = ["stdout", "stderr"].map((name) => join(cwd, name));
  const outputs = files.map((file) => openSync(file, "w"));
  const began = performance.now();
  const child = spawn(program, args, { cwd, env: { ...environmentIn(cwd), ...env }, stdio: ["ignore", ...outputs] });
  const [[status], peak] = await Promise.all([once(child, "exit"), gauge && peakWhile(child, gauge)]);
  const ms = performance.now() - began;
  for (const output of outputs) closeSync(output);
  const [stdout, stderr] = files.map((file) => readFileSync(file, "utf8"));
  if (status !== 0) throw new Error(`${[program, ...args].join(" ")} failed:\n${(stdout + stderr).slice(-4000)}`);
  return { ms, peak, stdout };
}

const busyMs = () => cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys, 0);

/**
 * Waits until less than half a core is in use, or for twenty seconds. A server may work on after a command has ended.
 */
export async function untilQuiet() {
  const spanMs = 200;
  for (let waitedMs = 0; waitedMs < 20_000; waitedMs += spanMs) {
    const before = busyMs();
    await sleep(spanMs);
    if (busyMs() - before < spanMs / 2) return;
  }
}

export async function inNewFolder(parent, use) {
  const folder = mkdtempSync(join(parent, "run-"));
  try {
    return await use(folder);
  } finally {
    rmSync(folder, { recursive: true, maxRetries: 5 });
  }
}
