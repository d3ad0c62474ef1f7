// Derives each node's state from its own outcome, its upstreams' states and its trigger rule.
import { present } from "../../util/errors.js";
import type { Graph, Node } from "../graph/graph.js";
import type { Status } from "../records/records.js";
import type { NodeState } from "../statuses.js";

/** What is known of a node without looking at its upstreams, if anything is. */
export type NodeFact = Status | "warned" | "ready" | "skipped" | "omitted" | undefined;

export type StateCounts = Record<NodeState, number>;

const allWaiting = (waiting: number): StateCounts => ({
  succeeded: 0,
  failed: 0,
  cancelled: 0,
  ready: 0,
  waiting,
  blocked: 0,
  skipped: 0,
  omitted: 0,
});

function applyRule(node: Node, upstreams: StateCounts): NodeState {
  if (node.upstreams.length === 0) return "ready";
  const open = upstreams.ready + upstreams.waiting > 0;
  const stuck = upstreams.blocked + upstreams.omitted > 0;
  switch (node.rule) {
    case "all_succeeded":
      if (stuck || upstreams.failed + upstreams.cancelled > 0) return "blocked";
      if (open) return "waiting";
      return upstreams.skipped > 0 ? "skipped" : "ready";
    case "all_done":
      if (stuck) return "blocked";
      return open ? "waiting" : "ready";
    case "one_failed":
      if (upstreams.failed > 0) return "ready";
      if (open) return "waiting";
      return stuck || upstreams.cancelled > 0 ? "blocked" : "skipped";
  }
}

/** Checks that a node takes no input from an upstream that it waits for, and so runs after its skip or warning. */
export const onlyAwaits = (node: Node, upstream: Node): boolean =>
  (upstream.check !== undefined || upstream.blocks.length > 0) && !node.inputs.includes(upstream);

type InnerState = NodeState | "warned";

const shown = (state: InnerState): NodeState => (state === "warned" ? "failed" : state);

const asSeenBy = (node: Node, upstream: Node, state: InnerState): NodeState =>
  (state === "skipped" || state === "warned") && onlyAwaits(node, upstream) ? "succeeded" : shown(state);

/** Tracks every node's state. An update visits only the dependents that it affects, whatever the graph's size. */
export class Readiness {
  readonly totals: StateCounts;
  private readonly states: InnerState[];
  private readonly counts: StateCounts[];

  constructor(
    graph: Graph,
    private readonly factOf: (node: Node) => NodeFact,
  ) {
    this.totals = allWaiting(graph.nodes.length);
    this.states = graph.nodes.map(() => "waiting");
    this.counts = graph.nodes.map((node) => allWaiting(node.upstreams.length));
    this.update([...graph.nodes]);
  }

  stateOf(node: Node): NodeState {
    return shown(present(this.states[node.index], "a node's state"));
  }

  /** Returns the state that the node's trigger rule gives now, whether or not the node has run. */
  stateByRule(node: Node): NodeState {
    return applyRule(node, this.countsOf(node));
  }

  /** Recomputes the states of `work`, to which it appends affected dependents. Returns the nodes that changed. */
  update(work: Node[]): Node[] {
    const changed: Node[] = [];
    for (const node of work) {
      const before = present(this.states[node.index], "a node's state");
      const after = this.factOf(node) ?? this.stateByRule(node);
      if (after === before) continue;
      this.states[node.index] = after;
      move(this.totals, shown(before), shown(after));
      changed.push(node);
      for (const dependent of node.dependents) {
        move(this.countsOf(dependent), asSeenBy(dependent, node, before), asSeenBy(dependent, node, after));
        work.push(dependent);
      }
    }
    return changed;
  }

  private countsOf(node: Node): StateCounts {
    return present(this.counts[node.index], "a node's counts");
  }
}

function move(counts: StateCounts, from: NodeState, to: NodeState): void {
  counts[from]--;
  counts[to]++;
}
