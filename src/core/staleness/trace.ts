// The raw trace of what a task did with files. `resolveTrace` turns it into the traced files that are stored.

import type { Hashes, ListingReach } from "../records/records.js";
import { hasKnownExtension } from "./file-kinds.js";

export interface FileAccess {
  /** An absolute path. For `list` and `guess`, it is a folder. */
  readonly path: string;
  /**
   * How the file was used. `code` was run, imported, or read while code loaded. `named` was given to a program, which
   * may read or write it. `mentioned` appears in code, and may be unused. `guess` is a partly computed path.
   */
  readonly use: "code" | "read" | "named" | "mentioned" | "write" | "list" | "guess";
  /** A glob relative to the folder, for `list` and `guess`. */
  readonly pattern?: string;
  readonly reach?: ListingReach;
  /** The file's size and time before it was used, or "" if it was absent. */
  readonly stamp?: string;
  /** Set if a folder was listed while code loaded, so that its files are code. */
  readonly isAtLoad?: true;
}

/** What a program may have read untraced: any file, or only data, through a library that opens files natively. */
export type Untraced = "all" | "data";

export interface Trace {
  readonly accesses: readonly FileAccess[];
  readonly unseen?: Untraced;
  /** The objects that a sensor saw, by URL. */
  readonly objects?: Hashes;
  /** The environment variables that a program names, or says it used. */
  readonly variables?: readonly string[];
  /** The versions of Python and of the packages that a function imports. */
  readonly packages?: Hashes;
  /** For a batch: the column that dates its rows, if a folder such as `day=2026-01-05` can only date its own. */
  readonly datedBy?: string;
}

export const widerUntraced = (a: Untraced | undefined, b: Untraced | undefined): Untraced | undefined =>
  a === "all" || b === "all" ? "all" : (a ?? b);

export function joinTraces(...given: readonly (Trace | undefined)[]): Trace {
  const traces = given.filter((trace) => trace !== undefined);
  if (traces.length < 2) return traces[0] ?? { accesses: [] };
  return {
    accesses: traces.flatMap((trace) => trace.accesses),
    unseen: traces.map((trace) => trace.unseen).reduce(widerUntraced, undefined),
    objects: traces.find((trace) => trace.objects)?.objects,
    packages: traces.find((trace) => trace.packages)?.packages,
    variables: traces.flatMap((trace) => trace.variables ?? []),
  };
}

/** Marks the part of a command or a path that is known only when the program runs. */
export const computed = "\0";

/** A command or code that can be searched for files without running it. */
export type Scannable =
  | { readonly argv: readonly string[]; readonly cwd: string; readonly env: Readonly<Record<string, string>> }
  /** Paths that code mentions, each of which may be relative to any of the folders. */
  | { readonly paths: readonly string[]; readonly folders: readonly string[]; readonly use: "code" | "mentioned" };

/** Matches the ways in which languages and templates mark a part of a string to fill in. */
const placeholder =
  /\{\{[^{}\n]{0,200}\}\}|\$?\{[^{}\n]{0,200}\}|%(?:\(\w+\))?[sd]|(?:%[YmH][-_/%a-zA-Z]*)|\$\w+|(?<=[/_-])(?::\w+|<\w+>)/g;
const pathMax = 400;

/** Returns the paths in a string, or in a program's string literals. A part that is filled in becomes `computed`. */
export function pathsMentionedIn(text: string): string[] {
  const paths = new Set<string>();
  // Braces around a quote or a colon and a space hold code, whose strings are wanted.
  const filled = text.replace(placeholder, (part) => (/\.\w+["'`]|: /.test(part) ? part : computed));
  const pieces = filled.split(/["'`]/);
  for (const [at, piece] of pieces.entries()) {
    const isQuoted = pieces.length === 1 || (at > 0 && at < pieces.length - 1);
    const isPath = isQuoted && piece.length < pathMax && hasKnownExtension(piece) && !/[\n;<>|()]|:\/\//.test(piece);
    // A bare extension follows a computed name, as in `day + ".csv"`.
    if (isPath) paths.add(/^\.\w+$/.test(piece) ? computed + piece : piece);
  }
  return [...paths];
}
