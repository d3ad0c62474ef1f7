// Which nodes of a run are not up to date, and why. `plan`, `why`, `--stale` and the scheduler all ask here.

import { present } from "./errors.js";
import { holdsRows } from "./file-kinds.js";
import {
  all,
  codeOf,
  differences,
  hashesOf,
  isSameCode,
  markOfVar,
  type VersionedInput,
  versionOf,
} from "./fingerprint.js";
import type { Damage } from "./footprint.js";
import { type Graph, inOrder, isHandler, type Node } from "./graph.js";
import { isKept } from "./kept.js";
import type { Bounds } from "./partition.js";
import { onlyAwaits } from "./readiness.js";
import type { Code, Fingerprint, Hashes, NodeRecord } from "./records.js";
import { someOf } from "./text.js";
import type { Vars } from "./vars.js";
import { isWarning } from "./warnings.js";

/** The version of a source that is not ready. Only a marked node has it in its fingerprint. */
export const unready = "";

/** How a source stands today. */
export interface SourceFacts {
  readonly name: string;
  /** Absent while it is not ready. */
  readonly version: string | undefined;
  /** Whether a result that names another version is still right. */
  readonly stillHolds?: ((record: NodeRecord) => boolean) | undefined;
  /** What is the matter with it, or which of its partitions were made after a time. */
  describe(madeAfterMs: number): string;
}

/** What a node would be made from today, besides its upstreams. */
export interface Surroundings {
  readonly reads: Hashes | undefined;
  /** What the result counts as having read, where a new import of dbt names the same things by other paths. */
  readonly readBefore?: Hashes | undefined;
  readonly damage: Damage | undefined;
  /** A source of which nothing can be told any more is left out. */
  readonly sources: readonly SourceFacts[];
  /** A change of a file, an object or an environment variable that its task was found to use. */
  readonly used?: Cause | undefined;
  /** For a result without `reach`: the node's code when its graph's baseline was taken. */
  readonly baseline?: Code | undefined;
}

/** With `isOfCode`, code or settings have changed, so the result may still be right and can be accepted. */
export type Cause = { readonly isOfCode?: boolean | undefined } /** It has no current outcome, or a bad one. */ & (
  | { readonly kind: "missing" | "failed" | "cancelled" | "asked"; readonly reason: string }
  /** Its fingerprint has changed. */
  | {
      readonly kind: "provisional" | "code" | "var" | "env" | "reads" | "data" | "writes" | "source" | "input";
      readonly reason: string;
    }
  /** `root` is the first node on the way that has a cause of its own. */
  | { readonly kind: "upstream"; readonly upstream: Node; readonly root: Node; readonly reason: string }
);

function codeChange(
  graph: Graph,
  node: Node,
  fingerprint: Fingerprint,
  baseline: Code | undefined,
): string | undefined {
  const now = codeOf(graph, node);
  const isOfBaseline = baseline && !fingerprint.reach && isSameCode(fingerprint, baseline);
  const before = isOfBaseline ? baseline : fingerprint;
  if (isSameCode(before, now) || fingerprint.earlier?.some((each) => isSameCode(each, now))) return undefined;
  const [was, is] =
    before.reach && now.reach ? [before.reach, now.reach].map((reach) => reach.split(".")[0]) : [before.code, now.code];
  if (was === is) return "a helper that it uses changed";
  return node.params.operator === "function" ? "its function or definition changed" : "its definition changed";
}

function fileChange(before: Hashes = {}, now: Hashes = {}): string | undefined {
  const changed = differences(before, now);
  const [path] = changed;
  if (path === undefined) return undefined;
  if (changed.includes(all)) return "one of the files that it reads changed";
  if (changed.length > 1) return `${someOf(changed)} changed`;
  if (!Object.hasOwn(before, path)) return `it now reads ${path}`;
  return Object.hasOwn(now, path) ? `${path} changed` : `${path} is gone, or is no longer in its "reads"`;
}

function varChange(before: Hashes = {}, vars: Vars = {}): string | undefined {
  for (const [name, was] of Object.entries(before)) {
    const now = markOfVar(vars[name]);
    if (now === was) continue;
    const isTold = now !== "" && ![was, now].some((mark) => mark.startsWith("#"));
    return `the variable ${name} changed${isTold ? ` from ${was} to ${now}` : ""}`;
  }
  return undefined;
}

function sourceChange(node: Node, record: NodeRecord, sources: readonly SourceFacts[]): string | undefined {
  const before = record.fingerprint?.sources ?? {};
  const dropped = Object.keys(before).find((name) => !node.sources.some((source) => source.name === name));
  if (dropped !== undefined) return `it no longer has the source ${dropped}`;
  const changed = sources.find(
    ({ name, version = unready, stillHolds }) => before[name] !== version && !stillHolds?.(record),
  );
  return changed && `its source ${changed.name}: ${changed.describe(record.started_at_ms ?? record.terminated_at_ms)}`;
}

function inputChange(node: Node, record: NodeRecord, inputs: readonly VersionedInput[]): string | undefined {
  const before = record.fingerprint?.inputs ?? {};
  // Most nodes are fresh, and this spares them the rest.
  if (inputs.every(({ node, version }) => before[node] === version) && Object.keys(before).length === inputs.length)
    return undefined;
  const now = hashesOf(inputs.map(({ node, version }) => [node, version])) ?? {};
  // A failure handler may start before its other upstreams end.
  const changed = differences(before, now).filter((name) => node.rule !== "one_failed" || Object.hasOwn(before, name));
  const [name] = changed;
  if (name === undefined) return undefined;
  if (changed.includes(all)) return "one of its inputs was made again";
  if (!Object.hasOwn(before, name)) return `it now has the input ${name}`;
  return Object.hasOwn(now, name) ? `${name} was made again` : `it no longer has the input ${name}`;
}

