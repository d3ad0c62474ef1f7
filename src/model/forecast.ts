// Predicts which tasks a run will go on to, if each succeeds. It must keep to the rules of `scheduler/steps.ts`.
import type { Node } from "./graph.js";
import { isKept } from "./kept.js";
import { type Fact, Readiness } from "./readiness.js";
import { rerunScope, staysIn } from "./reruns.js";
import { factIn, type RunView } from "./run-view.js";
import type { NodeState } from "./statuses.js";

export class Forecast {
  /** The nodes that get a task, or have one now. */
  readonly tasks = new Set<Node>();
  /** The nodes in `tasks` that keep their old outcome if their inputs turn out the same. */
  readonly conditional = new Set<Node>();
  /** The handlers that run again by themselves, with their dependents. */
  readonly rearmed = new Set<Node>();
  /** The nodes that get a new outcome, with or without a task. */
  readonly renewed = new Set<Node>();
  /** The nodes whose upstreams are done, but that get no task because a source is not ready. */
  readonly awaitingSources = new Set<Node>();
  private readonly facts: Fact[];
  private readonly readiness: Readiness;

  /**
   * The tasks of `held` nodes begin and do not end, since they wait for a person. The nodes in `notReady` lack a
   * source. `given` holds outcomes that need no task.
   */
  constructor(
    private readonly view: RunView,
    private readonly held: ReadonlySet<Node>,
    private readonly unready: Pick<ReadonlySet<Node>, "has">,
    private readonly given: ReadonlyMap<string, "succeeded" | "failed"> = new Map(),
  ) {
    const { nodes } = view.graph;
    this.facts = nodes.map((node) => this.factAtFirst(node));
    this.readiness = new Readiness(view.graph, (node) => this.facts[node.index]);
    const armed = new Set(
      nodes.filter((node) => node.rearms && (view.currentRecordOf(node) || this.renewed.has(node))),
    );
    for (let work = [...nodes]; work.length > 0; ) {
      for (const node of work) if (this.stateOf(node) === "ready" && !this.tasks.has(node)) this.begin(node, work);
      const due = [...armed].filter((node) => this.isRearmed(node));
      for (const node of due) armed.delete(node);
      work = due.flatMap((node) => this.rearm(node));
    }
  }

  /** Returns the node's state once nothing more can run. */
  stateOf(node: Node): NodeState {
    return this.readiness.stateOf(node);
  }

  private factAtFirst(node: Node): Fact {
    const { view } = this;
    const record = view.currentRecordOf(node);
    if (record) return factIn(node, record);
    const given = this.given.get(node.name) ?? (view.markOf(node) && "succeeded");
    if (given) {
      this.renewed.add(node);
      return factIn(node, { status: given });
    }
    const claim = view.claimOf(node)?.value;
    if (claim?.state === "ended" && claim.rerun === view.countOf(node)) return factIn(node, claim);
    const open = view.openClaimOf(node);
    if (open) return open.cancels < view.run.cancels ? "cancelled" : "ready";
    return view.stateOf(node) === "omitted" ? "omitted" : undefined;
  }

  /** Returns the outcome of a node that gets no task because of `once` or `in_backfills = false`. */
  private spared(node: Node): Fact {
    const { view } = this;
    if (view.isNamed(node) || view.openClaimOf(node)) return undefined;
    if (isKept(node, view.recordOf(node), view.run.backfilled)) return "succeeded";
    const isLeftOut = !node.inBackfills && view.run.backfilled;
    return isLeftOut ? factIn(node, { status: "succeeded", skipped: true }) : undefined;
  }

  private begin(node: Node, work: Node[]): void {
    const spared = this.spared(node);
    if (!spared && this.unready.has(node)) return void this.awaitingSources.add(node);
    if (!spared) this.tasks.add(node);
    if (!spared && !this.held.has(node)) this.renewed.add(node);
    if (!spared && this.view.reusableRecordOf(node)) this.conditional.add(node);
    this.facts[node.index] = spared ?? (this.held.has(node) ? "ready" : "succeeded");
    for (const changed of this.readiness.update([node])) work.push(changed);
  }

  private isRearmed(node: Node): boolean {
    if (this.readiness.ruleSays(node) !== "ready") return false;
    const isNews = (input: Node): boolean =>
      this.renewed.has(input) && (node.rule !== "one_failed" || this.stateOf(input) === "failed");
    return node.inputs.some(isNews) || this.view.isRearmed(node);
  }

  private rearm(node: Node): Node[] {
    const scope = [...rerunScope(node, this.stateOf(node) === "succeeded", staysIn(this.view))];
    const news = node.inputs.filter((input) => this.renewed.has(input));
    const mayBeNone = news.length > 0 && news.every((input) => input.cutoff || this.conditional.has(input));
    for (const each of scope) {
      if (this.facts[each.index] === "omitted") continue;
      if (mayBeNone && !this.tasks.has(each)) this.conditional.add(each);
      this.facts[each.index] = undefined;
      this.tasks.delete(each);
      this.awaitingSources.delete(each);
      this.rearmed.add(each);
    }
    return this.readiness.update(scope);
  }
}
