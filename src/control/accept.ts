// Declares that stale results are still right under today's code. Only their fingerprints change: outputs, versions and
// times stay, so nothing that was made from them goes stale, and nothing runs.
import type { Definition } from "../definition/definition.js";
import { UserError } from "../model/errors.js";
import type { Node } from "../model/graph.js";
import { keys } from "../model/keys.js";
import type { Fingerprint, NodeRecord, Places, RunName } from "../model/records.js";
import type { Selection } from "../model/remake.js";
import type { Cause } from "../model/staleness.js";
import { storeFound } from "../records/found.js";
import { Acceptance } from "./accepted-fingerprint.js";
import type { Control } from "./control.js";
import { type Plan, Planner, type Stored } from "./plan.js";
import { changedSincePreview, differs, type Previewed, previewOf } from "./preview.js";
import { leaveReceipt, refuse } from "./verb.js";

export interface AcceptRequest extends Pick<Selection, "only">, Previewed {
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

/** What is to be done in one run. */
interface Decision {
  readonly partition: string;
  readonly rows: readonly AcceptedNode[];
  readonly writes: readonly { readonly node: Node; readonly old: NodeRecord; readonly fingerprint: Fingerprint }[];
}

async function decideRun(
  planner: Planner,
  request: AcceptRequest,
  partition: string,
  plan: Plan,
  stored: Stored,
): Promise<Decision> {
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
  const isAccepted = (node: Node): boolean => amended.has(node) && isSettled(hoped, node);
  const rows = [...plan].flatMap(([node, cause]): AcceptedNode[] => {
    const [row, left] = [{ partition, node: node.name }, hoped.get(node)];
    if (!isResult(cause)) return [];
    if (isAccepted(node)) return [{ ...row, result: "accepted", reason: cause.reason }];
    return [{ ...row, result: left ? "stale" : "cleared", reason: (left ?? cause).reason }];
  });
  const writes = [...amended].flatMap(([node, { fingerprint }]) =>
    isAccepted(node) ? { node, old: stored(node) as NodeRecord, fingerprint } : [],
  );
  return { partition, rows, writes };
}

async function* decisions(control: Control, request: AcceptRequest): AsyncGenerator<Decision> {
  const planner = new Planner(control, request.definition.graph, request.places);
  for await (const [partition, plan, stored] of planner.planEach(request.partitions, request))
    yield await decideRun(planner, request, partition, plan, stored);
}

/** It covers the code that would be declared harmless, so one more edit makes it another. */
function previewIn({ definition }: AcceptRequest, decided: readonly Decision[]): string {
  const facts = ({ rows, writes }: Decision): string =>
    previewOf(
      rows,
      writes.map(({ old, fingerprint }) => [old.run, old.rerun, fingerprint]),
    );
  return previewOf(definition.hash, decided.filter(({ rows }) => rows.length > 0).map(facts));
}

async function allDecisions(control: Control, request: AcceptRequest): Promise<Decision[]> {
  const decided: Decision[] = [];
  for await (const decision of decisions(control, request)) decided.push(decision);
  return decided;
}

/** What `accept` would give. It changes nothing. */
export async function acceptEffect(
  control: Control,
  request: AcceptRequest,
): Promise<{ readonly rows: AcceptedNode[]; readonly preview: string }> {
  const decided = await allDecisions(control, request);
  return { rows: decided.flatMap(({ rows }) => rows), preview: previewIn(request, decided) };
}

async function carryOut(control: Control, { definition }: AcceptRequest, decision: Decision): Promise<AcceptedNode[]> {
  const name = { graph: definition.graph.name, partition: decision.partition };
  const replaced = new Set<string>();
  const writing = decision.writes.map(async ({ node, old, fingerprint }) => {
    if (!(await write(control, name, node, old, fingerprint, definition.hash))) replaced.add(node.name);
  });
  await Promise.all(writing);
  return decision.rows.map((row) =>
    replaced.has(row.node) ? { ...row, result: "stale", reason: "it was made again meanwhile" } : row,
  );
}

/** Gives every result that was stale, with what became of it. @throws UserError if that is not what was previewed. */
export async function accept(control: Control, request: AcceptRequest): Promise<AcceptedNode[]> {
  const graph = request.definition.graph.name;
  // Without a preview to compare, a long range need not be held all at once.
  const decided = request.preview === undefined ? undefined : await allDecisions(control, request);
  if (decided && differs(request, previewIn(request, decided))) {
    await refuse(control, { kind: "accept", graph, partitions: request.partitions }, changedSincePreview(graph));
    throw new UserError(changedSincePreview(graph));
  }
  const rows: AcceptedNode[] = [];
  for await (const decision of decided ?? decisions(control, request))
    for (const row of request.dryRun ? decision.rows : await carryOut(control, request, decision)) rows.push(row);
  const accepted = rows.filter(({ result }) => result === "accepted");
  if (accepted.length === 0 || request.dryRun) return rows;
  const changed = [...new Set(accepted.map(({ partition }) => partition))];
  const outcome = { kind: "accepted", runs: changed.length, nodes: accepted.length } as const;
  await leaveReceipt(control, { kind: "accept", graph, partitions: changed }, outcome);
  return rows;
}
