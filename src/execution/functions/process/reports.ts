// Sends a runner's reports and logs to its worker.
import { writeSync } from "node:fs";
import { dataFrame, messageFrame } from "../../launcher/protocol.js";
import { type RunnerReport, reportsDescriptor } from "../protocol.js";
import { newVariables } from "./variables.js";

/** Bounds the size of one frame's JSON. */
const batchCharacters = 1_000_000;

/** Saved before a script can replace it. */
const kill = process.kill.bind(process);

function write(frame: Buffer): void {
  try {
    for (let at = 0; at < frame.length; ) at += writeSync(reportsDescriptor, frame, at);
  } catch {
    // The worker is gone, and its tasks must not outlive it.
    kill(-process.pid, "SIGKILL");
  }
}

function reportVariables(isNeeded: boolean): void {
  const pairs = newVariables(isNeeded);
  if (pairs.length > 0) write(messageFrame<RunnerReport[]>(0, [{ type: "variables", pairs }]));
}

const isRoutine = (each: RunnerReport): boolean => each.type === "ended" && each.result.kind === "succeeded";

export function report(...reports: RunnerReport[]): void {
  if (reports.some(({ type }) => type !== "heard")) reportVariables(!reports.every(isRoutine));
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
