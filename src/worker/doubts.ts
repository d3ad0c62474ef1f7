// Rechecks the worker's refused writes of task states. While a cluster changes its leader, a refused write may still be
// applied, or be refused for no reason. No other process touches a task state that names a live worker.
import { BusyMap } from "../model/busy-map.js";
import { progressOf } from "../model/claims.js";
import type { Claim } from "../model/records.js";
import { advanceClaim, claimKey, type TaskRef } from "../records/endings.js";
import type { Records } from "../records/records.js";

interface Doubt {
  readonly task: TaskRef;
  /** The revision that the refused write expected. */
  readonly revision: number;
  readonly ending: Claim | undefined;
  looksLeft: number;
}

/** One check is made for each heartbeat, and this many outlast an election. */
const looks = 10;

export class Doubts {
  private readonly open = new Set<Doubt>();
  /** The revisions of tasks that have ended, until their final states are written. */
  private readonly ending = new BusyMap<number, true>();

  constructor(
    private readonly records: Records,
    private readonly worker: string,
    private readonly isHeld: (key: string) => boolean,
  ) {}

  claimRefused(task: TaskRef, revision: number): void {
    this.open.add({ task, revision, ending: undefined, looksLeft: looks });
  }

  async writeEnding(task: TaskRef, revision: number, claim: Promise<Claim>): Promise<void> {
    this.ending.set(revision, true);
    const ending = await claim;
    if (await advanceClaim(this.records, task, revision, ending)) this.ending.take(revision);
    else this.open.add({ task, revision, ending, looksLeft: looks });
  }

  async lookAgain(): Promise<void> {
    await Promise.all(
      Array.from(this.open, async (doubt) => {
        if (!(await this.settle(doubt)) && --doubt.looksLeft > 0) return;
        this.open.delete(doubt);
        if (doubt.ending) this.ending.take(doubt.revision);
      }),
    );
  }

  /** Repeats or undoes a refused write as needed. Returns true once the write can have no further effect. */
  private async settle({ task, revision, ending }: Doubt): Promise<boolean> {
    const key = claimKey(task);
    const now = await this.records.claims.get(key);
    if (!now || now.revision < revision) return false;
    if (ending) return now.revision > revision || advanceClaim(this.records, task, revision, ending);
    const claim = now.value;
    if (claim.state !== "running" || claim.worker !== this.worker) return now.revision > revision;
    if (this.isHeld(key) || this.ending.get(now.revision)) return false;
    return advanceClaim(this.records, task, now.revision, { state: "queued", ...progressOf(claim, claim.epoch) });
  }
}
