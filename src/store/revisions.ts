// A store that takes over from another cannot ask how far that one's revisions went. But no store takes a million writes
// a second, so none of them has passed the clock's count of microseconds.

export const revisionAt = (ms: number): number => Math.floor(ms) * 1000;

/** For the writes that a store took after its backup, where the clock is behind its revisions and so cannot tell. */
const margin = 2 ** 32;

/** Where the revisions of a restored store begin. `highest` is the highest that its backup knows of. */
export function revisionAfter(highest: number, nowMs: number): number {
  return highest < revisionAt(nowMs) ? revisionAt(nowMs) : highest + margin;
}
