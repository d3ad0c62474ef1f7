import type { Clock } from "../../core/platform.js";
import type { DumpItem } from "../contract/administration.js";
import type { Blobs } from "../contract/blobs.js";

export const namesUnder = (all: ReadonlyMap<string, unknown>, prefix: string): string[] =>
  [...all.keys()].filter((name) => name.startsWith(prefix)).sort();

export type MemoryBlobs = Blobs & { dump(): DumpItem[] };

export function memoryBlobs(clock: Clock): MemoryBlobs {
  const blobs = new Map<string, { readonly bytes: Uint8Array; readonly putAtMs: number }>();
  return {
    dump: () => [...blobs].map(([name, { bytes }]) => ({ kind: "blob", name, bytes })),
    async put(name, bytes) {
      blobs.set(name, { bytes: blobs.get(name)?.bytes ?? Uint8Array.from(bytes), putAtMs: clock.now() });
    },
    get: async (name) => blobs.get(name)?.bytes,
    names: async (prefix) => namesUnder(blobs, prefix),
    async removeUnder(prefixes) {
      for (const prefix of prefixes) for (const name of namesUnder(blobs, prefix)) blobs.delete(name);
    },
    async removeIfOlder(name, beforeMs) {
      if ((blobs.get(name)?.putAtMs ?? Infinity) < beforeMs) blobs.delete(name);
    },
  };
}
