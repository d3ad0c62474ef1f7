// Derives each node's state from its own outcome, its upstreams' states and its trigger rule.
import { present } from "./errors.js";
import type { Graph, Node } from "./graph.js";
import type { Status } from "./records.js";
import type { NodeState } from "./statuses.js";

/** What is known of a node without looking at its upstreams, if anything is. */
export type Fact = Status | "warned" | "ready" | "skipped" | "omitted" | undefined;

/** How many of a node's upstreams are in each state. */
export type Tally = Record<NodeState, number>;

const emptyTally = (): Tally => ({
  succeeded: 0,
  failed: 0,
  cancelled: 0,
  ready: 0,
  waiting: 0,
  blocked: 0,
  skipped: 0,
  omitted: 0,
});

function applyRule(node: Node, upstreams: Tally): NodeState {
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

/** Checks that a node only waits for an upstream and takes no input from it. It then runs after a skip or a warning. */
export const onlyAwaits = (node: Node, upstream: Node): boolean =>
  (upstream.check !== undefined || upstream.blocks.length > 0) && !node.inputs.includes(upstream);

type Standing = NodeState | "warned";

const shown = (standing: Standing): NodeState => (standing === "warned" ? "failed" : standing);

const asSeenBy = (node: Node, upstream: Node, standing: Standing): NodeState =>
  (standing === "skipped" || standing === "warned") && onlyAwaits(node, upstream) ? "succeeded" : shown(standing);

/** Tracks every node's state. An update visits only the dependents that it affects, whatever the graph's size. */
export class Readiness {
  /** How many nodes are in each state. */
  readonly totals: Tally;
  private readonly states: Standing[];
  private readonly tallies: Tally[];

  constructor(
    graph: Graph,
    private readonly factOf: (node: Node) => Fact,
  ) {
    this.totals = { ...emptyTally(), waiting: graph.nodes.length };
    this.states = graph.nodes.map(() => "waiting");
    this.tallies = graph.nodes.map((node) => ({ ...emptyTally(), waiting: node.upstreams.length }));
    this.update([...graph.nodes]);
  }

  stateOf(node: Node): NodeState {
    return shown(present(this.states[node.index], "a node's state"));
  }

  /** Returns the state that the node's trigger rule gives now, whether or not the node has run. */
  ruleSays(node: Node): NodeState {
    return applyRule(node, this.tallyOf(node));
  }

  /** Reads the facts about these nodes again, and returns the nodes whose state changed. */
  update(work: Node[]): Node[] {
    const changed: Node[] = [];
    for (const node of work) {
      const before = present(this.states[node.index], "a node's state");
      const after = this.factOf(node) ?? this.ruleSays(node);
      if (after === before) continue;
      this.states[node.index] = after;
      move(this.totals, shown(before), shown(after));
      changed.push(node);
      for (const dependent of node.dependents) {
        move(this.tallyOf(dependent), asSeenBy(dependent, node, before), asSeenBy(dependent, node, after));
        work.push(dependent);
      }
    }
    return changed;
  }

  private tallyOf(node: Node): Tally {
    return present(this.tallies[node.index], "a node's tally");
  }
}

function move(tally: Tally, from: NodeState, to: NodeState): void {
  tally[from]--;
  tally[to]++;
}
