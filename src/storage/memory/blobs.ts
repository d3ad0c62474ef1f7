import type { Clock } from "../../core/platform.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { DumpItem } from "../contract/administration.js";
import type { Blobs } from "../contract/blobs.js";
import type { LogPart } from "../contract/logs.js";

const under = (names: Iterable<string>, prefix: string): string[] =>
  [...names].filter((name) => name.startsWith(prefix)).sort();

export type MemoryBlobs = Blobs & { dump(): DumpItem[] };

export function memoryBlobs(clock: Clock): MemoryBlobs {
  const blobs = new Map<string, { readonly bytes: Uint8Array; readonly putAtMs: number }>();
  const logs = new Map<string, (LogPart & { readonly atMs: number })[]>();
  let position = 0;
  return {
    dump: () => [
      ...[...blobs].map(([name, { bytes }]) => ({ kind: "blob", name, bytes }) as const),
      ...[...logs].flatMap(([name, parts]) => parts.map(({ bytes }) => ({ kind: "log", name, bytes }) as const)),
    ],
    async put(name, bytes) {
      blobs.set(name, { bytes: blobs.get(name)?.bytes ?? Uint8Array.from(bytes), putAtMs: clock.now() });
    },
    get: async (name) => blobs.get(name)?.bytes,
    async append(log, bytes) {
      getOrCreate(logs, log, () => []).push({ bytes: Uint8Array.from(bytes), position: ++position, atMs: clock.now() });
    },
    read: async (log, after) => logs.get(log)?.filter((part) => part.position > after) ?? [],
    tail: async (log, parts, before = Infinity) =>
      logs
        .get(log)
        ?.filter((part) => part.position < before)
        .slice(-parts) ?? [],
    logs: async (prefix) => under(logs.keys(), prefix),
    names: async (prefix) => under(blobs.keys(), prefix),
    async removeUnder(prefixes) {
      for (const prefix of prefixes) {
        for (const kind of [blobs, logs]) for (const name of under(kind.keys(), prefix)) kind.delete(name);
      }
    },
    async removeIfOlder(name, beforeMs) {
      if ((blobs.get(name)?.putAtMs ?? Infinity) < beforeMs) blobs.delete(name);
    },
    async trimLogs(beforeMs) {
      for (const [name, parts] of logs) {
        const kept = parts.filter((part) => part.atMs >= beforeMs);
        if (kept.length > 0) logs.set(name, kept);
        else logs.delete(name);
      }
    },
  };
}
