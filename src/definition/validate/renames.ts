// Reads and checks `renamed_from`. What a name refers to is decided later, against a store (`features/renames/`).
import type { Node } from "../../core/graph/graph.js";
import { isTable, type Table } from "../../core/graph/table.js";
import { didYouMean, quote } from "../../util/text.js";
import { readName } from "./names.js";

const key = "renamed_from";
const about = "The old name of the node or its asset, whose history it keeps. Or a table from new names to old ones.";

/** Reads a node's `renamed_from`. `names` are those of the node and its assets. */
export function readRenamedFrom(table: Table, name: string, assets: readonly string[]): Node["renamedFrom"] {
  const given = table.raw(key, about);
  if (given === undefined) return undefined;
  const names = [...new Set([name, ...assets])];
  if (typeof given === "string") {
    if (names.every((each) => each === given))
      table.report([key], `it cannot be renamed from its own name, ${quote(given)}`, "write the name that it had");
    return readName(table, key, about);
  }
  const inner = isTable(given) ? table.table(key) : undefined;
  if (!inner) return table.mistyped([key], "a name, or a table from new names to old ones", given);
  const pairs = inner.keys.flatMap((present) => {
    const old = readName(inner, present, about);
    if (!names.includes(present)) {
      const hint = (): string =>
        didYouMean(present, names) ?? `the new name goes first, as in { ${names.at(-1)} = ${quote(present)} }`;
      inner.refuse([present], `${quote(present)} is not the name of this node or of one of its assets`, hint);
    } else if (old === present) inner.report([present], `${quote(old)} cannot be renamed from its own name`);
    return old === undefined ? [] : [[present, old] as const];
  });
  return new Map(pairs);
}
