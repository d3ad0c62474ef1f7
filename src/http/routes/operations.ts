// The routes that concern the whole store: problems, pools, workers, backfills, requests and State.
import * as z from "zod";
import { putAwaited } from "../../control/approvals.js";
import { attentionOf } from "../../control/attention.js";
import { backfillCancelEffect, cancelBackfill } from "../../control/backfill-cancel.js";
import { listBackfills } from "../../control/backfill-status.js";
import { poolStatuses, workerStatuses } from "../../control/capacity.js";
import type { Control } from "../../control/control.js";
import { listRequests } from "../../control/receipts.js";
import { windUpUnserved } from "../../engine/wind-up.js";
import { UsageError } from "../../model/errors.js";
import { byKey, byPlace, keyedPage, placedPage } from "../paging.js";
import { granted, route } from "../route.js";
import * as shapes from "../shapes.js";
import { previewing } from "./choices.js";

const listing = { method: "get", query: byPlace() } as const;
const newestBackfills = async (control: Control) => (await listBackfills(control)).reverse();

export const operationRoutes = [
  route(
    {
      ...listing,
      id: "listConcerns",
      path: "/attention",
      summary: "What needs a person, worst first",
      answer: shapes.Concerns,
    },
    async ({ control, query }) => {
      const { concerns, partlyExamined } = await attentionOf(control);
      return {
        ...placedPage(concerns, query),
        partly_examined: partlyExamined.length > 0 ? partlyExamined : undefined,
      };
    },
  ),
  route(
    { ...listing, id: "listPools", path: "/pools", summary: "What waits and runs in each pool", answer: shapes.Pools },
    async ({ control, query }) => placedPage(await poolStatuses(control), query),
  ),
  route(
    {
      ...listing,
      id: "listWorkers",
      path: "/workers",
      summary: "The processes that are at work on the store",
      answer: shapes.Workers,
    },
    async ({ control, query }) => placedPage(await workerStatuses(control), query),
  ),
  route(
    {
      ...listing,
      id: "listBackfills",
      path: "/backfills",
      summary: "The backfills, newest first",
      answer: shapes.Backfills,
    },
    async ({ control, query }) => placedPage(await newestBackfills(control), query),
  ),
  route(
    {
      id: "cancelBackfill",
      method: "post",
      path: "/backfills/{backfill}/cancel",
      summary: "End a backfill, and cancel its active runs",
      body: z.strictObject(previewing),
      answer: shapes.CancelledBackfillOrEffect,
    },
    async ({ control, params: { backfill }, body }) => {
      if (body.dry_run) return backfillCancelEffect(control, backfill);
      const runs = await cancelBackfill(control, backfill, body);
      await windUpUnserved(control, runs);
      return { backfill, state: "cancelled", runs: runs.length } as const;
    },
  ),
  route(
    {
      id: "listRequests",
      method: "get",
      path: "/requests",
      summary: "Who did what, newest first",
      query: byKey(),
      answer: shapes.Requests,
    },
    async ({ control, query: { cursor, limit } }) =>
      keyedPage(await listRequests(control, limit + 1, cursor), limit, ({ id }) => id),
  ),
  route(
    {
      id: "putState",
      method: "put",
      path: "/state/{state}/{key}",
      summary: "Write a key that a published state_key node names: a webhook, or an approval",
      body: z.unknown().describe("The value: any JSON"),
      answer: shapes.Receipt,
    },
    async ({ control, params, json }) => {
      if (json === undefined) throw new UsageError("the body is the key's value; send any JSON, such as true");
      return granted(await putAwaited(control, params, json));
    },
  ),
];
