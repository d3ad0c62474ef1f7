// A process's launcher and its tasks. They take a while, end in every way, are slow to stop, and die with the process.
// They do not freeze with it.

import { outputOfBatch } from "./batches.js";

function randomResult(rng, attempt) {
  const { node, number, params } = attempt;
  const kind = rng.pick([..."SSSSSSSSSSSSSSSSSS", ..."TTTT", ..."PP", "N", "K"]);
  if (kind === "T") return { kind: "failed", cause: "transient", error: "transient trouble" };
  if (kind === "P") return { kind: "failed", cause: "permanent", error: "permanent trouble" };
  if (kind === "N") return { kind: "not_yet", againMs: 500, reason: "something" };
  if (kind === "K") return { kind: "succeeded", skips: "nothing to do", output: "null" };
  const [, , word, shape] = params.argv;
  if (word === "same")
    return { kind: "succeeded", output: JSON.stringify(outputOfBatch(attempt, () => ({ items: [0] }))) };
  const items = Array.from({ length: rng.between(0, 3) }, (_, i) => i);
  const made = () => outputOfBatch(attempt, () => ({ by: `${node} ${number} ${rng.between(0, 1e9)}`, items }));
  const output =
    word === "produces" ? Object.fromEntries(Object.keys(JSON.parse(shape)).map((asset) => [asset, made()])) : made();
  return { kind: "succeeded", output: JSON.stringify(output) };
}

export function launcherOf(process) {
  const { rng, checker, clock } = process.sim;
  const running = new Set();
  const killAll = () => {
    for (const end of running) end({ kind: "lost" });
  };
  process.onDeath(killAll);
  let cancelDeadline = () => {};
  return {
    setDeadline(ms) {
      cancelDeadline();
      if (ms !== undefined) cancelDeadline = clock.after(ms, killAll);
    },
    execute: (attempt) =>
      new Promise((resolve) => {
        // The promises that were due when a process died still run, but a dead process starts nothing.
        if (process.isDead) return;
        const ended = checker.started(attempt, process);
        const end = (result) => {
          if (!running.delete(end)) return;
          ended(result.output && JSON.parse(result.output));
          process.clock.after(0, () => resolve(result));
        };
        running.add(end);
        void checker.attempts.server?.serve(attempt, process, () => running.has(end));
        // One that logs much waits for a frozen worker to read that.
        const logsMuch = rng.chance(0.5);
        const endAfter = (ms, result) =>
          clock.after(rng.between(0, ms), () =>
            logsMuch && process.frozenForMs > 0 ? clock.after(process.frozenForMs, () => end(result)) : end(result),
          );
        const cancelEnd = endAfter(rng.pick([10, 10, 10, 500, 500, 4000, 4000, 25_000]), randomResult(rng, attempt));
        attempt.signal.addEventListener("abort", () => {
          cancelEnd();
          endAfter(300, { kind: "succeeded", output: '"half done"' });
        });
      }),
  };
}
