// The routes that concern the whole store: problems, pools, tasks, workers, backfills, requests and State.

import * as z from "zod";
import { putAwaited } from "../../features/approvals/gates.js";
import { backfillCancelEffect, cancelBackfill } from "../../features/backfills/cancel.js";
import { listBackfills } from "../../features/backfills/status.js";
import { listProblems } from "../../features/health/problems.js";
import { poolStatuses, workerStatuses } from "../../features/pools/pools.js";
import { listTasks } from "../../features/pools/task-list.js";
import { finalizeUnserved } from "../../features/runs/finalize.js";
import { listRequests } from "../../features/runs/request-list.js";
import { UsageError } from "../../util/errors.js";
import { keyedPage, keyPaging, offsetPage, offsetPaging } from "../paging.js";
import { appliedOrThrow, route } from "../route.js";
import { previewFields } from "./fields.js";

const listing = { method: "get", query: offsetPaging() } as const;

export const storeRoutes = [
  route(
    {
      ...listing,
      id: "listConcerns",
      path: "/attention",
      summary: "The problems that need attention, worst first",
      response: "Concerns",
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
      summary: "The number of waiting and running tasks in each pool",
      response: "Pools",
    },
    async ({ app, query }) => offsetPage(await poolStatuses(app), query),
  ),
  route(
    {
      id: "listTasks",
      method: "get",
      path: "/tasks",
      summary: "The running and waiting tasks, with what each waits for",
      query: { ...offsetPaging(), pool: z.string().optional(), state: z.enum(["running", "waiting"]).optional() },
      response: "Tasks",
    },
    async ({ app, query }) => {
      const { items, more } = await listTasks(app, query);
      return { items, next: more > 0 ? String(query.cursor + query.limit) : undefined };
    },
  ),
  route(
    {
      ...listing,
      id: "listWorkers",
      path: "/workers",
      summary: "The live processes that use the store",
      response: "Workers",
    },
    async ({ app, query }) => offsetPage(await workerStatuses(app), query),
  ),
  route(
    {
      ...listing,
      id: "listBackfills",
      path: "/backfills",
      summary: "The backfills, newest first",
      response: "Backfills",
    },
    async ({ app, query }) => offsetPage((await listBackfills(app)).reverse(), query),
  ),
  route(
    {
      id: "cancelBackfill",
      method: "post",
      path: "/backfills/{backfill}/cancel",
      summary: "Cancel a backfill and its active runs",
      body: z.strictObject(previewFields),
      response: "CancelledBackfillOrEffect",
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
      summary: "The requests and who sent them, newest first",
      query: keyPaging(),
      response: "Requests",
    },
    async ({ app, query: { cursor, limit } }) =>
      keyedPage(await listRequests(app, limit + 1, cursor), limit, ({ id }) => id),
  ),
  route(
    {
      id: "putState",
      method: "put",
      path: "/state/{state}/{key}",
      summary: "Write a State key that a published state_key node waits for, from a webhook or as an approval",
      body: z.unknown().describe("The value: any JSON"),
      response: "Receipt",
    },
    async ({ app, params, json }) => {
      if (json === undefined) throw new UsageError("the body is the key's value; send any JSON, such as true");
      return appliedOrThrow(await putAwaited(app, params, json));
    },
  ),
];
