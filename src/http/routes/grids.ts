// The routes of a graph's grids: their columns, rows and cells.
import * as z from "zod";
import type { Control } from "../../control/control.js";
import { gridColumns, partitionsOf } from "../../control/grid.js";
import { keyColumns, knownKeys } from "../../control/key-grid.js";
import { requireKeys } from "../../control/keyed.js";
import { findGraph } from "../../control/outline.js";
import { checkTimeName } from "../../control/time-names.js";
import { UsageError } from "../../model/errors.js";
import type { Graph } from "../../model/graph.js";
import { keyOf, timeOf, withKey } from "../../model/keyed.js";
import { limits } from "../../model/limits.js";
import { compactKey, edgeOf, resolveKey } from "../../model/partition.js";
import { latestIn } from "../../model/timeline.js";
import { byKey, keyedPage } from "../paging.js";
import { route } from "../route.js";
import * as shapes from "../shapes.js";
import { itemsIn, key, listHelp } from "./choices.js";

const until = z.string().optional().describe("The latest time to look at, as in 2026-09-15 or 2026-09");
const partitions = z.string().describe(listHelp);

const lastOf = (graph: Graph, typed = "latest"): string | undefined =>
  typed === "latest" ? undefined : edgeOf(compactKey(typed), graph.partitioning, "last");

/** Resolves the requested partitions. @throws UsageError if the grid would have too many cells. */
async function columnsIn(control: Control, graph: Graph, list: string, rows: number): Promise<string[]> {
  const asked = itemsIn(list);
  const most = Math.min(limits.pageItems, Math.floor(limits.gridCells / rows));
  if (asked.length > most)
    throw new UsageError(
      `a grid has up to ${limits.gridCells} cells, so ask for up to ${most} partitions of this graph`,
    );
  const columns = asked.map((typed) =>
    timeOf(typed) === "latest"
      ? withKey(latestIn(graph, control.world.clock.now()), keyOf(compactKey(typed)))
      : resolveKey(typed, graph.partitioning),
  );
  for (const partition of columns) await checkTimeName(control, graph, partition);
  return columns;
}

export const gridRoutes = [
  route(
    {
      id: "listPartitions",
      method: "get",
      path: "/graphs/{graph}/partitions",
      summary: "The partitions that have a run or could have one, latest first",
      query: { ...byKey(), until, key: key.optional().describe("Without it, a graph with keys lists its times") },
      answer: shapes.Partitions,
    },
    async ({ control, params, query: { cursor, limit, until, key } }) => {
      const graph = await findGraph(control, params.graph);
      if (key !== undefined) requireKeys(graph);
      const found = await partitionsOf(control, graph, limit + 1, cursor ?? lastOf(graph, until), key);
      return keyedPage(found, limit, ({ partition }) => partition);
    },
  ),
  route(
    {
      id: "getGrid",
      method: "get",
      path: "/graphs/{graph}/grid",
      summary: "The state of each node in some partitions, stale and missing included",
      query: { partitions, key: key.optional().describe("The key of each partition that is given as a time alone") },
      answer: shapes.Grid,
    },
    async ({ control, params, query }) => {
      const graph = await findGraph(control, params.graph);
      if (query.key !== undefined) requireKeys(graph);
      const asked = (await columnsIn(control, graph, query.partitions, graph.nodes.length)).map((partition) =>
        withKey(timeOf(partition), keyOf(partition) ?? query.key),
      );
      return { nodes: graph.nodes.map(({ name }) => name), columns: await gridColumns(control, graph, asked) };
    },
  ),
  route(
    {
      id: "listKeys",
      method: "get",
      path: "/graphs/{graph}/keys",
      summary: "The keys that a graph has, or had lately, by name",
      query: { ...byKey(), until, q: z.string().trim().default("").describe("Part of a key") },
      answer: shapes.Keys,
    },
    async ({ control, params, query: { cursor = "", limit, until, q } }) => {
      const graph = await findGraph(control, params.graph);
      requireKeys(graph);
      const { all, current, warning } = await knownKeys(control, graph, lastOf(graph, until));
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
      summary: "The state of the run of some keys at some times",
      query: {
        partitions,
        keys: z.string().transform(itemsIn).pipe(z.array(key).max(limits.pageItems)).describe(listHelp),
      },
      answer: shapes.KeyGrid,
    },
    async ({ control, params, query: { partitions, keys } }) => {
      const graph = await findGraph(control, params.graph);
      requireKeys(graph);
      const times = (await columnsIn(control, graph, partitions, keys.length)).map(timeOf);
      return { keys, columns: await keyColumns(control, graph, times, keys) };
    },
  ),
];
