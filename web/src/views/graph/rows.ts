// The two kinds of grid rows: a graph's nodes, and its partition keys.

import { partitionKeyOf, withKey } from "../../../../src/core/partitions/partition-keys.js";
import { paths, type Query, withQuery } from "../../api/client.js";
import type { Api } from "../../api/types.js";

/** A group of rows whose cells are loaded together. */
export interface Band {
  readonly firstRow: number;
  readonly query: Query;
}

export interface Rows {
  /** With nodes, the first row is the run as a whole. */
  readonly of: "nodes" | "keys";
  readonly names: readonly string[];
  /** The API route that returns the cells. */
  readonly path: string;
  readonly columnsAtOnce: number;
  /** The cells reload when this changes. */
  readonly version?: string;
  /** Loads more rows. Absent once all are loaded. */
  readonly more?: () => void;
  bandsOf(firstRow: number, lastRow: number): Band[];
  hrefOf(row: number, partition: string): string;
  headHrefOf?(row: number): string;
  /** Returns the partition keys that a range over these rows selects. */
  keysOf(firstRow: number, lastRow: number, partition: string): string[];
}

const cellsAtOnce = 2500;
const keysAtOnce = 40;
/** The most characters of keys in one URL, so that proxies still accept it. */
const keysCharacters = 6000;

/** Joins partition keys into one query value, with the escapes that the API expects. */
const listOf = (keys: readonly string[]): string => keys.map((key) => key.replace(/[\\,]/g, "\\$&")).join();

/** Returns the first row of each band, followed by the number of rows. */
function bandStarts(names: readonly string[]): number[] {
  const starts: number[] = [];
  let characters = Infinity;
  for (const [row, key] of names.entries()) {
    const length = `${new URLSearchParams({ k: listOf([key]) })}`.length + 1;
    characters += length;
    if (characters <= keysCharacters && row - (starts.at(-1) ?? 0) < keysAtOnce) continue;
    starts.push(row);
    characters = length;
  }
  return [...starts, names.length];
}

export function nodeRows({ graph, nodes, definition }: Api["Graph"], key: string | undefined): Rows {
  const names = ["Run", ...nodes.map(({ node }) => node)];
  return {
    of: "nodes",
    names,
    path: `${paths.graph(graph)}/grid`,
    columnsAtOnce: Math.max(1, Math.min(100, Math.floor(cellsAtOnce / nodes.length))),
    version: definition,
    bandsOf: () => [{ firstRow: 1, query: { key } }],
    hrefOf: (row, partition) =>
      row === 0 ? paths.run({ graph, partition }) : paths.node({ graph, partition }, names[row] ?? ""),
    keysOf: (_first, _last, partition) => [partitionKeyOf(partition) ?? []].flat(),
  };
}

export function keyRows(graph: string, names: readonly string[], until: string, more: Rows["more"]): Rows {
  const starts = bandStarts(names);
  return {
    of: "keys",
    names,
    path: `${paths.graph(graph)}/key-grid`,
    columnsAtOnce: 30,
    more,
    bandsOf: (firstRow, lastRow) =>
      starts.slice(1).flatMap((end, band) => {
        const at = starts[band] ?? 0;
        return end > firstRow && at <= lastRow ? { firstRow: at, query: { keys: listOf(names.slice(at, end)) } } : [];
      }),
    hrefOf: (row, time) => paths.run({ graph, partition: withKey(time, names[row]) }),
    headHrefOf: (row) => withQuery(paths.graph(graph), { key: names[row], until }),
    keysOf: (firstRow, lastRow) => names.slice(firstRow, lastRow + 1),
  };
}
