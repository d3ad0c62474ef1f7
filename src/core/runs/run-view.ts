import { neededOnBranch } from "../branches/roles.js";
import { type Graph, type Node, withUpstreams } from "../graph/graph.js";
import type {
  Head,
  Mark,
  Marks,
  NodeRecord,
  RerunCounts,
  RunName,
  RunRecord,
  TaskState,
  Versioned,
} from "../records/records.js";
import { allNames, versionOf } from "../staleness/fingerprint.js";
import type { NodeState } from "../statuses.js";
import { isWarning } from "./check-warnings.js";
import { MemberStates } from "./member-states.js";
import { type NodeFact, Readiness, type StateCounts } from "./readiness.js";
import type { RunRef, Upstream } from "./task.js";
import { isOpen } from "./task-state.js";
import { trimTaskState } from "./trimmed-records.js";

const noMembers = new MemberStates();

/** Returns what a record means for readiness. A skipped check does not skip its dependents. */
export function factIn(node: Node, record: Pick<NodeRecord, "status" | "skipped" | "error">): NodeFact {
  if (record.skipped && !node.check) return "skipped";
  return isWarning(node, record) ? "warned" : record.status;
}

/**
 * One epoch of a run, as its records show it. The scheduler, the operations and the reports all read this, so they
 * cannot disagree. Records and task states may arrive late, twice or out of order.
 */
export class RunView {
  readonly ref: RunRef;
  /** True once the view has seen a later epoch, or expected a result in vain. Nothing may then be decided from it. */
  isBehind = false;
  private readonly records: (Versioned<Head> | undefined)[];
  private readonly taskStates: (Versioned<TaskState> | undefined)[];
  private readonly members = new Map<Node, MemberStates>();
  /** Running attempts by node: member numbers, and `undefined` for the node's own. */
  private readonly attempts = new Map<Node, Set<number | undefined>>();
  private readonly wanted: ReadonlySet<Node> | undefined;
  /** On a branch, the nodes whose results count. */
  private readonly needed: ReadonlySet<Node> | undefined;
  private readonly readiness: Readiness;
  private readinessAtCancel: Readiness | undefined;

  constructor(
    name: RunName,
    private stored: Versioned<RunRecord>,
    readonly counts: RerunCounts,
    readonly graph: Graph,
    private readonly marks?: Marks,
    readonly reusable?: RerunCounts,
    /** For nodes that await a rerun: the epoch in which their results stopped counting. */
    readonly superseded: ReadonlyMap<string, number> = new Map(),
  ) {
    const { id, bounds, only, vars, item } = stored.value;
    this.ref = { graph: name.graph, graphId: graph.id, partition: name.partition, id, bounds, vars, item };
    this.records = graph.nodes.map(() => undefined);
    this.taskStates = graph.nodes.map(() => undefined);
    const targets = only?.flatMap((target) => graph.byId.get(target) ?? []);
    this.wanted = targets && withUpstreams(targets);
    this.needed = stored.value.branch === undefined ? undefined : neededOnBranch(graph);
    this.readiness = new Readiness(graph, (node) => this.factOf(node));
  }

  get run(): RunRecord {
    return this.stored.value;
  }

  get revision(): number {
    return this.stored.revision;
  }

  get totals(): Readonly<StateCounts> {
    return this.readiness.totals;
  }

  get running(): ReadonlyMap<Node, ReadonlySet<number | undefined>> {
    return this.attempts;
  }

  rerunCountOf(node: Node): number {
    return this.counts.get(node.id) ?? 0;
  }

  /** Returns the outcome that `mark` gave at the node's present count. */
  markOf(node: Node): Mark | undefined {
    const mark = this.marks?.get(node.id);
    return mark?.rerun === this.rerunCountOf(node) ? mark : undefined;
  }

  /** Returns the record to reuse if the node's fingerprint turns out the same. */
  reusableRecordOf(node: Node): NodeRecord | undefined {
    return this.reusable?.get(node.id) === this.rerunCountOf(node) ? this.recordOf(node) : undefined;
  }

  /** Checks whether a request has named the node since its record was written. */
  isNamed(node: Node): boolean {
    const { named } = this.run;
    if (!named || !Object.hasOwn(named, node.id)) return false;
    return (named[node.id] ?? 0) > (this.recordOf(node)?.rerun ?? -1);
  }

  /** Checks whether a handler with `rearm` has finished, and an upstream has since triggered it again. */
  isRearmed(node: Node): boolean {
    const own = this.records[node.index];
    if (!own || !this.currentRecordOf(node) || !this.ruleHolds(node)) return false;
    const seen = own.value.fingerprint?.inputs;
    return node.inputs.some((upstream) => {
      const record = this.currentRecordOf(upstream);
      if (!record || (node.rule === "one_failed" && record.status !== "failed")) return false;
      // Without a fingerprint that names each input, only a record later than the handler's is known to be new.
      if (!seen || Object.hasOwn(seen, allNames)) {
        // A restored result has a new revision, but is as old as its time says.
        if (record.restored || own.value.restored) return record.terminated_at_ms > own.value.terminated_at_ms;
        return (this.records[upstream.index]?.revision ?? 0) > own.revision;
      }
      return seen[upstream.id] !== versionOf(record);
    });
  }

  /** True if a node failed or was cancelled. A `warn` check does not count. */
  get hasFailures(): boolean {
    const { failed, cancelled } = this.totals;
    return cancelled > 0 || (failed > 0 && this.graph.nodes.some((node) => this.hasFailed(node)));
  }

  hasFailed(node: Node): boolean {
    return this.stateOf(node) === "failed" && !isWarning(node, this.currentRecordOf(node));
  }

