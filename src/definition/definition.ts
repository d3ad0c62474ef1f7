import type { Graph } from "../model/graph.js";
import type { Fault } from "./faults.js";

export interface Definition {
  readonly graph: Graph;
  readonly hash: string;
  /** What the store keeps, and what `hash` is of: a TOML file, or a script's manifest. */
  readonly bytes: Uint8Array;
  /** A script's code, which the store keeps under `graph.bundle`. Absent where it is stored already. */
  readonly bundle?: Uint8Array | undefined;
  warnings(): Promise<readonly Fault[]>;
}

export const isScript = (file: string): boolean => /\.[mc]?[jt]s$/.test(file);
export const isGraphFile = (file: string): boolean => file.endsWith(".toml") || isScript(file);

/** From the bytes that the store has. It runs none of a script's code. */
export async function parseStored(label: string, bytes: Uint8Array): Promise<Definition> {
  // No TOML file starts with a brace.
  const isManifest = bytes[0] === "{".charCodeAt(0);
  if (isManifest) return (await import("./script.js")).parseManifest(label, bytes);
  return (await import("./toml.js")).parseDefinition(label, bytes);
}
