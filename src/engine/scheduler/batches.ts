// Joins the ready tasks of a node with `batch` in adjacent partitions, and makes one offer of them. Nothing is stored
// about a batch before its claim, so any scheduler may cut the same tasks otherwise.

import { partitionAfter, partitionBefore, stretchesOf } from "../../core/batches/range.js";
import type { Node } from "../../core/graph/graph.js";
import { partitionKeyOf } from "../../core/partitions/partition-keys.js";
import type { Cancel, Platform } from "../../core/platform.js";
import type { Directories, RunName, TaskProgress } from "../../core/records/records.js";
import { backfillOf } from "../../core/runs/backfill.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { Offer } from "../../core/runs/task.js";
import { firstOf, ticksUpTo } from "../../core/schedules/timeline.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { Turns } from "../turns/turns.js";
import type { Outlook } from "./outlook.js";
import type { ReadyTask, ReadyTasks } from "./ready-tasks.js";

/** How long an offer stays once some of its tasks have gone, since the claims of the others may be on their way. */
const partlyTakenMs = 2000;
/** Cutting looks at every task, so many are not cut again for each one that joins them. */
const manyTasks = 500;
const pausePerTaskMs = 0.01;

interface Entry {
  readonly ready: ReadyTask;
  readonly partition: string;
  readonly before: string | undefined;
  readonly after: string | undefined;
  readonly addedAtMs: number;
  /** True for the run of a schedule's latest tick, which waits for no other run's upstreams. */
  readonly isDue: boolean;
  batch: Batch | undefined;
}

/** Tasks that have joined the ready tasks as one. */
interface Batch {
  readonly entries: Set<Entry>;
  readonly withdraw: Cancel;
  /** Until a batch is offered to a worker, more tasks may join it. */
  isOffered: boolean;
  partlyTakenAtMs?: number;
}

/** The tasks that may share an attempt: of one node, with all the same but their periods. */
interface Group {
  readonly node: Node;
  readonly entries: Set<Entry>;
}

/** The runs of one graph and partition key. */
interface Series {
  readonly name: RunName;
  readonly groups: Map<string, Group>;
}

export interface BatchesOptions {
  readonly offers: ReadyTasks;
  readonly turns: Turns;
  readonly platform: Pick<Platform, "clock" | "timings">;
  /** True in a daemon. */
  readonly hasTicks: boolean;
  /** Says when a node's task in a run will be ready, for the task in the `neighbour` partition. */
  outlookOf(run: RunName, node: Node, neighbour: string): Outlook;
}

const seriesKey = ({ graph, partition }: RunName): string => `${graph} ${partitionKeyOf(partition) ?? ""}`;

async function offerOf(entries: readonly Entry[]): Promise<Offer | undefined> {
  const offers = await Promise.all(entries.map(({ ready }) => ready.offer()));
  const [first, ...rest] = offers.filter((offer) => offer !== undefined);
  return first && { ...first, rest };
}

export class Batches {
  private readonly series = new Map<string, Series>();
  private readonly changed = new Set<Series>();
  /** For each graph, how many callers are starting runs that belong together. */
  private readonly starting = new Map<string, number>();

  constructor(private readonly options: BatchesOptions) {}

  /** Adds a ready task. Call the returned function once the task's state has changed. */
  add(ready: ReadyTask, { definition, failures }: TaskProgress, dirs: Directories): Cancel {
    const { view, task } = ready;
    const { graph, ref } = view;
    const series = getOrCreate(this.series, seriesKey(ref), () => ({ name: ref, groups: new Map() }));
    // Tasks that have failed stay among themselves, so that what fails them does not spread.
    const key = JSON.stringify([
      definition,
      task.node.id,
      ref.vars,
      ref.item,
      dirs,
      backfillOf(view.run)?.id,
      failures,
    ]);
    const group = getOrCreate(series.groups, key, () => ({ node: task.node, entries: new Set<Entry>() }));
    const entry: Entry = {
      ready,
      partition: ref.partition,
      before: partitionBefore(graph, ref.partition),
      after: partitionAfter(graph, ref.partition),
      addedAtMs: this.now(),
      isDue: this.isDue(view),
      batch: undefined,
    };
    group.entries.add(entry);
    this.consider(series);
    return () => {
      if (!group.entries.delete(entry)) return;
      this.leaveBatch(entry);
      if (group.entries.size === 0) series.groups.delete(key);
      if (series.groups.size === 0) this.series.delete(seriesKey(ref));
      this.consider(series);
    };
  }

  /** Looks again at the tasks that may be waiting for a run. */
  runChanged(run: RunName): void {
    const series = this.series.size > 0 && this.series.get(seriesKey(run));
    if (series) this.consider(series);
  }

