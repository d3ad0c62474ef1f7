// What a task was seen to do with files, before anything is made of it.
import { hasKnownEnding } from "./file-kinds.js";
import type { Hashes } from "./records.js";

export interface Access {
  /** An absolute path. Of `list` and `guess`, it is a folder's. */
  readonly path: string;
  /**
   * `code` was run, imported or read as code loaded. `named` was given to a program, which may read or write it.
   * `mentioned` stands in its code, and may not be used at all. `guess` stands for a path that is partly computed.
   */
  readonly use: "code" | "read" | "named" | "mentioned" | "write" | "list" | "guess";
  /** Of `list` and `guess`: a glob, from the folder. */
  readonly pattern?: string | undefined;
  /** The file's size and time before it was used, or "" if it was absent. */
  readonly stamp?: string | undefined;
  /** A folder was listed as code loaded, so its files are code. */
  readonly isAtLoad?: true | undefined;
}

/** What a program may have read besides: any file, or only data, through a library that opens files by itself. */
export type Unseen = "all" | "data";

export interface Trace {
  readonly accesses: readonly Access[];
  readonly unseen?: Unseen | undefined;
  /** By URL: the objects that a sensor saw. */
  readonly objects?: Hashes | undefined;
  /** The environment variables that a program says it used. */
  readonly variables?: readonly string[] | undefined;
}

export const widerOf = (a: Unseen | undefined, b: Unseen | undefined): Unseen | undefined =>
  a === "all" || b === "all" ? "all" : (a ?? b);

export function joinTraces(...traces: readonly (Trace | undefined)[]): Trace {
  return {
    accesses: traces.flatMap((trace) => trace?.accesses ?? []),
    unseen: traces.map((trace) => trace?.unseen).reduce(widerOf, undefined),
    objects: traces.find((trace) => trace?.objects)?.objects,
    variables: traces.flatMap((trace) => trace?.variables ?? []),
  };
}

/** In a command or a path, this stands for a part that is known only as the program runs. */
export const computed = "\0";

/** What can be searched for files without running it. */
export type Scannable =
  | { readonly argv: readonly string[]; readonly cwd: string; readonly env: Readonly<Record<string, string>> }
  /** Paths that code mentions, each of which may start from any of the folders. */
  | { readonly paths: readonly string[]; readonly folders: readonly string[]; readonly use: "code" | "mentioned" };

/** The ways in which languages and templates mark a part of a string to fill in. */
const placeholder =
  /\{\{[^{}\n]{0,200}\}\}|\$?\{[^{}\n]{0,200}\}|%(?:\(\w+\))?[sd]|(?:%[YmH][-_/%a-zA-Z]*)|\$\w+|(?<=[/_-])(?::\w+|<\w+>)/g;
const pathMax = 400;

/** The paths in a string, or in the strings of a program's text. A part that is filled in becomes `computed`. */
export function pathsMentionedIn(text: string): string[] {
  const paths = new Set<string>();
  // Braces around a quote or a colon and a space hold code, whose strings are wanted.
  const filled = text.replace(placeholder, (part) => (/\.\w+["'`]|: /.test(part) ? part : computed));
  const pieces = filled.split(/["'`]/);
  for (const [at, piece] of pieces.entries()) {
    const isQuoted = pieces.length === 1 || (at > 0 && at < pieces.length - 1);
    const isPath = isQuoted && piece.length < pathMax && hasKnownEnding(piece) && !/[\n;<>|()]|:\/\//.test(piece);
    // As in `day + ".csv"`.
    if (isPath) paths.add(/^\.\w+$/.test(piece) ? computed + piece : piece);
  }
  return [...paths];
}
