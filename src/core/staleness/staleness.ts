// Decides which nodes of a run are not up to date, and why. `plan`, `why`, `--stale` and the scheduler all use it.

import { present } from "../../util/errors.js";
import type { Json } from "../../util/json/text.js";
import { someOf } from "../../util/text.js";
import { isServedByProduction, neededOnBranch } from "../branches/roles.js";
import { functionOf, type Graph, inOrder, isHandler, type NameUse, type Node } from "../graph/graph.js";
import { callsFunction, isDbtCall } from "../graph/operators.js";
import type { Vars } from "../graph/vars.js";
import type { Bounds } from "../partitions/partition.js";
import type { Fingerprint, Hashes, NodeRecord } from "../records/records.js";
import { isWarning } from "../runs/check-warnings.js";
import { keepsOutcome } from "../runs/kept-outcomes.js";
import { onlyAwaits } from "../runs/readiness.js";
import type { ChangedWrite } from "./declared-files.js";
import { isCodeFile, isDataFile } from "./file-kinds.js";
import {
  allNames,
  changedNames,
  codeHashes,
  fingerprintVar,
  hashesOf,
  hashOfItem,
  isSameCode,
  type VersionedInput,
  versionOf,
} from "./fingerprint.js";
import { describeRenames, renamedItself } from "./names.js";

/** The version of a source that is not ready. Only a marked node has it in its fingerprint. */
export const notReadyVersion = "";

export interface SourceFacts {
  readonly name: string;
  /** Absent while the source is not ready. */
  readonly version: string | undefined;
  /** Checks whether a result that names another version is still right. */
  readonly stillHolds?: (record: NodeRecord) => boolean;
  /** Says why the source is not ready, or which of its partitions were materialized after a time. */
  describe(materializedAfterMs: number): string;
}

/** The present state of what a node depends on, besides its upstreams. */
export interface NodeDependencies {
  readonly reads: Hashes | undefined;
  readonly changedWrite: ChangedWrite | undefined;
  /** The sources, except those about which nothing is known any more. */
  readonly sources: readonly SourceFacts[];
  /** A change to a traced file, an object, an environment variable or a package. */
  readonly used?: StaleCause;
  /** Set if a program or an operator depends on a name that has changed since its result. */
  readonly nameUse?: NameUse;
}

/** Why a node must run. */
export type StaleCause = {
  readonly reason: string;
  /** True if code or settings changed, so that the result may still be right and can be accepted. */
  readonly isOfCode?: boolean;
} & (
  | { readonly kind: "missing" | "failed" | "cancelled" | "asked" }
  /** The node's fingerprint has changed. */
  | { readonly kind: "provisional" | "code" | "var" | "env" | "reads" | "data" | "writes" | "source" | "input" }
  /** An upstream must run. `root` is the first node on the way that has a cause of its own. */
  | { readonly kind: "upstream"; readonly upstream: Node; readonly root: Node }
);

function codeChange(graph: Graph, node: Node, fingerprint: Fingerprint): string | undefined {
  const now = codeHashes(graph, node);
  if (isSameCode(fingerprint, now) || fingerprint.earlier?.some((each) => isSameCode(each, now))) return undefined;
  if (fingerprint.code === now.code) return "a helper that it uses changed";
  return callsFunction(node.params) ? "its function or definition changed" : "its definition changed";
}

function fileChange(before: Hashes = {}, now: Hashes = {}): string | undefined {
  const changed = changedNames(before, now);
  const [path] = changed;
  if (path === undefined) return undefined;
  if (changed.includes(allNames)) return "one of the files that it reads changed";
  if (changed.length > 1) return `${someOf(changed)} changed`;
  if (!Object.hasOwn(before, path)) return `it now reads ${path}`;
  return Object.hasOwn(now, path) ? `${path} changed` : `${path} is gone, or is no longer in its "reads"`;
}

function varChange(before: Hashes = {}, vars: Vars = {}): string | undefined {
  for (const [name, was] of Object.entries(before)) {
    const now = fingerprintVar(vars[name]);
    if (now === was) continue;
    const canShowValues = now !== "" && ![was, now].some((mark) => mark.startsWith("#"));
    return `the variable ${name} changed${canShowValues ? ` from ${was} to ${now}` : ""}`;
  }
  return undefined;
}

/** Returns the name of an input by its id. That of one that the graph has lost is the name that the result knew. */
const nameOfInput = (graph: Graph, { fingerprint }: NodeRecord, id: string): string =>
  (graph.byId.get(id) ?? graph.sources.find((source) => source.id === id))?.name ??
  new Map(Object.entries(fingerprint?.names?.inputs ?? {})).get(id) ??
  id;

