import { statSync } from "node:fs";

/** The original function, saved before any hook replaces it. */
const stat = statSync;

/** Returns a file's size and time, in the form that the Python tracer writes too, or "" if it is absent. */
export function stampAt(path: string): string {
  try {
    const stats = stat(path, { bigint: true, throwIfNoEntry: false });
    return stats ? `${stats.size}:${stats.mtimeNs}` : "";
  } catch {
    return "";
  }
}
