// Declares that stale results are still right under today's code. Only their fingerprints change: outputs, versions and
// times stay, so nothing that was made from them goes stale, and nothing runs.
import type { Definition } from "../definition/definition.js";
import type { Node } from "../model/graph.js";
import { keys } from "../model/keys.js";
import type { Fingerprint, NodeRecord, Places, RunName } from "../model/records.js";
import type { Selection } from "../model/remake.js";
import type { Cause } from "../model/staleness.js";
import { storeFound } from "../records/found.js";
import { Acceptance } from "./accepted-fingerprint.js";
import type { Control } from "./control.js";
import { type Plan, Planner, type Stored } from "./plan.js";
import { leaveReceipt } from "./verb.js";

export interface AcceptRequest extends Pick<Selection, "only"> {
  readonly definition: Pick<Definition, "graph" | "hash">;
  readonly places: Places;
  /** In time order. */
  readonly partitions: readonly string[];
  readonly dryRun?: boolean | undefined;
}

/** This shape is the JSON of `accept`. */
export interface AcceptedNode {
  readonly partition: string;
  readonly node: string;
  /** `accepted` had a change of its own code, and `cleared` was stale only through such a node. */
  readonly result: "accepted" | "cleared" | "stale";
  /** Why it was stale, or why it still is. */
  readonly reason: string;
}

export function countResults(rows: readonly AcceptedNode[]): Record<AcceptedNode["result"], number> {
  const counts = { accepted: 0, cleared: 0, stale: 0 };
  for (const { result } of rows) counts[result]++;
  return counts;
}

/** A record keeps this many of its acceptances. */
const acceptancesMax = 20;

const isResult = ({ kind }: Cause): boolean => !["missing", "failed", "cancelled"].includes(kind);

/** Each process judges the environment by itself, so a laptop's must not keep a daemon's results from being accepted. */
function isSettled(plan: Plan, node: Node): boolean {
  const cause = plan.get(node);
  return !cause || (cause.kind === "upstream" ? plan.get(cause.root) : cause)?.kind === "env";
}

/** False if the result has been replaced meanwhile. */
async function write(
  control: Control,
  name: RunName,
  node: Node,
  old: NodeRecord,
  fingerprint: Fingerprint,
  definition: string,
): Promise<boolean> {
  const { records, world } = control;
  const key = keys.record(name, node);
  const stored = await records.outcomes.get(key);
  if (stored?.value.run !== old.run || stored.value.rerun !== old.rerun) return false;
  const acceptance = { by: world.user, at_ms: world.clock.now(), definition };
  const record = {
    ...stored.value,
    fingerprint: { ...fingerprint, ...(await storeFound(records.blobs, old.run, fingerprint.found)) },
    accepted: [...(stored.value.accepted ?? []), acceptance].slice(-acceptancesMax),
  };
  return (await records.outcomes.update(key, record, stored.revision)) !== "conflict";
}

async function acceptRun(
  planner: Planner,
  request: AcceptRequest,
  partition: string,
  plan: Plan,
  stored: Stored,
): Promise<AcceptedNode[]> {
  const { control, graph } = planner;
  const amended = new Map<Node, NodeRecord & { readonly fingerprint: Fingerprint }>();
  for (const [node, cause] of plan) {
    // A change of a node's own code is the cause that a plan gives first. The next plan says what else there is.
    const result = ["code", "reads"].includes(cause.kind) ? await planner.resultOf(partition, node, stored) : undefined;
    const old = result?.record.fingerprint;
    if (result && old)
      amended.set(node, { ...result.record, fingerprint: await new Acceptance(planner, result, old).fingerprint() });
  }
  const hoped =
    amended.size > 0 ? await planner.planNext(partition, request, (node) => amended.get(node) ?? stored(node)) : plan;
  const written = new Set<Node>();
  const writing = Array.from(amended, async ([node, { fingerprint }]) => {
    const name = { graph: graph.name, partition };
    if (!isSettled(hoped, node)) return;
    if (
      request.dryRun ||
      (await write(control, name, node, stored(node) as NodeRecord, fingerprint, request.definition.hash))
    )
      written.add(node);
  });
  await Promise.all(writing);
  return [...plan].flatMap(([node, cause]): AcceptedNode[] => {
    const [row, left] = [{ partition, node: node.name }, hoped.get(node)];
    if (!isResult(cause)) return [];
    if (written.has(node)) return [{ ...row, result: "accepted", reason: cause.reason }];
    if (!left && !amended.has(node)) return [{ ...row, result: "cleared", reason: cause.reason }];
    return [{ ...row, result: "stale", reason: left?.reason ?? "it was made again meanwhile" }];
  });
}

/** Gives every result that was stale, with what became of it. */
export async function accept(control: Control, request: AcceptRequest): Promise<AcceptedNode[]> {
  const { definition, places, partitions, dryRun } = request;
  const planner = new Planner(control, definition.graph, places);
  const rows: AcceptedNode[] = [];
  for await (const [partition, plan, stored] of planner.planEach(partitions, request))
    for (const row of await acceptRun(planner, request, partition, plan, stored)) rows.push(row);
  const accepted = rows.filter(({ result }) => result === "accepted");
  if (accepted.length === 0 || dryRun) return rows;
  const changed = [...new Set(accepted.map(({ partition }) => partition))];
  const outcome = { kind: "accepted", runs: changed.length, nodes: accepted.length } as const;
  await leaveReceipt(control, { kind: "accept", graph: definition.graph.name, partitions: changed }, outcome);
  return rows;
}
