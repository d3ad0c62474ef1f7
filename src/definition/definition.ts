import type { Graph, Shipped } from "../model/graph.js";
import { sha256 } from "../model/ids.js";
import type { Hashes } from "../model/records.js";
import type { Vars } from "../model/vars.js";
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
export function withShipped(definition: Definition, shipped: Shipped): Definition {
  const line = `${JSON.stringify({ files: shipped.hash, reads: [...shipped.reads], own: shipped.own })}\n`;
  const bytes = Buffer.concat([Buffer.from(line), definition.bytes]);
  return { ...definition, graph: { ...definition.graph, shipped }, bytes, hash: sha256(bytes) };
}

/** `publish --var` replaces defaults. That is stored as a line before all else, so that the hash covers it. */
export function withVars(definition: Definition, vars: Vars | undefined): Definition {
  if (!vars) return definition;
  const bytes = Buffer.concat([Buffer.from(`${JSON.stringify({ vars })}\n`), definition.bytes]);
  const { graph } = definition;
  return { ...definition, graph: { ...graph, vars: { ...graph.vars, ...vars } }, bytes, hash: sha256(bytes) };
}

const startOf = (bytes: Uint8Array, length: number): string => Buffer.from(bytes.subarray(0, length)).toString();

/** The line that the bytes begin with, if it is an object with this key first. No TOML file starts with a brace. */
function splitLine<Line>(bytes: Uint8Array, key: "vars" | "files"): [line: Line | undefined, rest: Uint8Array] {
  if (startOf(bytes, key.length + 4) !== `{"${key}":`) return [undefined, bytes];
  const length = bytes.indexOf(10) + 1;
  return [JSON.parse(startOf(bytes, length)), bytes.subarray(length)];
}

function splitStored(bytes: Uint8Array): { vars: Vars | undefined; shipped: Shipped | undefined; rest: Uint8Array } {
  const [first, afterVars] = splitLine<{ vars: Vars }>(bytes, "vars");
  const [second, rest] = splitLine<{ files: string; reads?: [string, Hashes][]; own?: string }>(afterVars, "files");
  return {
    vars: first?.vars,
    shipped: second && { hash: second.files, reads: new Map(second.reads), own: second.own },
    rest,
  };
}

/** The hash that it would have without `publish --var`. */
export const hashOfCode = ({ bytes }: Definition): string => sha256(splitLine(bytes, "vars")[1]);

/** Without checking the graph. */
export function partsNamedIn(bytes: Uint8Array): { shipped: string | undefined; bundle: string | undefined } {
  const { shipped, rest } = splitStored(bytes);
  return { shipped: shipped?.hash, bundle: /^\{"format":\d+,"bundle":"(\w+)"/.exec(startOf(rest, 100))?.[1] };
}

/** From the bytes that the store has. It runs none of a script's code. */
export async function parseStored(label: string, bytes: Uint8Array): Promise<Definition> {
  const { vars, shipped, rest } = splitStored(bytes);
  if (vars || shipped) {
    const plain = await parseStored(label, rest);
    return withVars(shipped ? withShipped(plain, shipped) : plain, vars);
  }
  if (startOf(bytes, 1) === "{") return (await import("./script.js")).parseManifest(label, bytes);
  return (await import("./toml.js")).parseDefinition(label, bytes, { isStored: true });
}