/** How a record's fingerprint differs from today's, given the versions of the node's upstreams. */
export function changeOf(
  graph: Graph,
  node: Node,
  record: NodeRecord,
  inputs: readonly VersionedInput[] | undefined,
  surroundings: Surroundings,
  { vars, hasEnded }: Pick<RunFacts, "vars" | "hasEnded">,
): Cause | undefined {
  const { fingerprint } = record;
  // Nothing went into a skip that a backfill gave.
  if (!fingerprint && record.skipped) return undefined;
  if (!fingerprint) return { kind: "code", reason: "its record does not say what it was made from" };
  if (fingerprint.provisional && hasEnded)
    return { kind: "provisional", reason: "it was made before its partition had ended" };
  const code = codeChange(graph, node, fingerprint, surroundings.baseline);
  if (code) return { kind: "code", reason: code, isOfCode: true };
  const variable = fingerprint.vars && varChange(fingerprint.vars, vars);
  if (variable) return { kind: "var", reason: variable };
  const wasRead = fingerprint.earlier?.some(
    ({ reads }) => reads && differences(reads, surroundings.reads).length === 0,
  );
  const files = !wasRead && fileChange(surroundings.readBefore ?? fingerprint.reads, surroundings.reads);
  if (files)
    return {
      kind: "reads",
      reason: files,
      isOfCode: !differences(fingerprint.reads, surroundings.reads).some(holdsRows),
    };
  if (surroundings.used) return surroundings.used;
  const { damage } = surroundings;
  if (damage)
    return {
      kind: "writes",
      reason: `${damage.path}, which it wrote, ${damage.isMissing ? "is missing" : "has changed"}`,
    };
  const source = (fingerprint.sources || node.sources.length > 0) && sourceChange(node, record, surroundings.sources);
  if (source) return { kind: "source", reason: source };
  const input = inputs && inputChange(node, record, inputs);
  return input ? { kind: "input", reason: input } : undefined;
}

export interface RunFacts {
  /** The node's record, if it counts for the run at its present count. */
  recordOf(node: Node): NodeRecord | undefined;
  surroundingsOf(node: Node): Surroundings;
  /** What to say of a node that has no record. */
  readonly absence: string;
  /** Nodes that are to be made again whatever their state. */
  readonly asked?: ReadonlySet<Node> | undefined;
  readonly vars?: Vars | undefined;
  readonly isBackfill?: boolean | undefined;
  /** The run's partition has ended. */
  readonly hasEnded: boolean;
}

export const hasEnded = (bounds: Bounds | undefined, nowMs: number): boolean => !bounds || nowMs >= bounds.end_ms;

/** The node has a result, and something that went into it has changed. */
export const isChange = ({ kind }: Cause): boolean => !["missing", "failed", "cancelled", "asked"].includes(kind);

/** For a node that is made from `upstream`, which is in the plan. */
export function causeThrough(upstream: Node, plan: ReadonlyMap<Node, Cause>): Cause {
  const above = present(plan.get(upstream), "an upstream's cause");
  const root = above.kind === "upstream" ? above.root : upstream;
  const cause = plan.get(root) ?? above;
  const reason = `${root.name} is ${isChange(cause) ? "stale" : "to be made"}: ${cause.reason}`;
  return { kind: "upstream", upstream, root, reason };
}

/** Every node that bringing the run up to date may run, upstreams first. It leaves out handlers that await a failure, and what a skip passes over. */
export function staleNodes(graph: Graph, facts: RunFacts): Map<Node, Cause> {
  const { recordOf, surroundingsOf, absence, asked, isBackfill } = facts;
  const stale = new Map<Node, Cause>();
  const idle = new Set<Node>();
  const isIdle = (node: Node): boolean =>
    node.rule === "one_failed" && isHandler(node)
      ? !node.upstreams.some((upstream) => !stale.has(upstream) && recordOf(upstream)?.status === "failed")
      : node.rule === "all_succeeded" &&
        node.upstreams.some((upstream) => idle.has(upstream) && !onlyAwaits(node, upstream));

  function causeOf(node: Node, record: NodeRecord): Cause | undefined {
    if (asked?.has(node)) return { kind: "asked", reason: "it was asked for" };
    if (isKept(node, record, isBackfill)) return undefined;
    // A warning is a result. Only a change can give another.
    const isResult = isWarning(node, record) && record.fingerprint;
    if (record.status !== "succeeded" && !isResult) {
      return { kind: record.status, reason: record.status === "failed" ? "it failed" : "it was cancelled" };
    }
    const upstream = node.inputs.find((each) => stale.has(each));
    const inputs = upstream
      ? undefined
      : node.inputs.flatMap((each) => {
          const made = recordOf(each);
          return made ? { node: each.name, version: versionOf(made) } : [];
        });
    const own = changeOf(graph, node, record, inputs, surroundingsOf(node), facts);
    return own ?? (upstream && causeThrough(upstream, stale));
  }

  for (const node of inOrder(graph)) {
    const record = recordOf(node);
    if (!record && isIdle(node)) idle.add(node);
    else {
      const cause = record ? causeOf(node, record) : ({ kind: "missing", reason: absence } as const);
      if (cause) stale.set(node, cause);
      else if (record?.skipped && !node.check) idle.add(node);
    }
  }
  return stale;
}
