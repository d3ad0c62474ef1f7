// The routes that concern the whole store: problems, pools, workers, backfills, requests and State.
import * as z from "zod";
import { putAwaited } from "../../features/approvals/awaited-keys.js";
import { backfillCancelEffect, cancelBackfill } from "../../features/backfills/cancel.js";
import { listBackfills } from "../../features/backfills/status.js";
import type { AppContext } from "../../features/context.js";
import { listProblems } from "../../features/health/problems.js";
import { poolStatuses, workerStatuses } from "../../features/pools/pools.js";
import { finalizeUnserved } from "../../features/runs/finalize.js";
import { listRequests } from "../../features/runs/request-list.js";
import { UsageError } from "../../util/errors.js";
import { keyedPage, keyPaging, offsetPage, offsetPaging } from "../paging.js";
import { appliedOrThrow, route } from "../route.js";
import * as shapes from "../shapes.js";
import { previewFields } from "./fields.js";

const listing = { method: "get", query: offsetPaging() } as const;
const newestBackfills = async (app: AppContext) => (await listBackfills(app)).reverse();

export const storeRoutes = [
  route(
    {
      ...listing,
      id: "listConcerns",
      path: "/attention",
      summary: "What needs a person, worst first",
      response: shapes.Concerns,
    },
    async ({ app, query }) => {
      const { concerns, partlyExamined } = await listProblems(app);
      return {
        ...offsetPage(concerns, query),
        partly_examined: partlyExamined.length > 0 ? partlyExamined : undefined,
      };
    },
  ),
  route(
    {
      ...listing,
      id: "listPools",
      path: "/pools",
      summary: "What waits and runs in each pool",
      response: shapes.Pools,
    },
    async ({ app, query }) => offsetPage(await poolStatuses(app), query),
  ),
  route(
    {
      ...listing,
      id: "listWorkers",
      path: "/workers",
      summary: "The processes that are at work on the store",
      response: shapes.Workers,
    },
    async ({ app, query }) => offsetPage(await workerStatuses(app), query),
  ),
  route(
    {
      ...listing,
      id: "listBackfills",
      path: "/backfills",
      summary: "The backfills, newest first",
      response: shapes.Backfills,
    },
    async ({ app, query }) => offsetPage(await newestBackfills(app), query),
  ),
  route(
    {
      id: "cancelBackfill",
      method: "post",
      path: "/backfills/{backfill}/cancel",
      summary: "End a backfill, and cancel its active runs",
      body: z.strictObject(previewFields),
      response: shapes.CancelledBackfillOrEffect,
    },
    async ({ app, params: { backfill }, body }) => {
      if (body.dry_run) return backfillCancelEffect(app, backfill);
      const runs = await cancelBackfill(app, backfill, body);
      await finalizeUnserved(app, runs);
      return { backfill, state: "cancelled", runs: runs.length } as const;
    },
  ),
  route(
    {
      id: "listRequests",
      method: "get",
      path: "/requests",
      summary: "Who did what, newest first",
      query: keyPaging(),
      response: shapes.Requests,
    },
    async ({ app, query: { cursor, limit } }) =>
      keyedPage(await listRequests(app, limit + 1, cursor), limit, ({ id }) => id),
  ),
  route(
    {
      id: "putState",
      method: "put",
      path: "/state/{state}/{key}",
      summary: "Write a key that a published state_key node names: a webhook, or an approval",
      body: z.unknown().describe("The value: any JSON"),
      response: shapes.Receipt,
    },
    async ({ app, params, json }) => {
      if (json === undefined) throw new UsageError("the body is the key's value; send any JSON, such as true");
      return appliedOrThrow(await putAwaited(app, params, json));
    },
  ),
];