function sourceChange(
  graph: Graph,
  node: Node,
  record: NodeRecord,
  sources: readonly SourceFacts[],
): string | undefined {
  const before = record.fingerprint?.sources ?? {};
  const dropped = Object.keys(before).find((id) => !node.sources.some((source) => source.id === id));
  if (dropped !== undefined) return `it no longer has the source ${nameOfInput(graph, record, dropped)}`;
  const ids = new Map(node.sources.map(({ name, id }) => [name, id]));
  const changed = sources.find(
    ({ name, version = notReadyVersion, stillHolds }) =>
      before[ids.get(name) ?? name] !== version && !stillHolds?.(record),
  );
  return changed && `its source ${changed.name}: ${changed.describe(record.started_at_ms ?? record.terminated_at_ms)}`;
}

function inputChange(
  graph: Graph,
  node: Node,
  record: NodeRecord,
  inputs: readonly VersionedInput[],
): string | undefined {
  const before = record.fingerprint?.inputs ?? {};
  // Most nodes are fresh, so check that first.
  if (inputs.every(({ node, version }) => before[node] === version) && Object.keys(before).length === inputs.length)
    return undefined;
  const now = hashesOf(inputs.map(({ node, version }) => [node, version])) ?? {};
  // A failure handler may start before its other upstreams end.
  const changed = changedNames(before, now).filter((id) => node.rule !== "one_failed" || Object.hasOwn(before, id));
  const [id] = changed;
  if (id === undefined) return undefined;
  if (changed.includes(allNames)) return "one of its inputs ran again";
  const name = nameOfInput(graph, record, id);
  if (!Object.hasOwn(before, id)) return `it now has the input ${name}`;
  return Object.hasOwn(now, id) ? `${name} ran again` : `it no longer has the input ${name}`;
}

/** Rewords a change of code for a node that has seen a rename since its result, which may be all that changed. */
function afterRename(graph: Graph, node: Node, { names }: Fingerprint, cause: StaleCause, use?: NameUse): StaleCause {
  const renames = cause.isOfCode && describeRenames(graph, node, names);
  if (!renames) return cause;
  // A dbt model with another name is another table, and its consumers have to select from that.
  if (isDbtCall(node.params)) return { ...cause, isOfCode: !renamedItself(graph, node, names).node };
  if (use === "old") return { kind: "code", reason: `it still uses an old name, after the rename of ${renames}` };
  const doubt = use
    ? `it may depend on the rename of ${renames}; if it does not`
    : `${cause.reason}; if only for the rename of ${renames}`;
  return { ...cause, reason: `${doubt}, "accept" keeps the result` };
}

/** Returns how a record's fingerprint differs from today's, given the versions of the node's upstreams. */
export function findStaleCause(
  graph: Graph,
  node: Node,
  record: NodeRecord,
  inputs: readonly VersionedInput[] | undefined,
  dependencies: NodeDependencies,
  { vars, item, hasEnded }: Pick<RunFacts, "vars" | "item" | "hasEnded">,
): StaleCause | undefined {
  const { fingerprint } = record;
  // A skip from a backfill depends on nothing.
  if (!fingerprint && record.skipped) return undefined;
  if (!fingerprint) return { kind: "code", reason: "its result has no fingerprint" };
  if (fingerprint.provisional && hasEnded)
    return { kind: "provisional", reason: "it ran before its partition had ended" };
  if (fingerprint.item !== hashOfItem(item)) return { kind: "var", reason: "the item of its partition key changed" };
  const code = codeChange(graph, node, fingerprint);
  const { reads, used, changedWrite, nameUse } = dependencies;
  if (code || nameUse) {
    const cause = { kind: "code", reason: code ?? "a name that it uses changed", isOfCode: true } as const;
    const use = nameUse ?? functionOf(graph, node)?.names;
    // An edited program gets the reason for its edit.
    return afterRename(graph, node, fingerprint, cause, code && nameUse === "data" ? undefined : use);
  }
  const variable = fingerprint.vars && varChange(fingerprint.vars, vars);
  if (variable) return { kind: "var", reason: variable };
  const wasRead = fingerprint.earlier?.some((each) => each.reads && changedNames(each.reads, reads).length === 0);
  const files = !wasRead && fileChange(fingerprint.reads, reads);
  if (files) {
    const changed = changedNames(fingerprint.reads, reads);
    const cause = { kind: "reads", reason: files, isOfCode: !changed.some(isDataFile) } as const;
    // A rename explains a change to a script, but not to any other file that the node reads.
    return changed.every(isCodeFile) ? afterRename(graph, node, fingerprint, cause) : cause;
  }
  if (used) return afterRename(graph, node, fingerprint, used);
  if (changedWrite) {
    const { path, isMissing } = changedWrite;
    return { kind: "writes", reason: `${path}, which it wrote, ${isMissing ? "is missing" : "has changed"}` };
  }
  const source =
    (fingerprint.sources || node.sources.length > 0) && sourceChange(graph, node, record, dependencies.sources);
  if (source) return { kind: "source", reason: source };
  const input = inputs && inputChange(graph, node, record, inputs);
  return input ? { kind: "input", reason: input } : undefined;
}

