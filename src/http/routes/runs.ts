// The routes that list, describe, start and cancel runs.
import * as z from "zod";
import { cancelEffect } from "../../control/cancel.js";
import { findRun, nameRun } from "../../control/find.js";
import { findGraph } from "../../control/outline.js";
import { publishedDefinition } from "../../control/published.js";
import { listedRuns, runDetail, staleIn } from "../../control/run-detail.js";
import { start, startEffect } from "../../control/start.js";
import { storedToday } from "../../control/today.js";
import { cancelAndWindUp } from "../../engine/wind-up.js";
import { limits } from "../../model/limits.js";
import { byKey, byPlace, keyedPage, placedPage } from "../paging.js";
import { granted, route } from "../route.js";
import * as shapes from "../shapes.js";
import { keys, previewed, previewing, vars, varsInQuery } from "./choices.js";

const path = "/graphs/{graph}/runs/{partition}";

export const runRoutes = [
  route(
    {
      id: "listRuns",
      method: "get",
      path: "/graphs/{graph}/runs",
      summary: "A graph's runs, latest partition first",
      query: byKey(),
      answer: shapes.RunSummaries,
    },
    async ({ control, params, query: { cursor, limit } }) => {
      await findGraph(control, params.graph);
      return keyedPage(await listedRuns(control, params.graph, limit + 1, cursor), limit, ({ partition }) => partition);
    },
  ),
  route(
    {
      id: "getRun",
      method: "get",
      path,
      summary: "A run, with a page of its nodes",
      query: byPlace(limits.pageNodes, limits.pageNodes),
      answer: shapes.Run,
    },
    async ({ control, params, query }) => {
      const run = await runDetail(control, await nameRun(control, params.graph, params.partition));
      const { items: nodes, next } = placedPage(run.nodes, query);
      return {
        ...run,
        node_count: run.nodes.length,
        nodes,
        critical_path: run.critical_path.slice(-limits.pageNodes),
        next,
      };
    },
  ),
  route(
    {
      id: "getPlan",
      method: "get",
      path: `${path}/plan`,
      summary: "What bringing a partition up to date would make, and why",
      query: { ...byPlace(limits.pageNodes, limits.pageNodes), vars: varsInQuery },
      answer: shapes.Plan,
    },
    async ({ control, params, query }) => {
      const name = await nameRun(control, params.graph, params.partition);
      if (!(await storedToday(control, name))) await publishedDefinition(control, name.graph);
      const plan = await staleIn(control, name, query.vars);
      return placedPage(
        Array.from(plan, ([node, { kind, reason }]) => ({ node, cause: kind, reason })),
        query,
      );
    },
  ),
  route(
    {
      id: "start",
      method: "post",
      path,
      summary: "Start a run of a published graph",
      body: z.strictObject({
        stale: z.boolean().optional().describe("Bring a run that exists up to date"),
        vars,
        keys,
        ...previewing,
      }),
      answer: shapes.ReceiptOrStartEffect,
    },
    async ({ control, reader, params, body }) => {
      await publishedDefinition(control, params.graph);
      if (body.dry_run) return previewed(await startEffect(reader, params.graph, [params.partition], body));
      return granted(await start(control, params.graph, [params.partition], body));
    },
  ),
  route(
    {
      id: "cancel",
      method: "post",
      path: `${path}/cancel`,
      summary: "Cancel an active run, and stop its tasks",
      body: z.strictObject(previewing),
      answer: shapes.ReceiptOrCancelEffect,
    },
    async ({ control, params, body }) => {
      const { ref } = await findRun(control, params.graph, params.partition);
      return body.dry_run
        ? previewed(await cancelEffect(control, ref))
        : granted(await cancelAndWindUp(control, ref, body));
    },
  ),
];