  stateOf(node: Node): NodeState {
    return this.readiness.stateOf(node);
  }

  /** Checks whether the node is under way, or may still start. */
  isUnfinished(node: Node): boolean {
    const state = this.stateOf(node);
    return state === "ready" || state === "waiting";
  }

  ruleHolds(node: Node): boolean {
    return this.readiness.stateByRule(node) === "ready";
  }

  /** Returns the node's record in this run, even one that a rerun has superseded. */
  recordOf(node: Node): Head | undefined {
    return this.records[node.index]?.value;
  }

  storedRecordOf(node: Node): Versioned<Head> | undefined {
    return this.records[node.index];
  }

  /** Returns the node's record, unless a rerun has superseded it. */
  currentRecordOf(node: Node): NodeRecord | undefined {
    const record = this.recordOf(node);
    return record && record.rerun >= this.rerunCountOf(node) ? record : undefined;
  }

  taskStateOf(node: Node, member?: number): Versioned<TaskState> | undefined {
    return member === undefined ? this.taskStates[node.index] : this.members.get(node)?.get(member);
  }

  membersOf(node: Node): Omit<MemberStates, "set"> {
    return this.members.get(node) ?? noMembers;
  }

  /** Returns the node's task state, if it is for the present count and definition and has no outcome yet. */
  openTaskStateOf(node: Node): TaskState | undefined {
    const taskState = this.taskStateOf(node)?.value;
    const isCurrent = taskState?.rerun === this.rerunCountOf(node) && taskState.definition === this.run.definition;
    return isCurrent && isOpen(taskState) ? taskState : undefined;
  }

  upstreamsOf(node: Node): Upstream[] {
    const upstreams: Upstream[] = [];
    for (const upstream of node.inputs) {
      const record = this.currentRecordOf(upstream);
      if (!record) continue;
      const { status, error, skipped, output, output_blob, output_in } = record;
      const version = versionOf(record);
      if (skipped) upstreams.push({ node: upstream.id, status, version, skipped });
      else upstreams.push({ node: upstream.id, status, error, version, output, output_blob, output_in });
    }
    return upstreams;
  }

  /** Checks, on a cancelled run, whether the node was ready by the records from before the cancel. */
  wasReadyAtCancel(node: Node): boolean {
    this.readinessAtCancel ??= new Readiness(this.graph, (each) => {
      const isEarlier = (this.records[each.index]?.revision ?? 0) < this.revision;
      const record = isEarlier ? this.currentRecordOf(each) : undefined;
      return record ? factIn(each, record) : this.omission(each);
    });
    return this.readinessAtCancel.stateOf(node) === "ready";
  }

  /** Replaces the run's record with its finished form, of the same epoch. */
  setFinished(run: Versioned<RunRecord>): void {
    this.stored = run;
  }

  /** Stores a trimmed record. Returns the nodes whose state changed, or undefined if the record is not new. */
  setRecord(node: Node, record: Versioned<Head>): Node[] | undefined {
    if (record.revision <= (this.records[node.index]?.revision ?? 0)) return undefined;
    this.records[node.index] = record;
    this.isBehind ||= record.value.epoch > this.run.epoch;
    return this.readiness.update([node]);
  }

  /** Checks whether an outcome that is about to be written at `revision` should become the node's current result. */
  expects(node: Node, revision: number, { rerun, epoch }: TaskState): boolean {
    const isCurrent = rerun === this.rerunCountOf(node) && epoch <= this.run.epoch && !this.isBehind;
    return isCurrent && this.run.state === "active" && revision === (this.taskStates[node.index]?.revision ?? 0);
  }

  /** Stores a record that has no revision yet, until `setRecord` replaces it. Returns the nodes whose state changed. */
  setExpectedRecord(node: Node, value: Head): Node[] {
    this.records[node.index] = { value, revision: this.records[node.index]?.revision ?? 0 };
    return this.readiness.update([node]);
  }

  /** Stores a task state. Returns the nodes whose state changed, or undefined if the task state is not new. */
  setTaskState(node: Node, member: number | undefined, taskState: Versioned<TaskState>): Node[] | undefined {
    if (taskState.revision <= (this.taskStateOf(node, member)?.revision ?? 0)) return undefined;
    this.isBehind ||= taskState.value.epoch > this.run.epoch;
    this.trackAttempt(node, member, taskState.value.state === "running");
    if (member !== undefined) {
      const members = this.members.get(node) ?? new MemberStates();
      members.set(member, taskState);
      this.members.set(node, members);
      return [];
    }
    const value = trimTaskState(taskState.value);
    this.taskStates[node.index] = value === taskState.value ? taskState : { value, revision: taskState.revision };
    return this.readiness.update([node]);
  }

  private trackAttempt(node: Node, member: number | undefined, isRunning: boolean): void {
    const attempts = this.attempts.get(node);
    if (isRunning) this.attempts.set(node, (attempts ?? new Set()).add(member));
    else if (attempts?.delete(member) && attempts.size === 0) this.attempts.delete(node);
  }

  private omission(node: Node): NodeFact {
    return this.wanted && !this.wanted.has(node) ? "omitted" : undefined;
  }

  private factOf(node: Node): NodeFact {
    if (this.needed && !this.needed.has(node)) return "omitted";
    const record = this.currentRecordOf(node);
    if (record) return factIn(node, record);
    // A submitted task stays submitted, even if its rule no longer holds.
    const taskState = this.taskStateOf(node)?.value;
    const awaitsRecord = taskState?.state === "ended" && taskState.rerun === this.rerunCountOf(node);
    return awaitsRecord || this.openTaskStateOf(node) || this.markOf(node) ? "ready" : this.omission(node);
  }
}
