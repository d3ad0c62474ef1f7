// Expresses format 1's hashes of a TypeScript graph in today's terms: each function reaches the whole script.

import type { ScriptCode } from "../../core/graph/graph.js";

/** The hash of all shared code, and each node's own hash. */
export interface OldScriptCode {
  readonly helpers: string;
  readonly bodies: readonly string[];
}

/** Returns code for which `codeHashes` gives the hashes that format 1 stored. */
export const convertScript = ({ helpers, bodies }: OldScriptCode): ScriptCode => ({
  places: bodies.map((_, index) => index),
  functions: bodies.map((body) => ({ body, helpers, reachesAll: true })),
});

/** Returns the code in a manifest of format 1. */
export function scriptIn({ script }: { readonly script?: unknown }): ScriptCode | undefined {
  return script ? convertScript(script as OldScriptCode) : undefined;
}
