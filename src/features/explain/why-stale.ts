// Explains whether a succeeded node is stale, and finds the root cause in its own run or upstream of its sources.

import { type Node, nodeProducingId } from "../../core/graph/graph.js";
import { readsWhatIsMade } from "../../core/graph/sources.js";
import { shownPartition } from "../../core/partitions/partition-keys.js";
import type { RunName } from "../../core/records/records.js";
import { runLabel } from "../../core/records/store-keys.js";
import { keepsOutcome } from "../../core/runs/kept-outcomes.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import { SourceReader } from "../../engine/sources/source-reader.js";
import { reachable } from "../../util/collections/reachable.js";
import { someOf } from "../../util/text.js";
import { formatTime } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";
import type { CurrentDefinition, CurrentDefinitionOf } from "../staleness/current-definition.js";
import { Planner } from "../staleness/planner.js";
import { partitionsRead, sourceStatus } from "../triggers/source-status.js";
import { type Explanation, type Finding, type RootCause, withRemark } from "./explanation.js";

/** How many upstream runs are searched. A running total depends on every partition before it. */
const runsMax = 500;

/** A node on the path from the node that was asked about. */
interface PathStep {
  readonly name: RunName;
  readonly current: CurrentDefinition;
  readonly node: Node;
  readonly from?: PathStep;
}

type Root = RootCause & { readonly isOfCode: boolean | undefined };

async function rootInRun(app: AppContext, { name, current, node }: PathStep): Promise<Root | undefined> {
  const plan = await new Planner(app, current.graph, current.dirs).plan(name.partition, { only: [node.name] });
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
async function* sourcesOf(
  app: AppContext,
  from: PathStep,
  currentOf: CurrentDefinitionOf,
  seen: Set<string>,
): AsyncGenerator<PathStep> {
  const { graph } = from.current;

  const reader = new SourceReader(app, graph);
  for (const source of new Set([...reachable([from.node], ({ inputs }) => inputs)].flatMap(({ sources }) => sources))) {
    const producer = await reader.producerOf(source);
    if (!producer) continue;
    for (const each of await partitionsRead(reader, source, from.name.partition)) {
      const key = `${source.asset} ${each}`;
      if (seen.has(key) || seen.add(key).size > runsMax) continue;
      const name = { graph: producer.name, partition: each };
      const current = await currentOf(name);
      const node = current && nodeProducingId(current.graph, await reader.assetIdOf(source.asset));
      if (node) yield { name, current, node, from };
    }
  }
}

/** Describes what a node's sources lack, although it did not have to wait for it. */
async function gapsIn(reader: SourceReader, node: Node, partition: string): Promise<string[]> {
  const gaps: string[] = [];
  for (const source of node.sources.filter((each) => each.isOptional || readsWhatIsMade(each))) {
    const status = await sourceStatus(reader, source, partition);
    if (!("problem" in status)) {
      if (status.unmade?.length) gaps.push(`${source.asset} for ${someOf(status.unmade.map(shownPartition))}`);
    } else if (source.isOptional && !status.isGone) gaps.push(`its source ${source.name} (${status.problem})`);
  }
  return gaps;
}

function staleBy(found: Finding, { isOfCode, ...root }: Root, step: PathStep): Explanation {
  const path: PathStep[] = [];
  for (let each: PathStep | undefined = step; each; each = each.from) path.push(each);
  const stale = {
    ...found,
    state: "stale",
    mend: path.map(({ current }) => current.fix),
    accept: isOfCode ? step.current.accept : undefined,
  } as const;
  const upstreamRuns = path.slice(1).reverse();
  const [, ...through] = [...upstreamRuns.map(({ node }) => node.name), ...root.through];
  if (!step.from && root.through.length === 0) return { ...stale, reason: `is stale: ${root.reason}`, causes: [] };
  const is = root.state === "stale" ? "is stale" : root.state === "missing" ? "has no result" : "is due to run";
  return {
    ...stale,
    reason: `is stale because ${root.node}${step.from ? ` of ${runLabel(root)}` : ""} ${is}: ${root.reason}`,
    causes: [{ ...root, reason: `${is}: ${root.reason}`, through }],
  };
}

export async function whyStale(
  app: AppContext,
  found: Finding,
  nodeId: string,
  current: CurrentDefinition,
  currentOf: CurrentDefinitionOf,
): Promise<Explanation> {
  const node = current.graph.byId.get(nodeId);
  if (!node) return withRemark(found, "is no longer in the graph");
  const steps: PathStep[] = [{ name: { graph: found.graph, partition: found.partition }, current, node }];
  const seen = new Set<string>();
  for (const step of steps) {
    const root = await rootInRun(app, step);
    if (root) return staleBy(found, root, step);
    for await (const next of sourcesOf(app, step, currentOf, seen)) steps.push(next);
  }
  const gaps = await gapsIn(new SourceReader(app, current.graph), node, found.partition);
  const fresh = (conclusion: string): Explanation =>
    withRemark(found, `is ${conclusion}${gaps.length > 0 ? `, without ${gaps.join(", and without ")}` : ""}`);
  if (seen.size > runsMax) return fresh(`up to date, judging by the nearest ${runsMax} runs upstream of its sources`);
  const record = await app.records.getResult(found, node);
  const endMs = boundsIn(current.graph, found.partition)?.end_ms ?? 0;
  const isProvisional =
    record?.fingerprint?.provisional && !keepsOutcome(node, record) && app.platform.clock.now() < endMs;
  return fresh(
    isProvisional ? `provisional: up to date until its partition ends at ${formatTime(endMs)}` : "up to date",
  );
}
