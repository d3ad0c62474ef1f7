import * as z from "zod";
import { limits } from "../../core/limits.js";
import { findGraph } from "../../features/graphs/outline.js";
import { publishedDefinition } from "../../features/publishing/published.js";
import { cancelAndFinalize, cancelEffect } from "../../features/runs/cancel.js";
import { findRun, newestRuns, resolveRunName } from "../../features/runs/find.js";
import { runDetail, staleNodesOf } from "../../features/runs/run-detail.js";
import { summariesWithoutVars } from "../../features/runs/run-lists.js";
import { start, startEffect } from "../../features/runs/start.js";
import { currentStored } from "../../features/staleness/current-definition.js";
import { keyedPage, keyPaging, offsetPage, offsetPaging } from "../paging.js";
import { appliedOrThrow, route } from "../route.js";
import { effectOrThrow, keysField, previewFields, varsField, varsInQuery } from "./fields.js";

const path = "/graphs/{graph}/runs/{partition}";

export const runRoutes = [
  route(
    {
      id: "listRuns",
      method: "get",
      path: "/graphs/{graph}/runs",
      summary: "A graph's runs, latest partition first",
      query: keyPaging(),
      response: "RunSummaries",
    },
    async ({ app, params, query: { cursor, limit } }) => {
      await findGraph(app, params.graph);
      const runs = await newestRuns(app, params.graph, limit + 1, cursor);
      return keyedPage(await summariesWithoutVars(app, runs), limit, ({ partition }) => partition);
    },
  ),
  route(
    {
      id: "getRun",
      method: "get",
      path,
      summary: "A run, with a page of its nodes",
      query: offsetPaging(limits.pageNodes, limits.pageNodes),
      response: "Run",
    },
    async ({ app, params, query }) => {
      const run = await runDetail(app, await resolveRunName(app, params.graph, params.partition));
      const { items: nodes, next } = offsetPage(run.nodes, query);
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
      summary: "The nodes that bringing a partition up to date would run, and why",
      query: { ...offsetPaging(limits.pageNodes, limits.pageNodes), vars: varsInQuery },
      response: "Plan",
    },
    async ({ app, params, query }) => {
      const name = await resolveRunName(app, params.graph, params.partition);
      if (!(await currentStored(app, name))) await publishedDefinition(app, name.graph);
      const plan = await staleNodesOf(app, name, query.vars);
      return offsetPage(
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
        stale: z.boolean().optional().describe("If the run exists, bring it up to date"),
        vars: varsField,
        keys: keysField,
        ...previewFields,
      }),
      response: "ReceiptOrStartEffect",
    },
    async ({ app, reader, params, body }) => {
      await publishedDefinition(app, params.graph);
      if (body.dry_run) return effectOrThrow(await startEffect(reader, params.graph, [params.partition], body));
      return appliedOrThrow(await start(app, params.graph, [params.partition], body));
    },
  ),
  route(
    {
      id: "cancel",
      method: "post",
      path: `${path}/cancel`,
      summary: "Cancel an active run, and stop its tasks",
      body: z.strictObject(previewFields),
      response: "ReceiptOrCancelEffect",
    },
    async ({ app, params, body }) => {
      const { ref } = await findRun(app, params.graph, params.partition);
      return body.dry_run
        ? effectOrThrow(await cancelEffect(app, ref))
        : appliedOrThrow(await cancelAndFinalize(app, ref, body));
    },
  ),
];
