// Reads and checks `renamed_from`. What a name refers to is decided later, against a store (`features/renames/`).
import type { Node } from "../../core/graph/graph.js";
import { isTable, type Table } from "../../core/graph/table.js";
import { assetRenamesOf, nodeRenameOf, type Rename } from "../../core/renames/renamed-from.js";
import { didYouMean, quote } from "../../util/text.js";
import { readName } from "./names.js";
import type { UnlinkedNode } from "./node.js";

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

/** Reports two nodes, or two assets, that are renamed from one name. */
export function checkRenames(drafts: readonly UnlinkedNode[]): void {
  const [nodes, assets] = [new Map<string, string>(), new Map<string, string>()];
  for (const { node, table } of drafts) {
    if (node.renamedFrom === undefined) continue;
    const problems = new Map<string, string>();
    const claim = (heirs: Map<string, string>, { name, old }: Rename): void => {
      const other = heirs.get(old);
      if (other === undefined) heirs.set(old, name);
      else problems.set(old, `${quote(other)} is renamed from ${quote(old)} too`);
    };
    for (const rename of assetRenamesOf(node)) claim(assets, rename);
    for (const rename of [nodeRenameOf(node) ?? []].flat()) claim(nodes, rename);
    for (const problem of problems.values()) table.report([key], problem, "only one of them can keep its history");
  }
}
