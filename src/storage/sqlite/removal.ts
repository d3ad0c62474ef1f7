import type { RunResult } from "better-sqlite3";
import type { Committer } from "./committer.js";

/** Bounds how long one removal locks the file. */
export const rowsAtOnce = 200;

/** Repeats a statement that removes up to `rowsAtOnce` rows, each time as an urgent write, until none is left. */
export async function removeInSteps(committer: Committer, remove: () => RunResult): Promise<void> {
  while ((await committer.write(false, remove, true)).changes === rowsAtOnce);
}
