// The `accept` operation declares that stale results are still right under the current code. It changes only their
// fingerprints. Outputs, versions and times stay, so nothing downstream goes stale and nothing runs.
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
  /** The partitions, in time order. */
  readonly partitions: readonly string[];
  readonly dryRun?: boolean | undefined;
}

/** One row of the JSON that `accept` prints. */
export interface AcceptedNode {
  readonly partition: string;
  readonly node: string;
  /** An `accepted` node's own code had changed. A `cleared` node was stale only because of an accepted one. */
  readonly result: "accepted" | "cleared" | "stale";
  /** Why the result was stale, or why it still is. */
  readonly reason: string;
}

export function countResults(rows: readonly AcceptedNode[]): Record<AcceptedNode["result"], number> {
  const counts = { accepted: 0, cleared: 0, stale: 0 };
  for (const { result } of rows) counts[result]++;
  return counts;
}

/** How many acceptances a result remembers. */
const acceptancesMax = 20;

const isResult = ({ kind }: Cause): boolean => !["missing", "failed", "cancelled"].includes(kind);

/** Checks that a node is up to date, ignoring the environment, since a laptop's may differ from the daemon's. */
function isSettled(plan: Plan, node: Node): boolean {
  const cause = plan.get(node);
  return !cause || (cause.kind === "upstream" ? plan.get(cause.root) : cause)?.kind === "env";
}

/** Stores a result's new fingerprint. Returns false if the result has been replaced meanwhile. */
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

/** The changes that `accept` would make in one run. */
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
    // A plan reports a change of the node's own code before any other cause. The second plan reveals the others.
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

/** Returns the preview hash. It covers the code being accepted, so any further edit changes it. */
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

/** Returns what `accept` would report, without changing anything. */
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

/** Accepts stale results, and reports what became of each. @throws UserError if that differs from the preview. */
export async function accept(control: Control, request: AcceptRequest): Promise<AcceptedNode[]> {
  const graph = request.definition.graph.name;
  // With no preview to compare, a long range is processed one run at a time, to save memory.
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
