// The routes that list, describe, backfill, pause and resume graphs.
import * as z from "zod";
import { shownLabels } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import { workingDaemon } from "../../engine/coordination/lease-holders.js";
import { planBackfill, requestBackfill } from "../../features/backfills/request.js";
import type { AppContext } from "../../features/context.js";
import { labelsInUse } from "../../features/graphs/labels.js";
import { findGraph, outlineOf } from "../../features/graphs/outline.js";
import { graphOverview, listedGraphs } from "../../features/graphs/status.js";
import { listedRunsAt } from "../../features/runs/run-detail.js";
import { setPaused, switchEffect } from "../../features/schedules/pause.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { keyedPage, keyPaging, offsetPage, offsetPaging } from "../paging.js";
import { appliedOrThrow, route } from "../route.js";
import * as shapes from "../shapes.js";
import { effectOrThrow, filterOf, keysField, labelFields, previewFields, varsField } from "./fields.js";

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
    schedule: graph?.schedule?.text,
    trigger: graph?.trigger,
    recent: await listedRunsAt(app, name, recent),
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
      response: shapes.ReceiptOrSwitchEffect,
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
      query: { ...keyPaging(50), ...labelFields, q: z.string().trim().default("").describe("Part of a name") },
      response: shapes.GraphSummaries,
    },
    async ({ app, query: { cursor = "", limit, q, ...asked } }) => {
      const matching = (await listedGraphs(app, filterOf(asked))).filter(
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
      response: shapes.Graph,
    },
    async ({ app, params, query }) => {
      const { nodes, vars, keying } = await findGraph(app, params.graph);
      const { items, next } = offsetPage(nodes, query);
      return {
        ...(await summarize(app, params.graph)),
        vars,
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
      response: shapes.Labels,
    },
    ({ app }) => labelsInUse(app),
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
        vars: varsField,
        keys: keysField,
        max_active: z.int().min(1).max(limits.activeRuns).optional(),
        newest_first: z.boolean().optional(),
        ...previewFields,
      }),
      response: shapes.BackfillPlan,
    },
    async ({ app, reader, params: { graph }, body: { dry_run, preview, ...asked } }) => {
      const plan = await planBackfill(reader, { graph, ...asked });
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
  pauseRoute("pause", "Stop a graph's schedule from firing"),
  pauseRoute("resume", "Let a paused schedule fire again"),
];
