import { statSync } from "node:fs";

/** Taken before any hook replaces it. */
const stat = statSync;

/** A file's size and time, as the Python tracer writes them too, or "" if it is absent. */
export function stampAt(path: string): string {
  try {
    const stats = stat(path, { bigint: true, throwIfNoEntry: false });
    return stats ? `${stats.size}:${stats.mtimeNs}` : "";
  } catch {
    return "";
  }
}