interface RunFacts {
  /** Returns the node's record, if it is for the present rerun count. */
  recordOf(node: Node): NodeRecord | undefined;
  dependenciesOf(node: Node): NodeDependencies;
  readonly missingReason: string;
  readonly asked?: ReadonlySet<Node>;
  readonly vars?: Vars;
  readonly item?: Json;
  readonly isBackfill?: boolean;
  readonly isOnBranch?: boolean;
  readonly hasEnded: boolean;
}

export const hasEnded = (bounds: Bounds | undefined, nowMs: number): boolean => !bounds || nowMs >= bounds.end_ms;

/** Checks whether a cause is a change to something that went into the node's result. */
export const isChange = ({ kind }: StaleCause): boolean => !["missing", "failed", "cancelled", "asked"].includes(kind);

/** Returns the cause for a dependent of `upstream`, which is in the plan. */
export function causeThrough(upstream: Node, plan: ReadonlyMap<Node, StaleCause>): StaleCause {
  const above = present(plan.get(upstream), "an upstream's cause");
  const root = above.kind === "upstream" ? above.root : upstream;
  const cause = plan.get(root) ?? above;
  const reason = `${root.name} is ${isChange(cause) ? "stale" : "due to run"}: ${cause.reason}`;
  return { kind: "upstream", upstream, root, reason };
}

/**
 * Returns every node that may run to bring the run up to date, upstreams first. It leaves out handlers that await a
 * failure, and the dependents of skipped nodes.
 */
export function staleNodes(graph: Graph, facts: RunFacts): Map<Node, StaleCause> {
  const { recordOf, dependenciesOf, missingReason, asked, isBackfill, isOnBranch } = facts;
  const needed = isOnBranch ? neededOnBranch(graph) : undefined;
  const stale = new Map<Node, StaleCause>();
  const idle = new Set<Node>();
  const isIdle = (node: Node): boolean =>
    node.rule === "one_failed" && isHandler(node)
      ? !node.upstreams.some((upstream) => !stale.has(upstream) && recordOf(upstream)?.status === "failed")
      : node.rule === "all_succeeded" &&
        node.upstreams.some((upstream) => idle.has(upstream) && !onlyAwaits(node, upstream));

  function causeOf(node: Node, record: NodeRecord): StaleCause | undefined {
    if (isOnBranch && isServedByProduction(node) && record.status === "succeeded") return undefined;
    if (asked?.has(node)) return { kind: "asked", reason: "a rerun was requested" };
    if (keepsOutcome(node, record, isBackfill)) return undefined;
    // A warning is a result, so only a change reruns its check.
    const isResult = isWarning(node, record) && record.fingerprint;
    if (record.status !== "succeeded" && !isResult) {
      return { kind: record.status, reason: record.status === "failed" ? "it failed" : "it was cancelled" };
    }
    const upstream = node.inputs.find((each) => stale.has(each));
    const inputs = upstream
      ? undefined
      : node.inputs.flatMap((each) => {
          const upstreamRecord = recordOf(each);
          return upstreamRecord ? { node: each.id, version: versionOf(upstreamRecord) } : [];
        });
    const own = findStaleCause(graph, node, record, inputs, dependenciesOf(node), facts);
    return own ?? (upstream && causeThrough(upstream, stale));
  }

  for (const node of inOrder(graph)) {
    if (needed && !needed.has(node)) continue;
    const record = recordOf(node);
    if (!record && isIdle(node)) idle.add(node);
    else {
      const cause = record ? causeOf(node, record) : ({ kind: "missing", reason: missingReason } as const);
      if (cause) stale.set(node, cause);
      else if (record?.skipped && !node.check) idle.add(node);
    }
  }
  return stale;
}
