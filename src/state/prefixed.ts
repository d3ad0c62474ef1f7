// The State that a task gets: its graph's part of a shared bucket, for as long as the task runs.
import { checkKey, parsePattern } from "../store/names.js";
import type { Bucket, Entry, StateBucket } from "../store/store.js";
import { bind } from "./binding.js";
import { graphsState } from "./checks.js";
import { Handle } from "./handle.js";
import { onAbort } from "./signals.js";
import type { State } from "./types.js";
import { codecFor } from "./values.js";

function under(open: () => Promise<Bucket>, prefix: string, ended: AbortSignal): StateBucket {
  const whole = (key: string): string => {
    checkKey(key);
    return prefix + key;
  };
  const within = (pattern = ""): string => {
    parsePattern(pattern);
    return prefix + (pattern || "**");
  };
  const short = <T extends Pick<Entry, "key">>(entry: T): T => ({ ...entry, key: entry.key.slice(prefix.length) });
  return {
    async get(key, options) {
      const entry = await (await open()).get(whole(key), options);
      return entry && short(entry);
    },
    put: async (key, value, options) => (await open()).put(whole(key), value, options),
    delete: async (key, options) => (await open()).delete(whole(key), options),
    keys: async (pattern) => (await (await open()).keys(within(pattern))).map((key) => key.slice(prefix.length)),
    async watch({ pattern, from, signal }, handler) {
      const options = { pattern: within(pattern), from, signal: signal ? AbortSignal.any([signal, ended]) : ended };
      return (await open()).watch(options, (change) => handler(short(change)));
    },
  };
}

/** `open` returns the bucket of `graphsState`. `ended` stops watches and locks, and makes later calls fail. */
export function graphState(open: () => Promise<Bucket>, graph: string, ended: AbortSignal): State {
  const binding = bind(under(open, `${graph}.`, ended), graphsState, "expiring", codecFor(undefined), ended);
  onAbort(ended, () => void binding.writing?.locks?.drain());
  return new Handle(graph, graphsState, () => binding);
}
