import type { Graph } from "../model/graph.js";
import { sha256 } from "../model/ids.js";
import type { Fault } from "./faults.js";

export interface Definition {
  readonly graph: Graph;
  readonly hash: string;
  /** What the store keeps, and what `hash` is of: a TOML file, or a script's manifest. */
  readonly bytes: Uint8Array;
  /** A script's code, which the store keeps under `graph.bundle`. Absent where it is stored already. */
  readonly bundle?: Uint8Array | undefined;
  /** The files that it ships, packed, which the store keeps under `graph.shipped`. Absent where they are stored already. */
  readonly files?: Uint8Array | undefined;
  warnings(): Promise<readonly Fault[]>;
}

export const isScript = (file: string): boolean => /\.[mc]?[jt]s$/.test(file);
export const isGraphFile = (file: string): boolean => file.endsWith(".toml") || isScript(file);

/** A definition that ships files is stored after a line that names them, so that its hash covers them. */
const filesLine = (hash: string): string => `{"files":"${hash}"}\n`;

export function withShipped(definition: Definition, shipped: string): Definition {
  const bytes = Buffer.concat([Buffer.from(filesLine(shipped)), definition.bytes]);
  return { ...definition, graph: { ...definition.graph, shipped }, bytes, hash: sha256(bytes) };
}

/** Reads only the start of a stored definition. No TOML file starts with a brace. */
export function partsNamedIn(bytes: Uint8Array): { shipped: string | undefined; bundle: string | undefined } {
  const head = Buffer.from(bytes.subarray(0, 200)).toString();
  const [, shipped, bundle] = /^(?:\{"files":"(\w+)"\}\n)?(?:\{"format":\d+,"bundle":"(\w+)")?/.exec(head) ?? [];
  return { shipped, bundle };
}

/** From the bytes that the store has. It runs none of a script's code. */
export async function parseStored(label: string, bytes: Uint8Array): Promise<Definition> {
  const { shipped } = partsNamedIn(bytes);
  if (shipped) return withShipped(await parseStored(label, bytes.subarray(filesLine(shipped).length)), shipped);
  if (bytes[0] === "{".charCodeAt(0)) return (await import("./script.js")).parseManifest(label, bytes);
  return (await import("./toml.js")).parseDefinition(label, bytes);
}
