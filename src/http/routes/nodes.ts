// The routes that inspect or change one node of a run.
import * as z from "zod";
import { type Node, nodeNamed } from "../../core/graph/graph.js";
import type { RunView } from "../../core/runs/run-view.js";
import { approve, decisionEffect, reject } from "../../features/approvals/decide.js";
import type { AppContext } from "../../features/context.js";
import { explainNode } from "../../features/explain/why.js";
import { findGraph } from "../../features/graphs/outline.js";
import { findRun, resolveRunName } from "../../features/runs/find.js";
import { historyOf, outputOf } from "../../features/runs/history.js";
import { mark, previewMark } from "../../features/runs/mark.js";
import { rerun, rerunEffect, rerunGraph } from "../../features/runs/rerun.js";
import { itemsOfMembers, memberStates, memberStatuses, withFullError } from "../../features/runs/run-detail.js";
import { liveWorkers } from "../../features/runs/status.js";
import { currentStored } from "../../features/staleness/current-definition.js";
import { jsonChild, jsonNull } from "../../util/json/text.js";
import { shellWord } from "../../util/text.js";
import { keyedPage, offsetPage, offsetPaging, wholeNumberField } from "../paging.js";
import { appliedOrThrow, route } from "../route.js";
import { effectOrThrow, previewFields, varsField } from "./fields.js";

export const nodePath = "/graphs/{graph}/runs/{partition}/nodes/{node}";

export async function findNode(
  app: AppContext,
  params: Readonly<Record<"graph" | "partition" | "node", string>>,
): Promise<[RunView, Node]> {
  const view = await findRun(app, params.graph, params.partition);
  return [view, nodeNamed(view.graph, params.node)];
}

export const nodeRoutes = [
  route(
    {
      id: "why",
      method: "get",
      path: nodePath,
      summary: "Why a node is in its state, and which commands would fix it",
      response: "Why",
    },
    async ({ app, params }) => {
      const name = await resolveRunName(app, params.graph, params.partition);
      const why = await explainNode(app, name, params.node, (each) => currentStored(app, each));
      const lineOf = (words: readonly string[]): string => ["freshet", ...words].map(shellWord).join(" ");
      return { ...why, mend: why.mend.map(lineOf), accept: why.accept && lineOf(why.accept) };
    },
  ),
  route(
    {
      id: "listOutcomes",
      method: "get",
      path: `${nodePath}/history`,
      summary: "A node's outcomes in a run, latest first",
      query: offsetPaging(),
      response: "Outcomes",
    },
    async ({ app, params, query }) => {
      const view = await findRun(app, params.graph, params.partition);
      return offsetPage((await historyOf(app, view, params.node)).reverse(), query);
    },
  ),
  route(
    {
      id: "listMembers",
      method: "get",
      path: `${nodePath}/members`,
      summary: "The members of a mapped node",
      query: { ...offsetPaging(), state: z.enum(memberStates).optional() },
      response: "Members",
    },
    async ({ app, params, query: { cursor, limit, state } }) => {
      const [view, node] = await findNode(app, params);
      const found = [];
      for (const member of memberStatuses(view, node, cursor, await liveWorkers(app, view)))
        if (member.state === (state ?? member.state) && found.push(member) > limit) break;
      const itemOf = await itemsOfMembers(app, view, node);
      const whole = await Promise.all(found.map((each) => withFullError(app, view, node, each)));
      const withItems = whole.map((each) => ({ ...each, item: itemOf(each.member) }));
      return keyedPage(withItems, limit, ({ member }) => String(member));
    },
  ),
  route(
    {
      id: "getOutput",
      method: "get",
      path: `${nodePath}/output`,
      summary: "A node's whole output, or after a failure or a cancel its last good one",
      query: { rerun: wholeNumberField.optional() },
      response: "application/json",
    },
    async ({ context, app, params, query }) => {
      const { output, task_id, outdated } = await outputOf(app, ...(await findNode(app, params)), query.rerun);
      return context.body(output, 200, {
        "content-type": "application/json",
        "content-length": String(Buffer.byteLength(output)),
        "freshet-task-id": task_id,
        ...(outdated && { "freshet-outdated": outdated }),
      });
    },
  ),
  route(
    {
      id: "rerun",
      method: "post",
      path: `${nodePath}/rerun`,
      summary: "Rerun a node",
      body: z.strictObject({
        latest: z
          .boolean()
          .optional()
          .describe("Move the run to the published definition. Defaults to true only under `freshet dev`"),
        vars: varsField,
        ...previewFields,
      }),
      response: "ReceiptOrEffect",
    },
    async ({ app, params, body }) => {
      const view = await findRun(app, params.graph, params.partition);
      const { latest, vars, preview } = body;
      nodeNamed(await rerunGraph(app, view.ref, latest, view), params.node);
      return body.dry_run
        ? effectOrThrow(await rerunEffect(app, view, params.node, { latest, vars }))
        : appliedOrThrow(await rerun(app, view.ref, params.node, { latest, vars, preview }));
    },
  ),
  route(
    {
      id: "mark",
      method: "post",
      path: `${nodePath}/mark`,
      summary: "Mark a node as succeeded without running it",
      body: z.strictObject({ output: z.unknown().optional().describe("Any JSON; null by default"), ...previewFields }),
      response: "ReceiptOrEffect",
    },
    async ({ app, params, body, json }) => {
      const { graph, partition, node } = params;
      await findGraph(app, graph);
      const output = (json && jsonChild(json, "output")) ?? jsonNull;
      const request = { graph, partitions: partition, node, output, preview: body.preview };
      return body.dry_run ? effectOrThrow(await previewMark(app, request)) : appliedOrThrow(await mark(app, request));
    },
  ),
  route(
    {
      id: "approve",
      method: "post",
      path: `${nodePath}/approve`,
      summary: "Approve a waiting state_key node, by writing its State key",
      body: z.strictObject({
        value: z
          .unknown()
          .optional()
          .describe("Any JSON, which becomes the node's output. The default names the approver"),
        ...previewFields,
      }),
      response: "ReceiptOrVerdictEffect",
    },
    async ({ app, params, body: { dry_run, preview }, json }) => {
      const [{ ref }, { name }] = await findNode(app, params);
      const request = { value: json && jsonChild(json, "value"), preview, isPublishedOnly: true };
      return dry_run
        ? effectOrThrow(await decisionEffect(app, ref, name, "approve", request))
        : appliedOrThrow(await approve(app, ref, name, request));
    },
  ),
  route(
    {
      id: "reject",
      method: "post",
      path: `${nodePath}/reject`,
      summary: "Reject a waiting state_key node. It fails, and its State key stays unset",
      body: z.strictObject({
        reason: z.string().optional().describe("Becomes part of the node's error"),
        ...previewFields,
      }),
      response: "ReceiptOrVerdictEffect",
    },
    async ({ app, params, body }) => {
      const [{ ref }, { name }] = await findNode(app, params);
      return body.dry_run
        ? effectOrThrow(await decisionEffect(app, ref, name, "reject"))
        : appliedOrThrow(await reject(app, ref, name, body));
    },
  ),
];
