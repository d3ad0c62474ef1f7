// Helpers for the traced files that a node's result records.
import { datingOf } from "./dated-paths.js";
import { isTableFile } from "./file-kinds.js";
import { digest, inDoubt } from "./fingerprint.js";
import type { Found, FoundData, Hashes, Listing, StateKey } from "./records.js";
import type { RunRef } from "./task.js";
import { type Unseen, widerOf } from "./trace.js";
import type { Sighting } from "./world.js";

/** Stands for the hash of a file that a task looked for and did not find. */
export const absent = "";

/** Hashes an object's metadata. An object that is delivered again, such as `_SUCCESS`, gets a new hash. */
export const markOfSighting = ({ modifiedMs, size, tag }: Sighting): string => digest(`${modifiedMs} ${size} ${tag}`);

/** Returns the name under which a State key is listed among a task's traced objects. */
export const nameOfStateKey = (state: string, key: string): string => `state:${state}/${key}`;

export function stateKeyNamed(name: string): StateKey | undefined {
  const [, state, key] = /^state:([^/]+)\/(.+)/.exec(name) ?? [];
  return state && key ? { bucket: state.replace(".", "_"), key } : undefined;
}

/** Returns metadata for a State value. Writing the same value again does not change it. */
export const sightingOfValue = (text: string): Sighting => ({ modifiedMs: 0, size: 0, tag: digest(text) });

/** Checks whether a shipped file counts for a task whose reads could not all be traced. */
export const countsWhenUnseen = (name: string, unseen: Unseen, run: Pick<RunRef, "bounds">): boolean =>
  (unseen === "all" || isTableFile(name)) && datingOf(name, run.bounds) === undefined;

export function tidied(found: Found): Found | undefined {
  const filled = Object.entries(found).filter(([, value]) => Object.keys(value ?? {}).length > 0);
  return filled.length > 0 ? Object.fromEntries(filled) : undefined;
}

/** Merges the traced files of a mapped node's members. A file that two saw differently gets `unknownHash`. */
export function joinFound(all: Iterable<Found>): Found | undefined {
  const [code, objects, data]: [Record<string, string>, Record<string, string>, Record<string, FoundData>] = [
    {},
    {},
    {},
  ];
  const [lists, wrote] = [new Map<string, Listing>(), new Set<string>()];
  let unseen: Unseen | undefined;
  const agreed = (known: string | undefined, hash: string): string => ((known ?? hash) === hash ? hash : inDoubt);
  for (const found of all) {
    for (const [name, hash] of Object.entries(found.code ?? {})) code[name] = agreed(code[name], hash);
    for (const [url, mark] of Object.entries(found.objects ?? {})) objects[url] = agreed(objects[url], mark);
    for (const [name, [hash, ms]] of Object.entries(found.data ?? {})) data[name] = [agreed(data[name]?.[0], hash), ms];
    for (const listing of found.lists ?? []) lists.set(`${listing.folder}\0${listing.pattern}`, listing);
    for (const name of found.wrote ?? []) wrote.add(name);
    unseen = widerOf(unseen, found.unseen);
  }
  for (const name of wrote) for (const read of [code, data]) delete read[name];
  return tidied({ code, data, lists: [...lists.values()], wrote: [...wrote], objects, unseen });
}

/** Returns a copy in which the files in `hashes` have those hashes. */
export function withHashes(found: Found | undefined, hashes: Hashes | undefined): Found | undefined {
  if (!found || !hashes) return found;
  const hashOf = (name: string): string | undefined => (Object.hasOwn(hashes, name) ? hashes[name] : undefined);
  const code = Object.entries(found.code ?? {}).map(([name, hash]) => [name, hashOf(name) ?? hash]);
  const data = Object.entries(found.data ?? {}).map(([name, [hash, ms]]) => [name, [hashOf(name) ?? hash, ms]]);
  return { ...found, code: Object.fromEntries(code), data: Object.fromEntries(data) };
}

export const hashesIn = (found: Found | undefined): Hashes => ({
  ...Object.fromEntries(Object.entries(found?.data ?? {}).map(([name, [hash]]) => [name, hash])),
  ...found?.code,
});