  /** Holds back a graph's batches until `start` has ended. */
  async together(graph: string, start: () => Promise<unknown>): Promise<void> {
    const count = (change: number) => this.starting.set(graph, (this.starting.get(graph) ?? 0) + change);
    count(1);
    try {
      await start();
    } finally {
      count(-1);
      if (!this.starting.get(graph))
        for (const series of this.series.values()) if (series.name.graph === graph) this.consider(series);
    }
  }

  /** Ends the waits that have lasted too long. Must be called about once a second. */
  poll(): void {
    for (const series of this.series.values()) this.consider(series);
  }

  private now(): number {
    return this.options.platform.clock.now();
  }

  private isDue({ graph, run, ref }: RunView): boolean {
    const tick = this.options.hasTicks && !backfillOf(run) ? firstOf(ticksUpTo(graph, this.now())) : undefined;
    return tick !== undefined && ref.partition >= tick.partition;
  }

  /** Waits for the commit, since a batch's claims do not depend on the results from which they were decided. */
  private consider(series: Series): void {
    if (this.changed.has(series)) return;
    this.changed.add(series);
    const { turns, platform } = this.options;
    const regroupSoon = (): void =>
      turns.afterCommit(() => {
        this.changed.delete(series);
        for (const group of series.groups.values()) this.regroup(group);
      });
    const tasks = [...series.groups.values()].reduce((sum, { entries }) => sum + entries.size, 0);
    if (tasks < manyTasks) regroupSoon();
    else platform.clock.after(tasks * pausePerTaskMs, regroupSoon);
  }

  private regroup({ node, entries }: Group): void {
    for (const { batch } of entries)
      if (batch?.partlyTakenAtMs !== undefined && Math.abs(this.now() - batch.partlyTakenAtMs) >= partlyTakenMs)
        this.dissolve(batch);
    const free = [...entries].filter(({ batch, ready }) => !batch?.isOffered && !ready.view.isBehind);
    free.sort((a, b) => (a.partition < b.partition ? -1 : 1));
    const cuts = stretchesOf(free, ({ after }, { partition }) => after === partition).flatMap((stretch) =>
      this.cut(node, stretch),
    );
    const isCut = (cut: readonly Entry[]): boolean =>
      cut.every(({ batch }) => batch === cut[0]?.batch && batch?.entries.size === cut.length);
    const kept = new Set(cuts.filter(isCut).map(([first]) => first?.batch));
    for (const { batch } of free) if (batch && !kept.has(batch)) this.dissolve(batch);
    for (const cut of cuts) if (!cut[0]?.batch) this.release(cut);
  }

  /** Cuts adjacent tasks into batches. It leaves out those that would make a fuller one with tasks that are coming. */
  private cut(node: Node, stretch: readonly Entry[]): Entry[][] {
    const { outlookOf, platform } = this.options;
    const [first, size] = [stretch[0] as Entry, node.batch ?? 1];
    const { graph } = first.ready.view.ref;
    const isDue = stretch.some((entry) => entry.isDue);
    const isPatient = stretch.some(({ addedAtMs }) => Math.abs(this.now() - addedAtMs) < platform.timings.batchWaitMs);
    if (isPatient && !isDue && size > 1 && this.starting.get(graph)) return [];
    const awaits = (partition: string | undefined): boolean => {
      const outlook =
        isPatient && size > 1 && partition !== undefined && outlookOf({ graph, partition }, node, first.partition);
      return outlook === "soon" || (outlook === "later" && !isDue);
    };
    const [growsBack, growsOn] = [awaits(first.before), awaits(stretch.at(-1)?.after)];
    if (growsBack && growsOn) return [];
    const spare = stretch.length % size;
    const taken = stretch.slice(growsBack ? spare : 0, stretch.length - (growsOn ? spare : 0));
    return Array.from({ length: Math.ceil(taken.length / size) }, (_, at) => taken.slice(at * size, (at + 1) * size));
  }

  private release(entries: readonly Entry[]): void {
    const batch: Batch = {
      entries: new Set(entries),
      isOffered: false,
      withdraw: this.options.offers.add({
        ...(entries[0] as Entry).ready,
        age: Math.min(...entries.map(({ ready }) => ready.age)),
        offer() {
          batch.isOffered = true;
          return offerOf(entries);
        },
      }),
    };
    for (const entry of entries) entry.batch = batch;
  }

  private leaveBatch(entry: Entry): void {
    const { batch } = entry;
    if (!batch) return;
    batch.entries.delete(entry);
    batch.partlyTakenAtMs ??= this.now();
    if (!batch.isOffered || batch.entries.size === 0) this.dissolve(batch);
  }

  private dissolve({ entries, withdraw }: Batch): void {
    withdraw();
    for (const entry of entries) entry.batch = undefined;
  }
}
