// Rechecks the worker's refused writes of task states. While a cluster changes its leader, a refused write may still be
// applied, or be refused for no reason. No other process touches a task state that names a live worker.

import type { TaskState } from "../../core/records/records.js";
import { progressOf } from "../../core/runs/task-state.js";
import type { Records } from "../../storage/records/records.js";
import { type TaskRef, taskStateKey } from "../../storage/records/task-results.js";
import { ChurnMap } from "../../util/collections/churn-map.js";
import type { Turns } from "../turns/turns.js";

interface UncertainWrite {
  readonly task: TaskRef;
  /** The revision that the refused write expected. */
  readonly revision: number;
  /** The final state to write. Undefined if the refused write was a claim. */
  readonly final: TaskState | undefined;
  checksLeft: number;
}

/** How often a write is rechecked, once for each heartbeat. This many outlast an election. */
const checks = 10;

export class UncertainWrites {
  private readonly open = new Set<UncertainWrite>();
  /** The revisions of tasks that have ended, until their final states are written. */
  private readonly ending = new ChurnMap<number, true>();

  constructor(
    private readonly records: Records,
    private readonly turns: Turns,
    private readonly worker: string,
    private readonly isHeld: (key: string) => boolean,
  ) {}

  claimRefused(task: TaskRef, revision: number): void {
    this.open.add({ task, revision, final: undefined, checksLeft: checks });
  }

  async writeFinalState(task: TaskRef, revision: number, state: TaskState | Promise<TaskState>): Promise<void> {
    this.ending.set(revision, true);
    const final = state instanceof Promise ? await state : state;
    if ((await this.turns.write(task, revision, final)) !== "conflict") this.ending.take(revision);
    else this.open.add({ task, revision, final, checksLeft: checks });
  }

  async recheck(): Promise<void> {
    await Promise.all(
      Array.from(this.open, async (write) => {
        if (!(await this.resolve(write)) && --write.checksLeft > 0) return;
        this.open.delete(write);
        if (write.final) this.ending.take(write.revision);
      }),
    );
  }

  /** Repeats or undoes a refused write as needed. Returns true once the write can have no further effect. */
  private async resolve({ task, revision, final }: UncertainWrite): Promise<boolean> {
    const key = taskStateKey(task);
    const now = await this.records.taskStates.get(key);
    if (!now || now.revision < revision) return false;
    if (final) return now.revision > revision || (await this.turns.write(task, revision, final)) !== "conflict";
    const state = now.value;
    if (state.state !== "running" || state.worker !== this.worker) return now.revision > revision;
    if (this.isHeld(key) || this.ending.get(now.revision)) return false;
    const released = { state: "queued", ...progressOf(state, state.epoch) } as const;
    return (await this.turns.write(task, now.revision, released)) !== "conflict";
  }
}
