// The members of one mapped task. They are offered from a cursor, so a million cost no more to keep ready than one.

import { ended, failedOutcome, progressOf, settlesMember } from "../model/claims.js";
import { TaskError } from "../model/errors.js";
import { cutoffVersion, inDoubt, varsUsedBy } from "../model/fingerprint.js";
import { completed } from "../model/footprint.js";
import { joinFound } from "../model/found.js";
import type { Node } from "../model/graph.js";
import { isDone } from "../model/kept.js";
import type { Claim, Fingerprint, Found, Outcome, Places } from "../model/records.js";
import { Secrets } from "../model/secrets.js";
import { shorten } from "../model/text.js";
import { loadFound, storeFound } from "../records/found.js";
import type { Actions, Services } from "./actions.js";
import { gather } from "./gather.js";
import { memberStep, type StepContext } from "./steps.js";
import { type Submission, scopeOf } from "./submission.js";

export class Members {
  private readonly count: number;
  private readonly age: number;
  /** The members before the cursor that have no outcome yet. */
  private readonly unsettled = new Set<number>();
  private cursor = 0;
  /** How many wait among the scheduler's ready tasks. The cursor moves only while none does. */
  private ready = 0;
  private isStopped = false;

  constructor(
    private readonly services: Services,
    private readonly actions: Actions,
    private readonly context: StepContext,
    private readonly node: Node,
    readonly claim: Claim,
    private readonly submission: Submission,
    private readonly places: Places,
  ) {
    this.count = submission.items?.length ?? 0;
    this.age = services.offers.nextAge();
  }

  /** Looks at one member again, and moves on. */
  update(member?: number): void {
    if (this.isStopped || this.context.view.behind) return;
    if (member !== undefined && member < this.cursor) this.consider(member);
    while (this.ready === 0 && this.cursor < this.count) this.consider(this.cursor++);
    if (this.cursor === this.count && this.unsettled.size === 0) this.finish();
  }

  stop(): void {
    this.isStopped = true;
    for (const member of this.unsettled) this.actions.drop(this.actions.task(this.node, member));
  }

  private consider(member: number): void {
    const { actions, context, node, submission } = this;
    const task = actions.task(node, member);
    const step = memberStep(context.view.claimOf(node, member)?.value, this.claim, context);
    if (step.do === "rest") this.unsettled.delete(member);
    else this.unsettled.add(member);

    if (step.do === "write") actions.write(task, step.do, () => step.claim);
    else if (step.do !== "offer") actions.drop(task);
    else {
      const { upstreams, items } = submission;
      actions.offer(task, this.places, step, () => ({
        upstreams,
        item: items?.[member],
        age: this.age,
        onReady: this.onReady,
      }));
    }
  }

  private readonly onReady = (): (() => void) => {
    this.ready++;
    return () => {
      this.ready--;
      this.update();
    };
  };

  private finish(): void {
    const { actions, node, claim, services } = this;
    const { view } = this.context;
    actions.write(actions.task(node), "gather", async () => {
      const { records, world } = services;
      const showItem = (member: number): string =>
        shorten(Secrets.of(world.env, view.graph.secrets).mask(this.submission.items?.[member] ?? ""), 120);
      const used = this.used();
      const outcome = await gather(records.blobs, view.ref.id, this.outcomes(), showItem, world.clock.now());
      return ended(progressOf(claim, view.run.epoch), await this.withFingerprint(outcome, used));
    });
  }

  private *outcomes(): Generator<Outcome> {
    for (let member = 0; member < this.count; member++) {
      const claim = this.context.view.claimOf(this.node, member)?.value;
      if (settlesMember(claim, this.claim)) yield claim;
    }
  }

  /** What the members used. Those that used the same share one. */
  private used(): Set<Fingerprint> {
    const used = new Set<Fingerprint>();
    for (const { fingerprint } of this.outcomes()) if (fingerprint) used.add(fingerprint);
    return used;
  }

  private async withUses(fingerprint: Fingerprint, used: ReadonlySet<Fingerprint>): Promise<Fingerprint> {
    const { blobs } = this.services.records;
    const all: Found[] = [];
    const env: Record<string, string> = {};
    for (const each of used) {
      const found = each.found ?? (each.found_blob && (await loadFound(blobs, each)));
      if (found) all.push(found);
      for (const [name, hash] of Object.entries(each.env ?? {}))
        env[name] = (env[name] ?? hash) === hash ? hash : inDoubt;
    }
    const found = await storeFound(blobs, this.context.view.ref.id, joinFound(all));
    return { ...fingerprint, ...found, env: fingerprint.env && { ...fingerprint.env, ...env } };
  }

  private async withFingerprint(outcome: Outcome, used: ReadonlySet<Fingerprint>): Promise<Outcome> {
    const { node, places, submission } = this;
    const { records, world } = this.services;
    const { view } = this.context;
    let fingerprint = submission.fingerprint && (await this.withUses(submission.fingerprint, used));
    const usedVars = [...used].flatMap(({ vars = {} }) => Object.keys(vars));
    if (fingerprint?.vars && outcome.status === "succeeded")
      fingerprint = { ...fingerprint, vars: varsUsedBy(node, view.run.vars, usedVars) };
    // What members wrote on several machines cannot be surveyed from here, so no cutoff can rest on it.
    const isUnseen = this.services.isFleet && node.writes.length > 0;
    if (!isDone(outcome) || !fingerprint || isUnseen) return { ...outcome, fingerprint };
    try {
      if (node.reads.length + node.writes.length > 0) {
        const scope = await scopeOf({ view, places, blobs: records.blobs, world }, node, submission.upstreams);
        fingerprint = await completed(world.disk, view.graph, node, scope, fingerprint);
      }
    } catch (error) {
      if (!(error instanceof TaskError)) throw error;
      // It has no fingerprint, which tells a retry that no member's result is to be kept.
      return failedOutcome(Secrets.of(world.env, view.graph.secrets).maskError(error.message), world.clock.now());
    }
    return { ...outcome, fingerprint, version: node.cutoff ? cutoffVersion({ ...outcome, fingerprint }) : undefined };
  }
}
