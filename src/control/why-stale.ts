// Explains whether a succeeded node is stale, and finds the root cause in its own run or upstream of its sources.

import { formatTime } from "../model/duration.js";
import { TaskError } from "../model/errors.js";
import { type Node, nodeMaking, reachable } from "../model/graph.js";
import { isKept } from "../model/kept.js";
import { keys, runLabel } from "../model/keys.js";
import type { RunName } from "../model/records.js";
import { boundsIn } from "../model/timeline.js";
import { followsLatest } from "../model/windows.js";
import { SourceReader } from "../records/sources.js";
import type { Control } from "./control.js";
import type { Cause, Explanation, Finding } from "./explanation.js";
import { Planner } from "./plan.js";
import type { Today, TodayOf } from "./today.js";

/** Bounds the search, since a running total depends on every partition before it. */
const runsMax = 500;

/** A node on the path from the node that was asked about. */
interface Step {
  readonly name: RunName;
  readonly today: Today;
  readonly node: Node;
  readonly from: Step | undefined;
}

type Root = Cause & { readonly isOfCode: boolean | undefined };

async function rootInRun(control: Control, { name, today, node }: Step): Promise<Root | undefined> {
  const plan = await new Planner(control, today.graph, today.places).plan(name.partition, { only: [node.name] });
  let [root, cause] = [node, plan.get(node)];
  const passed: string[] = [];
  while (cause?.kind === "upstream") {
    passed.push(root.name);
    [root, cause] = [cause.upstream, plan.get(cause.upstream)];
  }
  if (!cause) return undefined;
  const { kind, reason, isOfCode } = cause;
  const state = kind === "missing" || kind === "failed" || kind === "cancelled" ? kind : "stale";
  return { ...name, node: root.name, state, reason, log: [], through: passed, isOfCode };
}

/** Yields the nodes of other runs whose outputs a node was computed from. */
async function* sourcesOf(control: Control, from: Step, todayOf: TodayOf, seen: Set<string>): AsyncGenerator<Step> {
  const { graph } = from.today;
  const { partition } = from.name;
  const reader = new SourceReader(control, graph);
  for (const source of new Set([...reachable([from.node], ({ inputs }) => inputs)].flatMap(({ sources }) => sources))) {
    const standing = await reader
      .standing(source, { partition, bounds: boundsIn(graph, partition) })
      .catch((error) => (error instanceof TaskError ? undefined : Promise.reject(error)));
    const producer = await reader.producerOf(source);
    if (!producer || (source.isLatest && !followsLatest(graph)) || !standing || "problem" in standing) continue;
    for (const each of standing.partitions) {
      const key = `${source.asset} ${each}`;
      if (seen.has(key) || seen.add(key).size > runsMax) continue;
      const name = { graph: producer.name, partition: each };
      const today = await todayOf(name);
      const node = today && nodeMaking(today.graph, source.asset);
      if (node) yield { name, today, node, from };
    }
  }
}

function staleBy(found: Finding, { isOfCode, ...root }: Root, step: Step): Explanation {
  const way: Step[] = [];
  for (let each: Step | undefined = step; each; each = each.from) way.push(each);
  const stale = {
    ...found,
    state: "stale",
    mend: way.map(({ today }) => today.mend),
    accept: isOfCode ? step.today.accept : undefined,
  } as const;
  const [, ...through] = [
    ...way
      .slice(1)
      .reverse()
      .map(({ node }) => node.name),
    ...root.through,
  ];
  if (!step.from && root.through.length === 0) return { ...stale, reason: `is stale: ${root.reason}`, causes: [] };
  const isStale = root.state === "stale";
  return {
    ...stale,
    reason: `is stale because ${root.node}${step.from ? ` of ${runLabel(root)}` : ""} is${isStale ? "" : " to be made"}: ${root.reason}`,
    causes: [{ ...root, reason: `${isStale ? "is stale" : "is to be made"}: ${root.reason}`, through }],
  };
}

export async function whyStale(control: Control, found: Finding, today: Today, todayOf: TodayOf): Promise<Explanation> {
  const fresh = (verdict: string): Explanation => ({
    ...found,
    reason: `${found.reason}, and is ${verdict}`,
    causes: [],
    mend: [],
  });
  const node = today.graph.byName.get(found.node);
  if (!node) return fresh("no longer in the graph");
  const steps: Step[] = [{ name: { graph: found.graph, partition: found.partition }, today, node, from: undefined }];
  const seen = new Set<string>();
  for (const step of steps) {
    const root = await rootInRun(control, step);
    if (root) return staleBy(found, root, step);
    for await (const next of sourcesOf(control, step, todayOf, seen)) steps.push(next);
  }
  if (seen.size > runsMax) return fresh(`up to date, as far as the nearest ${runsMax} runs behind its sources tell`);
  const record = (await control.records.outcomes.get(keys.record(found, node)))?.value;
  const endMs = boundsIn(today.graph, found.partition)?.end_ms ?? 0;
  const isProvisional = record?.fingerprint?.provisional && !isKept(node, record) && control.world.clock.now() < endMs;
  return fresh(
    isProvisional ? `provisional: up to date until its partition ends at ${formatTime(endMs)}` : "up to date",
  );
}
