import { hash } from "node:crypto";
import type { RandomBytes } from "./world.js";

export function sha256(data: string | Uint8Array): string {
  return hash("sha256", data);
}

export function randomId(random: RandomBytes): string {
  return Buffer.from(random(10)).toString("hex");
}

const crockford = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";

export function ulid(nowMs: number, random: RandomBytes): string {
  const time = [...Math.floor(nowMs).toString(32).padStart(10, "0")].map((digit) => Number.parseInt(digit, 32));
  return [...time, ...random(16)].map((value) => crockford[value % 32]).join("");
}

/** For people. Names may make it ambiguous, so nothing parses it or is keyed by it. */
export function taskId(graph: string, partition: string, node: string, rerun: number): string {
  return `${graph}-${partition}-${node}-r${rerun}`;
}

export function idempotencyKey(runId: string, node: string, member: number | undefined, rerun: number): string {
  return sha256(`${runId}/${node}/${member ?? ""}/${rerun}`).slice(0, 32);
}
