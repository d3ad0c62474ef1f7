// Waits for the sources of a node whose upstreams are done. The task state says what the node waits for, and the
// sources are checked again whenever a record that the last check read changes.
import { freshProgress } from "../model/claims.js";
import { TaskError } from "../model/errors.js";
import type { Node } from "../model/graph.js";
import type { Claim } from "../model/records.js";
import type { Upstream } from "../model/task.js";
import type { Cancel } from "../model/world.js";
import { advanceClaim } from "../records/endings.js";
import { unlessReplaced } from "../records/outputs.js";
import { asUpstream, type Ready, SourceReader } from "../records/sources.js";
import type { Actions, Services } from "./actions.js";
import { failedSubmission, prepareSubmission, type Submitter } from "./submission.js";

/** The deadline of a source with no timeout. It must be a valid date. */
const neverMs = Date.UTC(9999, 0, 1);

export class SourceWait {
  /** The position in each source's window where the last check stopped. */
  private readonly hints = new Map<string, number>();

  constructor(
    private readonly services: Services,
    private readonly actions: Actions,
    private readonly submitter: Submitter,
    private readonly node: Node,
    /** Called when the node starts to only wait, which may free the run's slot. */
    private readonly onResting: () => void,
  ) {}

  /** Checks the sources, and advances the task state from `revision` as soon as there is something new to store. */
  begin(revision: number): Cancel {
    const { records, world, background, feed, sourceLooks } = this.services;
    const { view } = this.submitter;
    const waiting = view.openClaimOf(this.node);
    const task = this.actions.task(this.node);
    let cleanUps: Cancel[] = [];
    let state: "looking" | "stale" | "resting" | "over" = "looking";
    const cleanUp = (): void => {
      for (const cancel of cleanUps) cancel();
      cleanUps = [];
    };
    const wake = (): void => {
      if (state === "looking") state = "stale";
      else if (state === "resting") background.run(look());
    };
    const look = async (): Promise<void> => {
      cleanUp();
      state = "looking";
      const notice = (key: string): void => void (state !== "over" && cleanUps.push(feed.onChange(key, wake)));
      const reader = new SourceReader({ records, world }, view.graph, notice);
      const claim = await sourceLooks.spend(1, () => this.nextClaim(waiting, reader)).catch(unlessReplaced);
      const after: string = state;
      if (after === "over") return;
      if (!claim) return look();
      const isSame = claim.state === "waiting" && waiting?.state === "waiting" && claim.reason === waiting.reason;
      if (!isSame) return void (await advanceClaim(records, task, revision, claim));
      if (after === "stale") return look();
      state = "resting";
      cleanUps.push(this.actions.idle(), world.clock.after(claim.until_ms - world.clock.now(), wake));
      this.onResting();
    };
    background.run(look());
    return () => {
      state = "over";
      cleanUp();
    };
  }

  private async nextClaim(waiting: Claim | undefined, reader: SourceReader): Promise<Claim> {
    const { node, submitter, hints } = this;
    const { records, world } = this.services;
    const { view } = submitter;
    const progress = freshProgress(view.run, view.countOf(node));
    const sinceMs = waiting?.first_started_at_ms ?? world.clock.now();
    const ready = new Map<string, Ready>();
    let reason: string | undefined;
    let until_ms = neverMs;
    try {
      for (const source of node.sources) {
        const { name, timeout } = source;
        const standing = await reader.standing(source, view.ref, hints.get(name));
        if (!("problem" in standing)) {
          ready.set(name, standing);
          continue;
        }
        const { problem, isGone, position } = standing;
        hints.set(name, position);
        if (isGone) throw new TaskError(`its source ${name} is gone: ${problem}; start that anew, and rerun this`);
        until_ms = Math.min(until_ms, sinceMs + (timeout?.ms ?? Infinity));
        if (until_ms <= world.clock.now())
          throw new TaskError(`its source ${name} was not ready within ${timeout?.text}: ${problem}`);
        reason ??= `the source ${name}: ${problem}`;
      }
      if (reason)
        return { state: "waiting", ...progress, first_started_at_ms: sinceMs, for: "source", until_ms, reason };
      const sources: Upstream[] = [];
      for (const [name, standing] of ready) sources.push(await asUpstream(records, view.ref.id, name, standing));
      return await prepareSubmission(submitter, node, sources);
    } catch (error) {
      if (!(error instanceof TaskError)) throw error;
      return failedSubmission(submitter, progress, error);
    }
  }
}
