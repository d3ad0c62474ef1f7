import { useQueries } from "@tanstack/react-query";
import { get, paths } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { useSettled } from "../../hooks.js";

export type Cells = Api["Grid"]["columns"][number]["cells"];

const cellsAtOnce = 2500;

/** The cells of the partitions from `first` to `last`, read in chunks as they come into view. */
export function useColumns(
  { graph, nodes, definition }: Api["Graph"],
  partitions: readonly Api["Partition"][],
  first: number,
  last: number,
) {
  const size = Math.max(1, Math.min(100, Math.floor(cellsAtOnce / nodes.length)));
  // Counted from the end, so that loading earlier partitions leaves the chunks as they are.
  const chunkOf = (index: number): number => Math.floor((partitions.length - 1 - index) / size);
  const [newest = 0, oldest = -1] = useSettled(`${chunkOf(last)} ${chunkOf(first)}`, 40)
    .split(" ")
    .map(Number);
  const path = `${paths.graph(graph)}/grid`;
  const chunks = Array.from({ length: last < first ? 0 : oldest - newest + 1 }, (_, at) => {
    const end = partitions.length - (newest + at) * size;
    return partitions
      .slice(Math.max(0, end - size), Math.max(0, end))
      .map(({ partition }) => partition)
      .join();
  });
  const results = useQueries({
    queries: chunks.filter(Boolean).map((chunk) => ({
      queryKey: [path, { partitions: chunk, definition }],
      queryFn: ({ signal }: { signal: AbortSignal }) => get<Api["Grid"]>(path, { partitions: chunk }, signal),
      staleTime: 10_000,
    })),
  });
  const columns = new Map(
    results.flatMap(({ data }) => data?.columns.map(({ partition, cells }) => [partition, cells] as const) ?? []),
  );
  return { columns, failed: results.find(({ error, data }) => error && !data) };
}
