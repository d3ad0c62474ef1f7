// Drives the members of one mapped node. They are offered from a cursor, so a million cost no more than one.

import { cancelledOutcome, ended, failedOutcome, isOpen, progressOf, settlesMember } from "../model/claims.js";
import { present, TaskError } from "../model/errors.js";
import { cutoffVersion, varsUsedBy } from "../model/fingerprint.js";
import { completed } from "../model/footprint.js";
import type { Node } from "../model/graph.js";
import { isDone } from "../model/kept.js";
import { formatBytes, limits } from "../model/limits.js";
import type { MemberClaim } from "../model/member-claims.js";
import type { Claim, Outcome, Places } from "../model/records.js";
import { Secrets } from "../model/secrets.js";
import { shorten } from "../model/text.js";
import { wholeClaim } from "../records/members.js";
import { LostError } from "../store/store.js";
import type { Actions, OfferInputs, Services } from "./actions.js";
import { gather } from "./gather.js";
import { memberStep, type OfferStep, type StepContext } from "./steps.js";
import { type Submission, scopeOf } from "./submission.js";
import { Uses } from "./uses.js";

/** The most members that are started but unfinished. Each one that waits for a retry or a sensor takes memory. */
const unsettledMax = 50_000;
const readsAtOnce = 64;

export class Members {
  private readonly count: number;
  private readonly age: number;
  /** The members before the cursor that have no outcome yet. */
  private readonly unsettled = new Set<number>();
  private cursor = 0;
  /** How many members wait among the scheduler's ready tasks. The cursor moves only while none does. */
  private ready = 0;
  private isStopped = false;
  /** The size of the node's output, from the members that are `counted`. */
  private bytes: number;
  private readonly counted: Uint8Array;

  constructor(
    private readonly services: Services,
    private readonly actions: Actions,
    private readonly context: StepContext,
    private readonly node: Node,
    readonly claim: Claim,
    private readonly places: Places,
  ) {
    this.count = claim.mapping?.members ?? 0;
    this.counted = new Uint8Array(this.count);
    this.bytes = this.count + 1;
    for (let member = 0; member < this.count; member++) this.countOutput(member);
    this.age = services.offers.nextAge();
  }

  /** Reconsiders one member, if given, and advances the cursor. */
  update(member?: number): void {
    if (this.isStopped || this.context.view.behind) return;
    if (member !== undefined) {
      const wasTooLarge = this.isTooLarge;
      this.countOutput(member);
      if (member < this.cursor) this.consider(member);
      if (this.isTooLarge && !wasTooLarge) for (const other of [...this.unsettled]) this.consider(other);
    }
    while (this.ready === 0 && this.cursor < this.count && this.unsettled.size < unsettledMax)
      this.consider(this.cursor++);
    if (this.cursor === this.count && this.unsettled.size === 0) this.finish();
  }

  stop(): void {
    this.isStopped = true;
    for (const member of this.unsettled) this.actions.drop(this.actions.task(this.node, member));
  }

  private get isTooLarge(): boolean {
    return this.bytes > limits.outputBytes;
  }

  private countOutput(member: number): void {
    const members = this.context.view.membersOf(this.node);
    const bytes = members.bytesOf(member);
    if (bytes === 0 || this.counted[member] !== 0 || !settlesMember(members.get(member)?.value, this.claim)) return;
    this.counted[member] = 1;
    this.bytes += bytes;
  }

  private consider(member: number): void {
    const { actions, context, node } = this;
    const task = actions.task(node, member);
    const claim = context.view.claimOf(node, member)?.value;
    const step = memberStep(claim, this.claim, context);
    const isNeverBegun = this.isTooLarge && !this.unsettled.has(member) && !(claim && isOpen(claim));
    if (step.do === "rest" || isNeverBegun) this.unsettled.delete(member);
    else this.unsettled.add(member);

    if (step.do === "write") actions.write(task, step.do, () => step.claim);
    else if (step.do !== "offer" || isNeverBegun) actions.drop(task);
    else if (this.isTooLarge) actions.write(task, "call off", () => this.calledOff(step));
    else {
      const inputs = (): OfferInputs | Promise<OfferInputs> => this.inputsOf(member);
      actions.offer(task, this.places, step, () => ({ inputs, age: this.age, onReady: this.onReady }));
    }
  }

