import { useQueries } from "@tanstack/react-query";
import { timeOf } from "../../../../src/core/partitions/partition-keys.js";
import { get } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import type { State } from "../../components/state.js";
import { useDebounced } from "../../hooks.js";
import type { Rows } from "./rows.js";

type Span = readonly [first: number, last: number];

function columnsOf(grid: Api["Grid" | "KeyGrid"]): readonly { partition: string; cells: readonly State[] }[] {
  if (!("keys" in grid)) return grid.columns;
  return grid.columns.map(({ partition, cells, warned, stale }) => ({
    partition,
    cells: grid.keys.map((key, row) =>
      warned?.includes(key) ? "warning" : stale?.includes(key) ? "stale" : (cells[row] ?? "missing"),
    ),
  }));
}

/** Loads the grid's cells in chunks, as they scroll into view. */
export function useCells(rows: Rows, partitions: readonly Api["Partition"][], [first, last]: Span, inView: Span) {
  const { path, columnsAtOnce: size, version } = rows;
  // Chunks are counted from the end, so that loading earlier partitions does not change them.
  const chunkOf = (index: number): number => Math.floor((partitions.length - 1 - index) / size);
  const [newest = 0, oldest = -1] = useDebounced(`${chunkOf(last)} ${chunkOf(first)}`, 40)
    .split(" ")
    .map(Number);
  const chunks = Array.from({ length: last < first ? 0 : oldest - newest + 1 }, (_, at) => {
    const end = partitions.length - (newest + at) * size;
    return partitions
      .slice(Math.max(0, end - size), Math.max(0, end))
      .map(({ partition }) => timeOf(partition))
      .join();
  });
  const tiles = rows
    .bandsOf(...inView)
    .flatMap(({ firstRow, query }) =>
      chunks.filter(Boolean).map((chunk) => ({ firstRow, query: { ...query, partitions: chunk } })),
    );
  const results = useQueries({
    queries: tiles.map(({ query }) => ({
      queryKey: [path, { ...query, version }],
      queryFn: ({ signal }: { signal: AbortSignal }) => get<Api["Grid" | "KeyGrid"]>(path, query, signal),
      staleTime: 10_000,
    })),
  });
  const columns = new Map<string, { firstRow: number; cells: readonly State[] }[]>();
  let isPartlyJudged = false;
  for (const [at, { firstRow }] of tiles.entries()) {
    const data = results[at]?.data;
    for (const { partition, cells } of data ? columnsOf(data) : [])
      columns.set(partition, [...(columns.get(partition) ?? []), { firstRow, cells }]);
    isPartlyJudged ||= data !== undefined && "keys" in data && data.columns.some(({ unjudged }) => unjudged);
  }
  function cellAt(row: number, partition: string): State | undefined {
    const band = columns.get(partition)?.findLast(({ firstRow }) => firstRow <= row);
    return band?.cells[row - band.firstRow];
  }
  return { cellAt, isPartlyJudged, failed: results.find(({ error, data }) => error && !data) };
}
