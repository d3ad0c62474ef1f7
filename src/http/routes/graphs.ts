import * as z from "zod";
import { planBackfill, sameBackfill, startBackfill } from "../../control/backfills.js";
import type { Control } from "../../control/control.js";
import { graphNames, newestRuns } from "../../control/find.js";
import { gridColumns, partitionsOf } from "../../control/grid.js";
import { findGraph, outlineOf } from "../../control/outline.js";
import { setPaused } from "../../control/pause.js";
import { graphStatus, summaryOf } from "../../control/status.js";
import { UsageError } from "../../model/errors.js";
import { limits } from "../../model/limits.js";
import { compactKey, edgeOf, resolveKey } from "../../model/partition.js";
import { latestIn } from "../../model/timeline.js";
import { unlessUnreadable } from "../../records/definitions.js";
import { byKey, byPlace, keyedPage, placedPage } from "../paging.js";
import { granted, route } from "../route.js";
import * as shapes from "../shapes.js";

const recentRuns = 30;

async function summarize(control: Control, name: string) {
  const graph = await findGraph(control, name).catch(unlessUnreadable);
  return {
    ...(await graphStatus(control, name)),
    description: graph?.description,
    partition: graph?.partitioning.kind,
    timezone: graph?.partitioning.timezone,
    schedule: graph?.schedule?.text,
    trigger: graph?.trigger,
    recent: (await newestRuns(control, name, recentRuns)).reverse().map((listed) => summaryOf(listed, listed.run)),
  };
}

const switchRoute = (verb: "pause" | "resume", summary: string) =>
  route(
    { id: verb, method: "post", path: `/graphs/{graph}/${verb}`, summary, answer: shapes.Receipt },
    async ({ control, params }) => {
      await findGraph(control, params.graph);
      return granted(await setPaused(control, params.graph, verb === "pause"));
    },
  );

const names = z.array(z.string()).min(1).optional();

export const graphRoutes = [
  route(
    {
      id: "listGraphs",
      method: "get",
      path: "/graphs",
      summary: "The graphs that are published or have runs, by name",
      query: { ...byKey(50), q: z.string().default("").describe("Part of a name") },
      answer: shapes.GraphSummaries,
    },
    async ({ control, query: { cursor = "", limit, q } }) => {
      const matching = (await graphNames(control)).filter((name) => name >= cursor && name.includes(q.toLowerCase()));
      const page = keyedPage(matching, limit, (name) => name);
      return { ...page, items: await Promise.all(page.items.map((name) => summarize(control, name))) };
    },
  ),
  route(
    {
      id: "getGraph",
      method: "get",
      path: "/graphs/{graph}",
      summary: "A graph, with a page of its nodes",
      query: byPlace(limits.pageNodes, limits.pageNodes),
      answer: shapes.Graph,
    },
    async ({ control, params, query }) => {
      const { nodes } = await findGraph(control, params.graph);
      const { items, next } = placedPage(nodes, query);
      return {
        ...(await summarize(control, params.graph)),
        node_count: nodes.length,
        nodes: items.map(outlineOf),
        next,
      };
    },
  ),
  route(
    {
      id: "listPartitions",
      method: "get",
      path: "/graphs/{graph}/partitions",
      summary: "The partitions that have a run or could have one, latest first",
      query: { ...byKey(), until: z.string().optional().describe("The latest to list, as in 2026-09-15 or 2026-09") },
      answer: shapes.Partitions,
    },
    async ({ control, params, query: { cursor, limit, until } }) => {
      const graph = await findGraph(control, params.graph);
      const last =
        until === undefined || until === "latest" ? undefined : edgeOf(compactKey(until), graph.partitioning, "last");
      const found = await partitionsOf(control, graph, limit + 1, cursor ?? last);
      return keyedPage(found, limit, ({ partition }) => partition);
    },
  ),
  route(
    {
      id: "getGrid",
      method: "get",
      path: "/graphs/{graph}/grid",
      summary: "The state of each node in some partitions, stale and missing included",
      query: { partitions: z.string().describe("Keys, with commas between them") },
      answer: shapes.Grid,
    },
    async ({ control, params, query }) => {
      const graph = await findGraph(control, params.graph);
      const partitions = query.partitions
        .split(",")
        .map((typed) =>
          typed === "latest" ? latestIn(graph, control.world.clock.now()) : resolveKey(typed, graph.partitioning),
        );
      const most = Math.min(limits.pageItems, Math.floor(limits.gridCells / graph.nodes.length));
      if (partitions.length > most)
        throw new UsageError(
          `a grid has up to ${limits.gridCells} cells, so ask for up to ${most} partitions of this graph`,
        );
      return { nodes: graph.nodes.map(({ name }) => name), columns: await gridColumns(control, graph, partitions) };
    },
  ),
  route(
    {
      id: "backfill",
      method: "post",
      path: "/graphs/{graph}/backfills",
      summary: "Have a daemon make a range of partitions",
      body: z.strictObject({
        from: z.string(),
        to: z.string(),
        stale: z.boolean().optional(),
        failed: z.boolean().optional(),
        all: z.boolean().optional(),
        only: names,
        rerun: names,
        max_active: z.int().min(1).max(limits.activeRuns).optional(),
        newest_first: z.boolean().optional(),
        dry_run: z.boolean().optional(),
      }),
      answer: shapes.BackfillPlan,
    },
    async ({ control, reader, params: { graph }, body: { dry_run, ...asked } }) => {
      const plan = await planBackfill(reader, { graph, ...asked });
      const { request, work, left, leftFailed } = plan;
      const backfill = dry_run
        ? undefined
        : ((await sameBackfill(control, request)) ??
          (work.length > 0 ? await startBackfill(control, plan) : undefined));
      const { from, to } = request;
      return {
        backfill,
        graph,
        from,
        to,
        total: work.length,
        left,
        left_failed: leftFailed,
        work: work.slice(0, limits.pageItems),
      };
    },
  ),
  switchRoute("pause", "Stop a graph's schedule from firing"),
  switchRoute("resume", "Let a paused schedule fire again"),
];
