// What the rows of a grid are: the nodes of a graph, or its keys.

import { paths, type Query, withQuery } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { keyOf, withKey } from "../../keyed.js";

/** Rows whose cells are read together. */
export interface Band {
  readonly firstRow: number;
  readonly query: Query;
}

export interface Rows {
  /** Nodes come after a row for the run as a whole. */
  readonly of: "nodes" | "keys";
  readonly names: readonly string[];
  /** The route that gives the cells. */
  readonly path: string;
  readonly columnsAtOnce: number;
  /** A change of it gives other cells. */
  readonly version?: string | undefined;
  /** Absent once all are there. */
  readonly more?: (() => void) | undefined;
  bandsOf(firstRow: number, lastRow: number): Band[];
  hrefOf(row: number, partition: string): string;
  headHrefOf?(row: number): string;
  /** The keys that a range over these rows stands for. */
  keysOf(firstRow: number, lastRow: number, partition: string): string[];
}

const cellsAtOnce = 2500;
/** So many of the longest keys still fit an address that proxies take. */
const keysAtOnce = 40;

export function nodeRows({ graph, nodes, definition }: Api["Graph"]): Rows {
  const names = ["Run", ...nodes.map(({ node }) => node)];
  return {
    of: "nodes",
    names,
    path: `${paths.graph(graph)}/grid`,
    columnsAtOnce: Math.max(1, Math.min(100, Math.floor(cellsAtOnce / nodes.length))),
    version: definition,
    bandsOf: () => [{ firstRow: 1, query: {} }],
    hrefOf: (row, partition) =>
      row === 0 ? paths.run({ graph, partition }) : paths.node({ graph, partition }, names[row] ?? ""),
    keysOf: (_first, _last, partition) => [keyOf(partition) ?? []].flat(),
  };
}

export function keyRows(graph: string, names: readonly string[], until: string, more: Rows["more"]): Rows {
  return {
    of: "keys",
    names,
    path: `${paths.graph(graph)}/key-grid`,
    columnsAtOnce: 30,
    more,
    bandsOf(firstRow, lastRow) {
      const bands: Band[] = [];
      for (let at = firstRow - (firstRow % keysAtOnce); at <= lastRow; at += keysAtOnce)
        bands.push({ firstRow: at, query: { keys: names.slice(at, at + keysAtOnce).join() } });
      return bands;
    },
    hrefOf: (row, time) => paths.run({ graph, partition: withKey(time, names[row]) }),
    headHrefOf: (row) => withQuery(paths.graph(graph), { key: names[row], until }),
    keysOf: (firstRow, lastRow) => names.slice(firstRow, lastRow + 1),
  };
}
