// The routes that list, describe, backfill, pause and resume graphs, and the one that accepts stale results.

import * as z from "zod";
import { shownLabels } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import { formatDays } from "../../core/partitions/calendar.js";
import { checkSelection } from "../../core/runs/selection.js";
import { chosenPartitions } from "../../core/schedules/timeline.js";
import { workingDaemon } from "../../engine/coordination/lease-holders.js";
import { planBackfill, requestBackfill } from "../../features/backfills/request.js";
import type { AppContext } from "../../features/context.js";
import { findGraph, labelsInUse, outlineOf } from "../../features/graphs/outline.js";
import { graphOverview, listedGraphs } from "../../features/graphs/status.js";
import { expandKeys } from "../../features/partition-keys/expand.js";
import { notPublishedMessage } from "../../features/publishing/published.js";
import { runsAt, summariesWithoutVars } from "../../features/runs/run-lists.js";
import { setPaused, switchEffect } from "../../features/schedules/pause.js";
import { accept, acceptEffect, countResults } from "../../features/staleness/accept.js";
import { currentStored } from "../../features/staleness/current-definition.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { NotFoundError } from "../../util/errors.js";
import { keyedPage, keyPaging, offsetPage, offsetPaging } from "../paging.js";
import { appliedOrThrow, route } from "../route.js";
import { effectOrThrow, filterOf, keysField, labelFields, previewFields, searchField, varsField } from "./fields.js";

const recentRuns = 30;

async function summarize(app: AppContext, name: string) {
  const graph = await findGraph(app, name).catch(ignoreUnreadable);
  const { status, recent } = await graphOverview(app, name, recentRuns);
  return {
    ...status,
    description: graph?.description,
    ...(graph && shownLabels(graph)),
    keyed: graph?.keying && (true as const),
    partition: graph?.partitioning.kind,
    timezone: graph?.partitioning.timezone,
    days: graph?.partitioning.days && formatDays(graph.partitioning.days),
    week_start: graph?.partitioning.weekStart,
    schedule: graph?.schedule?.text,
    trigger: graph?.trigger,
    recent: await summariesWithoutVars(app, await runsAt(app, name, recent)),
  };
}

const pauseRoute = (operation: "pause" | "resume", summary: string) =>
  route(
    {
      id: operation,
      method: "post",
      path: `/graphs/{graph}/${operation}`,
      summary,
      body: z.strictObject(previewFields),
      response: "ReceiptOrSwitchEffect",
    },
    async ({ app, params, body }) => {
      await findGraph(app, params.graph);
      if (body.dry_run) return effectOrThrow(await switchEffect(app, params.graph, operation === "pause"));
      return appliedOrThrow(await setPaused(app, params.graph, operation === "pause", body));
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
      query: { ...keyPaging(50), ...labelFields, q: searchField("the graph's name") },
      response: "GraphSummaries",
    },
    async ({ app, query: { cursor = "", limit, q, ...options } }) => {
      const matching = (await listedGraphs(app, filterOf(options))).filter(
        (name) => name >= cursor && name.includes(q.toLowerCase()),
      );
      const page = keyedPage(matching, limit, (name) => name);
      return { ...page, items: await Promise.all(page.items.map((name) => summarize(app, name))) };
    },
  ),
  route(
    {
      id: "getGraph",
      method: "get",
      path: "/graphs/{graph}",
      summary: "A graph, with a page of its nodes",
      query: offsetPaging(limits.pageNodes, limits.pageNodes),
      response: "Graph",
    },
    async ({ app, params, query }) => {
      const { nodes, vars, keying, partitioning } = await findGraph(app, params.graph);
      const { items, next } = offsetPage(nodes, query);
      return {
        ...(await summarize(app, params.graph)),
        vars,
        except: partitioning.except && [...partitioning.except],
        keys_from: keying && "from" in keying ? keying.from : undefined,
        node_count: nodes.length,
        nodes: items.map(outlineOf),
        next,
      };
    },
  ),
  route(
    {
      id: "listLabels",
      method: "get",
      path: "/labels",
      summary: "The owners and tags of all graphs and nodes",
      response: "Labels",
    },
    ({ app }) => labelsInUse(app),
  ),
  route(
    {
      id: "backfill",
      method: "post",
      path: "/graphs/{graph}/backfills",
      summary: "Start a backfill, in which a daemon runs a range of partitions",
      body: z.strictObject({
        from: z.string(),
        to: z.string(),
        stale: z.boolean().optional(),
        failed: z.boolean().optional(),
        all: z.boolean().optional(),
        only: names,
        rerun: names,
        vars: varsField,
        keys: keysField,
        max_active: z.int().min(1).max(limits.activeRuns).optional(),
        newest_first: z.boolean().optional(),
        ...previewFields,
      }),
      response: "BackfillPlan",
    },
    async ({ app, reader, params: { graph }, body: { dry_run, preview, ...options } }) => {
      const plan = await planBackfill(reader, { graph, ...options });
      const { request, work, left, leftFailed, keys, warning } = plan;
      const backfill = dry_run ? undefined : (await requestBackfill(app, plan, { preview })).id;
      const { from, to } = request;
      return {
        backfill,
        graph,
        from,
        to,
        total: work.length,
        key_count: keys,
        warning,
        left,
        left_failed: leftFailed,
        work: work.slice(0, limits.pageItems),
        var_groups: plan.vars.slice(0, limits.pageItems),
        under_way: plan.underWay,
        served: (await workingDaemon(app.records, app.platform)) !== undefined,
        preview: plan.preview,
      };
    },
  ),
  route(
    {
      id: "accept",
      method: "post",
      path: "/graphs/{graph}/accept",
      summary: "Declare that stale results are still correct under the current code",
      body: z.strictObject({
        partition: z.string().optional().describe("Defaults to the latest partition that has ended"),
        from: z.string().optional().describe("With `to`, selects a range instead of one partition"),
        to: z.string().optional(),
        only: z.array(z.string()).min(1).optional().describe("Selects these nodes and their upstreams"),
        keys: keysField,
        ...previewFields,
      }),
      response: "Acceptance",
    },
    async ({ app, params, body: { only, keys, dry_run, preview, ...times } }) => {
      const graph = await findGraph(app, params.graph);
      checkSelection(graph, { only });
      const { partitions } = await expandKeys(
        app,
        graph,
        chosenPartitions(graph, times, app.platform.clock.now()),
        keys,
      );
      const current = await currentStored(app, { graph: graph.name, partition: partitions.at(-1) ?? "none" });
      if (!current) throw new NotFoundError(await notPublishedMessage(app, graph.name));
      const request = { definition: current, dirs: current.dirs, partitions, only, preview };
      const { rows, ...previewed } = dry_run ? await acceptEffect(app, request) : { rows: await accept(app, request) };
      return { ...countResults(rows), nodes: rows.slice(0, limits.pageItems), ...previewed };
    },
  ),
  pauseRoute("pause", "Pause a graph's schedule and triggers"),
  pauseRoute("resume", "Resume a graph's schedule and triggers"),
];