  /** Returns the state that cancels a member. Writing it stops any worker from claiming an earlier offer. */
  private calledOff({ progress, resumes }: OfferStep): Claim {
    const attempt = resumes ? progress.attempt : progress.attempt - 1;
    const error = "the outputs of other members had passed the limit";
    return ended({ ...progress, attempt }, { ...cancelledOutcome(this.context.now()), error });
  }

  private submission(): Submission | Promise<Submission> {
    return this.services.submissions.get(this.node.pool, present(this.claim.inputs, "a mapped node's inputs"));
  }

  private inputsOf(member: number): OfferInputs | Promise<OfferInputs> {
    const pick = ({ upstreams, items }: Submission): OfferInputs => ({ upstreams, item: items?.[member] });
    const submission = this.submission();
    return submission instanceof Promise ? submission.then(pick) : pick(submission);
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
    actions.write(actions.task(node), "gather", async () => {
      // The outcome has no fingerprint, so a retry runs all members again.
      const unreadable = (error: unknown): Outcome => {
        if (!(error instanceof LostError)) throw error;
        return failedOutcome(`its items or its members' outputs cannot be read: ${error.message}`, this.context.now());
      };
      const outcome = this.isTooLarge
        ? this.tooLarge()
        : await services.records.largeValues.spend(this.bytes, () => this.gathered()).catch(unreadable);
      return ended(progressOf(claim, this.context.view.run.epoch), outcome);
    });
  }

  /** Returns the outcome for outputs past the limit. It has no fingerprint, so a retry keeps none of them. */
  private tooLarge(): Outcome {
    const sizes = `${formatBytes(this.bytes)} together so far, past the limit of ${formatBytes(limits.outputBytes)}`;
    return failedOutcome(
      `its members' outputs are ${sizes}; let each write a file and output its path`,
      this.context.now(),
    );
  }

  private async gathered(): Promise<Outcome> {
    const { records, world } = this.services;
    const { view } = this.context;
    const [submission, uses] = [await this.submission(), new Uses(records.blobs)];
    const showItem = (member: number): string =>
      shorten(Secrets.of(world.env, view.graph.secrets).mask(submission.items?.[member] ?? ""), 120);
    const gathering = { blobs: records.blobs, runId: view.ref.id, uses, showItem, nowMs: world.clock.now() };
    return this.withFingerprint(await gather(this.outcomes(), gathering), submission, uses);
  }

  /** Yields the members' outcomes. If one changes meanwhile, so has the node's state, and the final write fails. */
  private async *outcomes(): AsyncGenerator<Outcome[]> {
    const { view } = this.context;
    const members = view.membersOf(this.node);
    const whole = (kept: MemberClaim): Promise<Claim> =>
      wholeClaim(this.services.records, view.ref.id, this.node.name, kept);
    for (let from = 0; from < this.count; from += readsAtOnce) {
      const some: MemberClaim[] = [];
      for (let member = from; member < Math.min(from + readsAtOnce, this.count); member++) {
        const kept = members.get(member);
        if (kept) some.push(kept);
      }
      const claims = some.some(({ isAbridged }) => isAbridged)
        ? await Promise.all(some.map(whole))
        : some.map(({ value }) => value);
      yield claims.filter((claim) => settlesMember(claim, this.claim));
    }
  }

  private async withFingerprint(outcome: Outcome, submission: Submission, uses: Uses): Promise<Outcome> {
    const { node, places } = this;
    const { records, world } = this.services;
    const { view } = this.context;
    let fingerprint = submission.fingerprint && (await uses.addedTo(submission.fingerprint, view.ref.id));
    if (fingerprint?.vars && outcome.status === "succeeded")
      fingerprint = { ...fingerprint, vars: varsUsedBy(node, view.run.vars, [...uses.vars]) };
    // Files that members wrote on several machines cannot be hashed from here, so no cutoff can rely on them.
    const isUnseen = this.services.isFleet && node.writes.length > 0;
    if (!isDone(outcome) || !fingerprint || isUnseen) return { ...outcome, fingerprint };
    try {
      if (node.reads.length + node.writes.length > 0) {
        const scope = await scopeOf({ view, places, records, world }, node, submission.upstreams);
        fingerprint = await completed(world.disk, view.graph, node, scope, fingerprint);
      }
    } catch (error) {
      if (!(error instanceof TaskError)) throw error;
      // The outcome has no fingerprint, so a retry keeps no member's result.
      return failedOutcome(Secrets.of(world.env, view.graph.secrets).maskError(error.message), world.clock.now());
    }
    return { ...outcome, fingerprint, version: node.cutoff ? cutoffVersion({ ...outcome, fingerprint }) : undefined };
  }
}
