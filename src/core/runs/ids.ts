import { hash } from "node:crypto";
import { partitionKeyOf, timeOf, withKey } from "../partitions/partition-keys.js";
import type { RandomBytes } from "../platform.js";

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

/** Makes a partition key safe for a file name, a URL or a State key. The `=` keeps it apart from every plain key. */
export function safeKey(key: string): string {
  return /^[\w-]{1,100}$/.test(key) ? key : `${key.replace(/[^\w-]+/g, "_").slice(0, 40)}=${sha256(key).slice(0, 20)}`;
}

/** Returns the partition as tasks see it. Its key is made safe, since tasks name files after it. */
export function safePartition(partition: string): string {
  const key = partitionKeyOf(partition);
  return key === undefined ? partition : withKey(timeOf(partition), safeKey(key));
}

/** Returns a task's id for display. Names can make it ambiguous, so nothing parses it or looks anything up by it. */
export function taskId(graph: string, partition: string, node: string, rerun: number): string {
  return `${graph}-${safePartition(partition)}-${node}-r${rerun}`;
}

export function idempotencyKey(runId: string, node: string, member: number | undefined, rerun: number): string {
  return sha256(`${runId}/${node}/${member ?? ""}/${rerun}`).slice(0, 32);
}
