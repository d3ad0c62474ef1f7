// The routes that inspect or change one node of a run.
import * as z from "zod";
import type { Control } from "../../control/control.js";
import { findRun, nameRun } from "../../control/find.js";
import { historyOf, outputOf } from "../../control/history.js";
import { findGraph } from "../../control/outline.js";
import { rerun, rerunEffect, rerunGraph } from "../../control/rerun.js";
import { itemsOfMembers, membersOf, withError } from "../../control/run-detail.js";
import { livingWorkers } from "../../control/status.js";
import { storedToday } from "../../control/today.js";
import { approve, verdictEffect } from "../../control/verdicts.js";
import { explainNode } from "../../control/why.js";
import { mark, previewMark } from "../../engine/mark.js";
import { rejectAndWindUp } from "../../engine/wind-up.js";
import { type Node, nodeNamed } from "../../model/graph.js";
import { childOf, jsonNull } from "../../model/json.js";
import type { RunView } from "../../model/run-view.js";
import { shellWord } from "../../model/text.js";
import { byPlace, keyedPage, placedPage, whole } from "../paging.js";
import { granted, route } from "../route.js";
import * as shapes from "../shapes.js";
import { previewed, previewing, vars } from "./choices.js";

export const nodePath = "/graphs/{graph}/runs/{partition}/nodes/{node}";

export async function findNode(
  control: Control,
  params: Readonly<Record<"graph" | "partition" | "node", string>>,
): Promise<[RunView, Node]> {
  const view = await findRun(control, params.graph, params.partition);
  return [view, nodeNamed(view.graph, params.node)];
}

export const nodeRoutes = [
  route(
    {
      id: "why",
      method: "get",
      path: nodePath,
      summary: "Why a node is where it is, and what would mend it",
      answer: shapes.Why,
    },
    async ({ control, params }) => {
      const name = await nameRun(control, params.graph, params.partition);
      const why = await explainNode(control, name, params.node, (each) => storedToday(control, each));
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
      query: byPlace(),
      answer: shapes.Outcomes,
    },
    async ({ control, params, query }) => {
      const view = await findRun(control, params.graph, params.partition);
      return placedPage((await historyOf(control, view, params.node)).reverse(), query);
    },
  ),
  route(
    {
      id: "listMembers",
      method: "get",
      path: `${nodePath}/members`,
      summary: "The members of a mapped node",
      query: { ...byPlace(), state: shapes.Member.shape.state.optional() },
      answer: shapes.Members,
    },
    async ({ control, params, query: { cursor, limit, state } }) => {
      const [view, node] = await findNode(control, params);
      const found = [];
      for (const member of membersOf(view, node, cursor, await livingWorkers(control, view)))
        if (member.state === (state ?? member.state) && found.push(member) > limit) break;
      const itemOf = await itemsOfMembers(control, view, node);
      const whole = await Promise.all(found.map((each) => withError(control, view, node, each)));
      const told = whole.map((each) => ({ ...each, item: itemOf(each.member) }));
      return keyedPage(told, limit, ({ member }) => String(member));
    },
  ),
  route(
    {
      id: "getOutput",
      method: "get",
      path: `${nodePath}/output`,
      summary: "A node's whole output",
      query: { rerun: whole.optional() },
      answer: "application/json",
    },
    async ({ context, control, params, query }) => {
      const { output } = await outputOf(control, ...(await findNode(control, params)), query.rerun);
      return context.body(output, 200, {
        "content-type": "application/json",
        "content-length": String(Buffer.byteLength(output)),
      });
    },
  ),
  route(
    {
      id: "rerun",
      method: "post",
      path: `${nodePath}/rerun`,
      summary: "Have a node made again",
      body: z.strictObject({
        latest: z
          .boolean()
          .optional()
          .describe("Move the run to the published definition. Left out, it is true only under `dev`"),
        vars,
        ...previewing,
      }),
      answer: shapes.ReceiptOrEffect,
    },
    async ({ control, params, body }) => {
      const view = await findRun(control, params.graph, params.partition);
      const { latest, vars, preview } = body;
      nodeNamed(await rerunGraph(control, view.ref, latest, view), params.node);
      return body.dry_run
        ? previewed(await rerunEffect(control, view, params.node, { latest, vars }))
        : granted(await rerun(control, view.ref, params.node, { latest, vars, preview }));
    },
  ),
  route(
    {
      id: "mark",
      method: "post",
      path: `${nodePath}/mark`,
      summary: "Record a node's success without running it",
      body: z.strictObject({ output: z.unknown().optional().describe("Any JSON; null by default"), ...previewing }),
      answer: shapes.ReceiptOrEffect,
    },
    async ({ control, params, body, json }) => {
      const { graph, partition, node } = params;
      await findGraph(control, graph);
      const output = (json && childOf(json, "output")) ?? jsonNull;
      const asked = { graph, partitions: partition, node, output, preview: body.preview };
      return body.dry_run ? previewed(await previewMark(control, asked)) : granted(await mark(control, asked));
    },
  ),
  route(
    {
      id: "approve",
      method: "post",
      path: `${nodePath}/approve`,
      summary: "Give a waiting state_key node's key its first value",
      body: z.strictObject({
        value: z
          .unknown()
          .optional()
          .describe("Any JSON, which becomes the node's output. By default it says who approved"),
        ...previewing,
      }),
      answer: shapes.ReceiptOrVerdictEffect,
    },
    async ({ control, params, body: { dry_run, preview }, json }) => {
      const [{ ref }, { name }] = await findNode(control, params);
      const asked = { value: json && childOf(json, "value"), preview, isPublishedOnly: true };
      return dry_run
        ? previewed(await verdictEffect(control, ref, name, "approve", asked))
        : granted(await approve(control, ref, name, asked));
    },
  ),
  route(
    {
      id: "reject",
      method: "post",
      path: `${nodePath}/reject`,
      summary: "Fail a waiting state_key node, and leave its key without a value",
      body: z.strictObject({ reason: z.string().optional().describe("It goes into the node's error"), ...previewing }),
      answer: shapes.ReceiptOrVerdictEffect,
    },
    async ({ control, params, body }) => {
      const [{ ref }, { name }] = await findNode(control, params);
      return body.dry_run
        ? previewed(await verdictEffect(control, ref, name, "reject"))
        : granted(await rejectAndWindUp(control, ref, name, body));
    },
  ),
];
