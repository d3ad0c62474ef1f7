import type { Clock } from "../../core/platform.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { DumpItem } from "../contract/administration.js";
import type { LogPart, Logs } from "../contract/logs.js";
import { namesUnder } from "./blobs.js";

export type MemoryLogs = Logs & { dump(): DumpItem[] };

export function memoryLogs(clock: Clock): MemoryLogs {
  const logs = new Map<string, (LogPart & { readonly atMs: number })[]>();
  let position = 0;
  return {
    dump: () => [...logs].flatMap(([name, parts]) => parts.map(({ bytes }) => ({ kind: "log", name, bytes }) as const)),
    async append(log, bytes) {
      getOrCreate(logs, log, () => []).push({ bytes: Uint8Array.from(bytes), position: ++position, atMs: clock.now() });
    },
    read: async (log, after) => logs.get(log)?.filter((part) => part.position > after) ?? [],
    tail: async (log, parts, before = Infinity) =>
      logs
        .get(log)
        ?.filter((part) => part.position < before)
        .slice(-parts) ?? [],
    names: async (prefix) => namesUnder(logs, prefix),
    async removeUnder(prefixes) {
      for (const prefix of prefixes) for (const name of namesUnder(logs, prefix)) logs.delete(name);
    },
    async trim(beforeMs) {
      for (const [name, parts] of logs) {
        const kept = parts.filter((part) => part.atMs >= beforeMs);
        if (kept.length > 0) logs.set(name, kept);
        else logs.delete(name);
      }
    },
  };
}
