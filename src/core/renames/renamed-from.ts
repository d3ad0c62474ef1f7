// Says what a node's `renamed_from` may be about: the node, or its assets.
import type { Node } from "../graph/graph.js";

export interface Rename {
  /** The node that has the line. */
  readonly node: Node;
  readonly name: string;
  readonly old: string;
  /** True if the line is one name for a node with one asset, and so may be the old name of either or both. */
  readonly isShared: boolean;
}

function renameOf(node: Node, name: string, takesPlainName: boolean): Rename | undefined {
  const { renamedFrom, assets } = node;
  const isPlain = typeof renamedFrom === "string";
  const old = isPlain ? (takesPlainName ? renamedFrom : undefined) : renamedFrom?.get(name);
  return old === undefined || old === name ? undefined : { node, name, old, isShared: isPlain && assets.length === 1 };
}

export const nodeRenameOf = (node: Node): Rename | undefined => renameOf(node, node.name, true);

export const assetRenamesOf = (node: Node): Rename[] =>
  node.renamedFrom === undefined
    ? []
    : node.assets.flatMap((asset) => renameOf(node, asset, node.assets.length === 1) ?? []);
