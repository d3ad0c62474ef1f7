// The routes of a graph's grids: their columns, rows and cells.
import * as z from "zod";
import type { Graph } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import { edgePartition, normalizePartition, resolvePartition } from "../../core/partitions/partition.js";
import { partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import { latestIn } from "../../core/schedules/timeline.js";
import type { AppContext } from "../../features/context.js";
import { gridColumns, gridPartitions } from "../../features/graphs/grid.js";
import { keyColumns, knownKeys } from "../../features/graphs/key-grid.js";
import { findGraph } from "../../features/graphs/outline.js";
import { requireKeys } from "../../features/partition-keys/expand.js";
import { checkTimeName } from "../../features/runs/find.js";
import { UsageError } from "../../util/errors.js";
import { keyedPage, keyPaging } from "../paging.js";
import { route } from "../route.js";
import { keyField, listHelp, searchField, splitList } from "./fields.js";

const until = z.string().optional().describe("The latest period to include, such as 2026-09-15 or 2026-09");
const partitions = z.string().describe(listHelp);

const lastOf = (graph: Graph, typed = "latest"): string | undefined =>
  typed === "latest" ? undefined : edgePartition(normalizePartition(typed), graph.partitioning, "last");

/** Resolves the requested partitions. @throws UsageError if the grid would have too many cells. */
async function columnsIn(app: AppContext, graph: Graph, list: string, rows: number): Promise<string[]> {
  const requested = splitList(list);
  const most = Math.min(limits.pageItems, Math.floor(limits.gridCells / rows));
  if (requested.length > most)
    throw new UsageError(
      `a grid has at most ${limits.gridCells} cells, so ask for up to ${most} partitions of this graph`,
    );
  const columns = requested.map((typed) =>
    timeOf(typed) === "latest"
      ? withKey(latestIn(graph, app.platform.clock.now()), partitionKeyOf(normalizePartition(typed)))
      : resolvePartition(typed, graph.partitioning),
  );
  for (const partition of columns) await checkTimeName(app, graph, partition);
  return columns;
}

export const gridRoutes = [
  route(
    {
      id: "listPartitions",
      method: "get",
      path: "/graphs/{graph}/partitions",
      summary: "The partitions that have a run or could have one, latest first",
      query: {
        ...keyPaging(),
        until,
        key: keyField.optional().describe("A partition key. By default only the periods are listed"),
      },
      response: "Partitions",
    },
    async ({ app, params, query: { cursor, limit, until, key } }) => {
      const graph = await findGraph(app, params.graph);
      if (key !== undefined) requireKeys(graph);
      const found = await gridPartitions(app, graph, limit + 1, cursor ?? lastOf(graph, until), key);
      return keyedPage(found, limit, ({ partition }) => partition);
    },
  ),
  route(
    {
      id: "getGrid",
      method: "get",
      path: "/graphs/{graph}/grid",
      summary: "The state of each node in the given partitions, including stale and missing",
      query: {
        partitions,
        key: keyField.optional().describe("The partition key for partitions that name only a period"),
      },
      response: "Grid",
    },
    async ({ app, params, query }) => {
      const graph = await findGraph(app, params.graph);
      if (query.key !== undefined) requireKeys(graph);
      const requested = (await columnsIn(app, graph, query.partitions, graph.nodes.length)).map((partition) =>
        withKey(timeOf(partition), partitionKeyOf(partition) ?? query.key),
      );
      return { nodes: graph.nodes.map(({ name }) => name), columns: await gridColumns(app, graph, requested) };
    },
  ),
  route(
    {
      id: "listKeys",
      method: "get",
      path: "/graphs/{graph}/keys",
      summary: "A graph's current and recent partition keys, by name",
      query: { ...keyPaging(), until, q: searchField("the partition key") },
      response: "Keys",
    },
    async ({ app, params, query: { cursor = "", limit, until, q } }) => {
      const graph = await findGraph(app, params.graph);
      requireKeys(graph);
      const { all, current, warning } = await knownKeys(app, graph, lastOf(graph, until));
      const part = q.toLowerCase();
      const matching = all.filter((each) => each >= cursor && each.toLowerCase().includes(part));
      const { items, next } = keyedPage(matching, limit, (each) => each);
      return { items: items.map((key) => ({ key, current: current.has(key) })), next, count: current.size, warning };
    },
  ),
  route(
    {
      id: "getKeyGrid",
      method: "get",
      path: "/graphs/{graph}/key-grid",
      summary: "The state of the run of each given partition key at each given period",
      query: {
        partitions,
        keys: z.string().transform(splitList).pipe(z.array(keyField).max(limits.pageItems)).describe(listHelp),
      },
      response: "KeyGrid",
    },
    async ({ app, params, query: { partitions, keys } }) => {
      const graph = await findGraph(app, params.graph);
      requireKeys(graph);
      const times = (await columnsIn(app, graph, partitions, keys.length)).map(timeOf);
      return { keys, columns: await keyColumns(app, graph, times, keys) };
    },
  ),
];
