import { type BigIntStats, statSync } from "node:fs";
import { tryOr } from "../../util/try-or.js";

/** The original `statSync`, saved before a hook replaces it. */
const stat = statSync;

export const preciseStat = (path: string): BigIntStats | undefined =>
  tryOr(() => stat(path, { bigint: true, throwIfNoEntry: false }), undefined);

/** Returns a file's size and time, in the form that the Python tracer writes too, or "" if it is absent. */
export const traceStamp = (stats: BigIntStats | undefined): string => (stats ? `${stats.size}:${stats.mtimeNs}` : "");

export const stampAt = (path: string): string => traceStamp(preciseStat(path));
