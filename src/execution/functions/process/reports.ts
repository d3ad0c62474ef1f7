// Sends a runner's reports and logs to its worker.
import { AsyncLocalStorage } from "node:async_hooks";
import { writeSync } from "node:fs";
import { dataFrame, messageFrame } from "../../launcher/protocol.js";
import { type RunnerReport, reportsDescriptor } from "../protocol.js";

export const taskContext = new AsyncLocalStorage<number>();

/** Returns the number of the task on whose behalf code is running, or 0. */
export const currentTask = (): number => taskContext.getStore() ?? 0;

/** Bounds the size of one frame's JSON. */
const batchCharacters = 1_000_000;

/** The real `process.kill`, saved before the user's code can replace it. */
const kill = process.kill.bind(process);

function write(frame: Buffer): void {
  try {
    for (let at = 0; at < frame.length; ) at += writeSync(reportsDescriptor, frame, at);
  } catch {
    // The worker is gone, and its tasks must not outlive it.
    kill(-process.pid, "SIGKILL");
  }
}

/** Rate limits for scanning the environment, since a scan costs as much as a small task. */
const [checksMax, refillMs] = [200, 5];
const knownVariables = new Map(Object.entries(process.env));
let [checksLeft, checkedAtMs] = [checksMax, 0];

/** Reports the variables that the user's code has set, as dotenv does, so that the worker can mask them. */
function reportVariables(isNeeded: boolean): void {
  const nowMs = performance.now();
  checksLeft = Math.min(checksMax, checksLeft + (nowMs - checkedAtMs) / refillMs);
  checkedAtMs = nowMs;
  if (checksLeft < 1 && !isNeeded) return;
  checksLeft = Math.max(0, checksLeft - 1);
  const pairs: [string, string][] = [];
  for (const [name, value = ""] of Object.entries(process.env)) {
    if (knownVariables.get(name) !== value) pairs.push([name, value]);
    knownVariables.set(name, value);
  }
  if (pairs.length > 0) write(messageFrame<RunnerReport[]>(0, [{ type: "variables", pairs }]));
}

const ackFrame = messageFrame<RunnerReport[]>(0, [{ type: "ack" }]);

export const acknowledge = (): void => write(ackFrame);

const isRoutine = (each: RunnerReport): boolean =>
  each.type === "ended" ? each.result.kind === "succeeded" : each.type === "throttle" || each.type === "used";

export function report(...reports: RunnerReport[]): void {
  if (reports.length > 0) reportVariables(!reports.every(isRoutine));
  let [batch, characters]: [RunnerReport[], number] = [[], 0];
  for (const [position, each] of reports.entries()) {
    batch.push(each);
    if (each.type === "ended" && each.result.kind === "succeeded") characters += each.result.output.length;
    if (characters < batchCharacters && position < reports.length - 1) continue;
    write(messageFrame<RunnerReport[]>(0, batch));
    [batch, characters] = [[], 0];
  }
}

/** Writes log output synchronously, so that a crash or an endless loop cannot lose the line before it. */
export function writeLog(task: number, data: Uint8Array | string): void {
  reportVariables(false);
  write(dataFrame(task, "stdout", typeof data === "string" ? Buffer.from(data) : data));
}
