// The `accept` operation declares that stale results are still right under the current code. It replaces each with
// a copy that has today's fingerprint. Outputs, versions and times stay, so nothing downstream goes stale and nothing runs.

import type { Node } from "../../core/graph/graph.js";
import type { Directories, Fingerprint, NodeRecord, RunName } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { resultIn } from "../../core/runs/heads.js";
import type { Selection } from "../../core/runs/selection.js";
import type { StaleCause } from "../../core/staleness/staleness.js";
import { moveHeadFrom } from "../../storage/records/heads.js";
import { storeTracedFiles } from "../../storage/records/traced-files.js";
import type { AppContext, HashedGraph } from "../context.js";
import { changedSincePreview, type Previewed, previewOf } from "../previews/preview.js";
import { recordRequest, refusalError } from "../runs/operation.js";
import { FingerprintRewriter } from "./accepted-fingerprint.js";
import { type Plan, Planner, type ResultLookup } from "./planner.js";

export interface AcceptRequest extends Pick<Selection, "only">, Previewed {
  readonly definition: HashedGraph;
  readonly dirs: Directories;
  /** The partitions, in time order. */
  readonly partitions: readonly string[];
  readonly dryRun?: boolean;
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

const isResult = ({ kind }: StaleCause): boolean => !["missing", "failed", "cancelled"].includes(kind);

/** Checks that a node is up to date, ignoring the environment, since a laptop's may differ from the daemon's. */
function isUpToDate(plan: Plan, node: Node): boolean {
  const cause = plan.get(node);
  return !cause || (cause.kind === "upstream" ? plan.get(cause.root) : cause)?.kind === "env";
}

/** Moves a head to a copy of its result with a new fingerprint. Returns false if the result has been replaced meanwhile. */
async function writeFingerprint(
  { records, platform }: AppContext,
  name: RunName,
  { node, old, fingerprint }: RunChanges["writes"][number],
  definition: string,
): Promise<boolean> {
  const key = storeKeys.record(name, node);
  const stored = await records.outcomes.get(key);
  if (stored?.value.run !== old.run || stored.value.rerun !== old.rerun) return false;
  const acceptance = { by: platform.user, at_ms: platform.clock.now(), definition };
  const record = {
    ...resultIn(stored.value),
    amendment: (stored.value.amendment ?? 0) + 1,
    fingerprint: { ...fingerprint, ...(await storeTracedFiles(records.blobs, old.run, fingerprint.found)) },
    accepted: [...(stored.value.accepted ?? []), acceptance].slice(-acceptancesMax),
  };
  return moveHeadFrom(records, stored, record);
}

/** The changes that `accept` would make in one run. */
interface RunChanges {
  readonly partition: string;
  readonly rows: readonly AcceptedNode[];
  readonly writes: readonly { readonly node: Node; readonly old: NodeRecord; readonly fingerprint: Fingerprint }[];
}

async function changesIn(
  planner: Planner,
  request: AcceptRequest,
  partition: string,
  plan: Plan,
  stored: ResultLookup,
): Promise<RunChanges> {
  const amended = new Map<Node, NodeRecord & { readonly fingerprint: Fingerprint }>();
  for (const [node, cause] of plan) {
    // A plan reports a change of the node's own code before any other cause. The second plan reveals the others.
    const result = ["code", "reads"].includes(cause.kind) ? await planner.resultOf(partition, node, stored) : undefined;
    const old = result?.record.fingerprint;
    if (!result || !old) continue;
    const fingerprint = await new FingerprintRewriter(planner, result, old).fingerprint();
    amended.set(node, { ...result.record, fingerprint });
  }
  const planAfter =
    amended.size > 0 ? await planner.planNext(partition, request, (node) => amended.get(node) ?? stored(node)) : plan;
  const isAccepted = (node: Node): boolean => amended.has(node) && isUpToDate(planAfter, node);
  const rows = [...plan].flatMap(([node, cause]): AcceptedNode[] => {
    const [row, left] = [{ partition, node: node.name }, planAfter.get(node)];
    if (!isResult(cause)) return [];
    if (isAccepted(node)) return [{ ...row, result: "accepted", reason: cause.reason }];
    return [{ ...row, result: left ? "stale" : "cleared", reason: (left ?? cause).reason }];
  });
  const writes = [...amended].flatMap(([node, { fingerprint }]) =>
    isAccepted(node) ? { node, old: stored(node) as NodeRecord, fingerprint } : [],
  );
  return { partition, rows, writes };
}

async function* changesByRun(app: AppContext, request: AcceptRequest): AsyncGenerator<RunChanges> {
  const planner = new Planner(app, request.definition.graph, request.dirs);
  for await (const [partition, plan, stored] of planner.planEach(request.partitions, request))
    yield await changesIn(planner, request, partition, plan, stored);
}

/** Returns the preview hash. It covers the code being accepted, so any further edit changes it. */
function previewOfChanges({ definition }: AcceptRequest, decided: readonly RunChanges[]): string {
  const facts = ({ rows, writes }: RunChanges): string => {
    const replaced = writes.map(({ old, fingerprint }) => [old.run, old.rerun, fingerprint]);
    return previewOf(rows, replaced);
  };
  return previewOf(definition.hash, decided.filter(({ rows }) => rows.length > 0).map(facts));
}

async function allChanges(app: AppContext, request: AcceptRequest): Promise<RunChanges[]> {
  const decided: RunChanges[] = [];
  for await (const changes of changesByRun(app, request)) decided.push(changes);
  return decided;
}

/** Returns what `accept` would report, without changing anything. */
export async function acceptEffect(
  app: AppContext,
  request: AcceptRequest,
): Promise<{ readonly rows: AcceptedNode[]; readonly preview: string }> {
  const decided = await allChanges(app, request);
  return { rows: decided.flatMap(({ rows }) => rows), preview: previewOfChanges(request, decided) };
}

async function applyChanges(
  app: AppContext,
  { definition }: AcceptRequest,
  changes: RunChanges,
): Promise<AcceptedNode[]> {
  const name = { graph: definition.graph.name, partition: changes.partition };
  const replaced = new Set<string>();
  const writing = changes.writes.map(async (write) => {
    if (!(await writeFingerprint(app, name, write, definition.hash))) replaced.add(write.node.name);
  });
  await Promise.all(writing);
  return changes.rows.map((row) =>
    replaced.has(row.node) ? { ...row, result: "stale", reason: "it ran again meanwhile" } : row,
  );
}

/** Accepts stale results, and reports what became of each. @throws UserError if that differs from the preview. */
export async function accept(app: AppContext, request: AcceptRequest): Promise<AcceptedNode[]> {
  const graph = request.definition.graph.name;
  // With no preview to compare, a long range is processed one run at a time, to save memory.
  const decided = request.preview === undefined ? undefined : await allChanges(app, request);
  if (decided && request.preview !== previewOfChanges(request, decided))
    throw await refusalError(
      app,
      { kind: "accept", graph, partitions: request.partitions },
      changedSincePreview(graph),
    );
  const rows: AcceptedNode[] = [];
  for await (const changes of decided ?? changesByRun(app, request))
    for (const row of request.dryRun ? changes.rows : await applyChanges(app, request, changes)) rows.push(row);
  const accepted = rows.filter(({ result }) => result === "accepted");
  if (accepted.length === 0 || request.dryRun) return rows;
  const changed = [...new Set(accepted.map(({ partition }) => partition))];
  const outcome = { kind: "accepted", runs: changed.length, nodes: accepted.length } as const;
  await recordRequest(app, { kind: "accept", graph, partitions: changed }, outcome);
  return rows;
}
