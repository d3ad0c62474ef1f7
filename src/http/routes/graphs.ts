// The routes that list, describe, backfill, pause and resume graphs.
import * as z from "zod";
import { planBackfill, requestBackfill } from "../../control/backfills.js";
import type { Control } from "../../control/control.js";
import { graphOverview, listedGraphs } from "../../control/graph-status.js";
import { labelsInUse } from "../../control/labels.js";
import { findGraph, outlineOf } from "../../control/outline.js";
import { setPaused, switchEffect } from "../../control/pause.js";
import { listedRunsAt } from "../../control/run-detail.js";
import { shownLabels } from "../../model/graph.js";
import { limits } from "../../model/limits.js";
import { unlessUnreadable } from "../../records/definitions.js";
import { workingDaemon } from "../../records/holders.js";
import { byKey, byPlace, keyedPage, placedPage } from "../paging.js";
import { granted, route } from "../route.js";
import * as shapes from "../shapes.js";
import { filterOf, keys, labels, previewed, previewing, vars } from "./choices.js";

const recentRuns = 30;

async function summarize(control: Control, name: string) {
  const graph = await findGraph(control, name).catch(unlessUnreadable);
  const { status, recent } = await graphOverview(control, name, recentRuns);
  return {
    ...status,
    description: graph?.description,
    ...(graph && shownLabels(graph)),
    keyed: graph?.keying && (true as const),
    partition: graph?.partitioning.kind,
    timezone: graph?.partitioning.timezone,
    schedule: graph?.schedule?.text,
    trigger: graph?.trigger,
    recent: await listedRunsAt(control, name, recent),
  };
}

const switchRoute = (verb: "pause" | "resume", summary: string) =>
  route(
    {
      id: verb,
      method: "post",
      path: `/graphs/{graph}/${verb}`,
      summary,
      body: z.strictObject(previewing),
      answer: shapes.ReceiptOrSwitchEffect,
    },
    async ({ control, params, body }) => {
      await findGraph(control, params.graph);
      if (body.dry_run) return previewed(await switchEffect(control, params.graph, verb === "pause"));
      return granted(await setPaused(control, params.graph, verb === "pause", body));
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
      query: { ...byKey(50), ...labels, q: z.string().trim().default("").describe("Part of a name") },
      answer: shapes.GraphSummaries,
    },
    async ({ control, query: { cursor = "", limit, q, ...asked } }) => {
      const matching = (await listedGraphs(control, filterOf(asked))).filter(
        (name) => name >= cursor && name.includes(q.toLowerCase()),
      );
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
      const { nodes, vars, keying } = await findGraph(control, params.graph);
      const { items, next } = placedPage(nodes, query);
      return {
        ...(await summarize(control, params.graph)),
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
      answer: shapes.Labels,
    },
    ({ control }) => labelsInUse(control),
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
        vars,
        keys,
        max_active: z.int().min(1).max(limits.activeRuns).optional(),
        newest_first: z.boolean().optional(),
        ...previewing,
      }),
      answer: shapes.BackfillPlan,
    },
    async ({ control, reader, params: { graph }, body: { dry_run, preview, ...asked } }) => {
      const plan = await planBackfill(reader, { graph, ...asked });
      const { request, work, left, leftFailed, keys, warning } = plan;
      const backfill = dry_run ? undefined : (await requestBackfill(control, plan, { preview })).id;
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
        served: (await workingDaemon(control.records, control.world)) !== undefined,
        preview: plan.preview,
      };
    },
  ),
  switchRoute("pause", "Stop a graph's schedule from firing"),
  switchRoute("resume", "Let a paused schedule fire again"),
];
