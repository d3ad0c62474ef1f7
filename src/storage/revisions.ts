// Picks the first revision of a store that replaces another, and cannot ask how far the old revisions went. No store
// takes a million writes a second, so no revision has passed the clock's count of microseconds.

export const revisionAt = (ms: number): number => Math.floor(ms) * 1000;

/** Allows for the writes made after a backup, when the clock is behind the revisions and so gives no bound. */
const margin = 2 ** 32;

/** Returns the revision at which a restored store begins. `highest` is the highest revision in its backup. */
export function revisionAfter(highest: number, nowMs: number): number {
  return highest < revisionAt(nowMs) ? revisionAt(nowMs) : highest + margin;
}
