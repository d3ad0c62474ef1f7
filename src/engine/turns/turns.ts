// A process writes task states in turns, with one commit for each. A turn applies the finished attempts to their runs'
// views, lets the scheduler decide from those, and commits the results together with the claims that follow from them.

import type { Clock } from "../../core/platform.js";
import type { TaskState } from "../../core/records/records.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { WriteResult } from "../../storage/contract/records.js";
import type { Records } from "../../storage/records/records.js";
import type { RunFeed } from "../../storage/records/run-feed.js";
import type { TaskRef } from "../../storage/records/task-results.js";
import { fullOutput } from "../../storage/records/trimmed-records.js";
import type { OnError } from "../../util/async/background.js";
import { type StateWrite, TurnCommit } from "./turn-commit.js";

export interface TurnsOptions {
  readonly records: Records;
  readonly clock: Clock;
  /** The process's views of runs. A fleet's worker has none. */
  readonly feed?: RunFeed;
  readonly onError: OnError;
}

export class Turns {
  private writes: StateWrite[] = [];
  private deciders: (() => void)[] = [];
  private followUps: (() => void)[] = [];
  /** True from when a turn is requested until it has ended. */
  private isBusy = false;

  constructor(private readonly options: TurnsOptions) {}

  /**
   * Writes a task state at `revision`, and records the result if a node has ended. A write that was decided from a
   * `view` is skipped if that view has turned out to be behind.
   */
  write(task: TaskRef, revision: number, state: TaskState, view?: RunView): Promise<WriteResult> {
    const { records } = this.options;
    if (state.state === "ended" && state.output_in) {
      // The task reuses the output of an earlier result.
      return records.largeValues.spend(state.output_in.bytes, async () => {
        const output = await fullOutput(records, state);
        return this.write(task, revision, { ...state, output_in: undefined, output }, view);
      });
    }
    return new Promise((resolve, reject) => {
      this.writes.push({ task, revision, state, view, resolve, reject });
      this.request();
    });
  }

  /** Calls `action` in the next turn, once the views have its results. What it writes joins that turn's commit. */
  decide(action: () => void): void {
    this.deciders.push(action);
    this.request();
  }

  /** Calls `action` at the end of a turn, when the views hold nothing that the store does not. */
  afterCommit(action: () => void): void {
    this.followUps.push(action);
    this.request();
  }

  /** Resolves once the writes so far are committed, and the views have them. */
  committed(): Promise<void> {
    return new Promise((resolve) => this.afterCommit(resolve));
  }

  /** Starts a turn after the events that are due now, so that attempts which end together share it. */
  private request(): void {
    if (this.isBusy) return;
    this.isBusy = true;
    this.options.clock.soon(this.start);
  }

  private readonly start = (): void => void this.turn();

  private async turn(): Promise<void> {
    const { records, clock, feed, onError } = this.options;
    const commit = new TurnCommit(records, feed);
    const earlier = this.takeWrites();
    let decided: StateWrite[] = [];
    try {
      for (const write of earlier) commit.add(write);
      const { deciders } = this;
      this.deciders = [];
      for (const decide of deciders) decide();
      decided = this.takeWrites();
      for (const write of decided) commit.addDependent(write);
      if (!commit.isEmpty) {
        feed?.pause();
        this.writes = (await commit.write()).concat(this.writes);
        // The claimed tasks start first, so that they run while the views and their listeners catch up.
        await new Promise<void>(clock.soon);
        commit.apply();
      }
    } catch (error) {
      commit.abandon();
      for (const write of [...earlier, ...decided]) write.reject(error);
      onError(error);
    }
    feed?.resume();
    for (const action of this.followUps.splice(0)) action();
    this.isBusy = false;
    if (this.writes.length + this.deciders.length + this.followUps.length > 0) this.request();
  }

  private takeWrites(): StateWrite[] {
    const { writes } = this;
    this.writes = [];
    return writes;
  }
}
