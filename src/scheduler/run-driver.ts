// Drives one epoch of one run. After a change it reconsiders only the nodes that the change affects.

import type { Node } from "../model/graph.js";
import { keys } from "../model/keys.js";
import type { Claim, Places } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import type { Cancel } from "../model/world.js";
import { claimKey, finishCopy, type TaskRef } from "../records/endings.js";
import { isAbridged, wholeUpstreams } from "../records/outputs.js";
import { Actions, type OfferDetail, type Services } from "./actions.js";
import { Members } from "./members.js";
import { rearm } from "./rearm.js";
import type { Seat } from "./seats.js";
import { SourceWait } from "./source-wait.js";
import { nodeStep, type Step, type StepContext } from "./steps.js";
import { inputsOf, prepareSubmission } from "./submission.js";

/** The process that ends a task copies its outcome to the node's result. After this long it is presumed dead. */
const copyAfterMs = 2000;

export class RunDriver {
  private readonly actions: Actions;
  private readonly context: StepContext;
  /** The nodes that keep the run from finishing. */
  private readonly busy = new Set<Node>();
  private readonly mapped = new Map<Node, Members>();
  private readonly sourceWaits = new Map<Node, SourceWait>();
  private readonly lost = new WeakSet<Claim>();
  private readonly lookouts = new Map<string, Cancel>();
  private readonly rearming: readonly Node[];
  private phase: "loading" | "driving" | "stopped" = "loading";
  private isSettling = false;

  constructor(
    private readonly services: Services,
    readonly view: RunView,
    /** Absent if the driver must start no task. */
    private readonly places: Places | undefined,
    private readonly seat: Seat,
    /** Called when the run has finished and nothing is left to stop or record. */
    private readonly onFinished: () => void,
  ) {
    this.actions = new Actions(services, view, seat);
    this.rearming = view.graph.nodes.filter(({ rearms }) => rearms);
    this.context = {
      view,
      countsLosses: services.countsLosses,
      now: () => services.world.clock.now(),
      isLost: (claim) => this.lost.has(claim),
    };
  }

  start(): void {
    if (this.view.running.size > 0) this.seat.want(true);
    for (const [node, attempts] of this.view.running) for (const member of attempts) this.lookOut(node, member);
    for (const node of this.view.graph.nodes) this.consider(node);
    this.phase = "driving";
    this.settle();
  }

  changed(node: Node, member: number | undefined, affected: readonly Node[]): void {
    if (this.phase === "stopped") return;
    this.lookOut(node, member);
    this.consider(node);
    if (member !== undefined) this.mapped.get(node)?.update(member);
    for (const other of affected) if (other !== node) this.consider(other);
    // A handler that rearms is never in `affected`, since its own state stays the same when an upstream's changes.
    if (member === undefined) for (const handler of this.rearming) this.consider(handler);
    this.settle();
  }

  stop(): void {
    this.phase = "stopped";
    for (const members of this.mapped.values()) members.stop();
    for (const cancel of this.lookouts.values()) cancel();
    this.actions.dropAll();
  }

  /** Watches the worker of a task for as long as the task is running. */
  private lookOut(node: Node, member: number | undefined): void {
    const claim = this.view.claimOf(node, member)?.value;
    const isOthers = claim?.state === "running" && claim.worker !== this.services.liveness.self;
    if (!isOthers && this.lookouts.size === 0) return;
    const id = claimKey(this.actions.task(node, member));
    this.lookouts.get(id)?.();
    this.lookouts.delete(id);
    if (claim?.state !== "running" || this.lost.has(claim)) return;
    const cancel = this.services.liveness.whenLost(claim.worker, () => {
      this.lost.add(claim);
      this.changed(node, member, []);
    });
    if (cancel) this.lookouts.set(id, cancel);
  }

  private consider(node: Node): void {
    if (this.view.behind) return;
    const step = nodeStep(node, this.context);
    if (step.do === "rest") {
      // A node that was already idle has nothing to drop.
      if (!this.busy.delete(node)) return;
      const blob = this.view.claimOf(node)?.value.inputs;
      if (blob) this.services.submissions.release(node.pool, blob);
      this.sourceWaits.delete(node);
    } else this.busy.add(node);

    const members = this.mapped.get(node);
    if (members && (step.do !== "members" || step.claim !== members.claim)) {
      members.stop();
      this.mapped.delete(node);
    }
    this.perform(node, step);
  }

  private perform(node: Node, step: Step): void {
    const { actions, places } = this;
    const task = actions.task(node);
    if (step.do === "copy") this.copy(node);
    else if (step.do === "rearm")
      actions.once(
        task,
        step.do,
        () => void this.services.background.run(rearm(this.services.records, this.view, node)),
      );
    else if (step.do === "write") actions.write(task, step.do, () => step.claim);
    else if (step.do === "rest" || step.do === "hold" || !places) actions.drop(task);
    else this.launch(task, step, places);
  }

  private launch(task: TaskRef, step: Step, places: Places): void {
    const { actions, view } = this;
    const { records, world } = this.services;
    const { node } = task;
    switch (step.do) {
      case "submit": {
        const submitter = { view, places, records, world };
        if (node.sources.length === 0) {
          actions.write(task, step.do, () => prepareSubmission(submitter, node));
          break;
        }
        const wait =
          this.sourceWaits.get(node) ?? new SourceWait(this.services, actions, submitter, node, () => this.settle());
        this.sourceWaits.set(node, wait);
        actions.once(task, step.do, (revision) => wait.begin(revision));
        break;
      }
      case "offer":
        actions.offer(task, places, step, () => this.detailOf(node, step.progress.inputs));
        break;
      case "members": {
        if (this.mapped.has(node)) break;
        // The submission is over, and would otherwise count as pending work.
        actions.drop(task);
        const members = new Members(this.services, actions, this.context, node, step.claim, places);
        this.mapped.set(node, members);
        members.update();
      }
    }
  }

  private copy(node: Node): void {
    const { records, world, background } = this.services;
    const task = this.actions.task(node);
    this.actions.once(task, "copy", () =>
      world.clock.after(this.phase === "loading" ? 0 : copyAfterMs, () => background.run(finishCopy(records, task))),
    );
  }

  private detailOf(node: Node, blob: string | undefined): OfferDetail {
    const { records, submissions } = this.services;
    if (blob !== undefined) return { inputs: () => submissions.get(node.pool, blob) };
    const upstreams = inputsOf(node, this.view.upstreamsOf(node));
    if (!isAbridged(upstreams)) return { inputs: () => ({ upstreams }) };
    return { inputs: async () => ({ upstreams: await wholeUpstreams(records, upstreams) }) };
  }

  /** Updates the run's slot, and writes the run's final state once no node is busy. */
  private settle(): void {
    const { view } = this;
    const { records, world, background } = this.services;
    if (this.actions.isWorking || view.running.size > 0) this.seat.want(view.running.size > 0);
    else if (this.busy.size > 0) this.seat.rest();
    if (this.busy.size > 0 || view.behind || this.isSettling) return;
    this.isSettling = true;
    if (view.run.state !== "active") {
      this.onFinished();
      return;
    }
    // An operation that came first wins this write, and its epoch gets a new driver.
    const state = view.hasFailures ? "failed" : "complete";
    const hasSkips = view.totals.skipped > 0 && view.graph.nodes.some((node) => view.currentRecordOf(node)?.skipped);
    const settled = { ...view.run, state, settled_at_ms: world.clock.now(), has_skips: hasSkips || undefined } as const;
    background.run(records.runs.update(keys.run(view.ref), settled, view.revision));
  }
}
