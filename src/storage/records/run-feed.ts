// Keeps views of runs up to date from one watch. The scheduler and the progress display share them.

import type { Node } from "../../core/graph/graph.js";
import type { Cancel } from "../../core/platform.js";
import type { KeysRecord, RunName, RunRecord } from "../../core/records/records.js";
import { keyPatterns, parseStoreKey, storeKeys } from "../../core/records/store-keys.js";
import type { RunView } from "../../core/runs/run-view.js";
import { trimRecord } from "../../core/runs/trimmed-records.js";
import type { OnError } from "../../util/async/background.js";
import { Budget } from "../../util/async/budget.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { Entry, Watch } from "../store.js";
import { loadRun } from "./load-run.js";
import type { Records } from "./records.js";
import type { TypedChange } from "./typed-bucket.js";

export interface RunListener {
  /** Receives the first view, the view of a new epoch, or the same view once the run has finished. */
  reset(view: RunView): void;
  /** Called when a task state or record has changed, and with it the state of the `affected` nodes. */
  changed(node: Node, member: number | undefined, affected: readonly Node[]): void;
  /** Called when the run is absent or expired. */
  missing?(): void;
  /** Called when the run cannot be read. Without this method, the error ends the feed. */
  failed?(error: unknown): void;
}

interface FollowedRun {
  readonly name: RunName;
  readonly listeners: Set<RunListener>;
  /** Counts the listeners, including those that wait for the view to load. */
  followers: number;
  /** The latest load, which the next one waits for. */
  loaded: Promise<void>;
  view?: RunView;
}

/** The most views that load at once. Each takes a page of memory, and a daemon starts by loading all open runs. */
const loadsAtOnce = 16;

export class RunFeed {
  /** Receives every change to any run's record, after that run's listeners. */
  onRun?: (name: RunName, run: RunRecord) => void;
  /** Receives each new record of an asset, or of a check on an asset. */
  onAsset?: (asset: string, partition: string) => void;
  /** Receives each change to the partition keys of a period. */
  onKeys?: (graph: string, time: string, record: KeysRecord) => void;
  private readonly waiters = new Map<string, Set<() => void>>();
  private readonly byKey = new Map<string, FollowedRun>();
  private readonly byId = new Map<string, FollowedRun>();
  private readonly loads = new Set<Promise<void>>();
  private readonly loading = new Budget(loadsAtOnce);
  private watch?: Watch;

  private constructor(
    private readonly records: Records,
    private readonly onError: OnError,
  ) {}

  static async open(records: Records, onError: OnError): Promise<RunFeed> {
    const feed = new RunFeed(records, onError);
    feed.watch = await records.raw.watch({ from: "now" }, (change) => feed.handle(change));
    feed.watch.done.catch(onError);
    return feed;
  }

  /** Adds a listener for a run. The listener is first called after this has returned. */
  follow(name: RunName, listener: RunListener): Cancel {
    const key = storeKeys.run(name);
    const create = (): FollowedRun => ({ name, listeners: new Set(), followers: 0, loaded: Promise.resolve() });
    const followed = getOrCreate(this.byKey, key, create);
    followed.followers++;
    let isCancelled = false;
    this.queueLoad(followed, async () => {
      if (!followed.view) await this.load(followed);
      if (isCancelled) return;
      followed.listeners.add(listener);
      reset(listener, followed.view);
    }).catch((error) => (listener.failed ?? this.onError)(error));
    return () => {
      if (isCancelled) return;
      isCancelled = true;
      followed.listeners.delete(listener);
      if (--followed.followers > 0) return;
      this.byKey.delete(key);
      if (followed.view) this.byId.delete(followed.view.ref.id);
    };
  }

  /** Calls `action` at each write of a store key. `keyPatterns.runs(graph)` stands for all runs of that graph. */
  onChange(key: string, action: () => void): Cancel {
    const actions = getOrCreate(this.waiters, key, () => new Set()).add(action);
    return () => void (actions.delete(action) && actions.size === 0 && this.waiters.delete(key));
  }

  /** Resolves once the listeners that were added so far have been called. */
  async loaded(): Promise<void> {
    await Promise.allSettled(this.loads);
  }

  stop(): void {
    this.watch?.stop();
  }

  /** Queues a load. Changes wait while a view loads, so that none falls between its reads and the watch. */
  private queueLoad(followed: FollowedRun, work: () => Promise<void>): Promise<void> {
    const load = followed.loaded.then(work).finally(() => this.loads.delete(load));
    followed.loaded = load.catch(() => {});
    this.loads.add(load);
    return load;
  }

  private async load(followed: FollowedRun): Promise<void> {
    const view = await this.loading.spend(1, () => loadRun(this.records, followed.name));
    if (followed.followers === 0) return;
    if (followed.view) this.byId.delete(followed.view.ref.id);
    followed.view = view;
    if (view) this.byId.set(view.ref.id, followed);
    for (const listener of followed.listeners) reset(listener, view);
  }

  private handle(change: TypedChange<string>): void | Promise<void> {
    if (change.op === "delete") return;
    if (this.loads.size > 0) return Promise.allSettled(this.loads).then(() => this.handle(change));
    const key = parseStoreKey(change.key);
    if (this.waiters.size > 0) {
      const names = key.kind === "run" ? [change.key, keyPatterns.runs(key.graph)] : [change.key];
      for (const action of names.flatMap((name) => [...(this.waiters.get(name) ?? [])])) action();
    }
    if (key.kind === "run") return this.handleRun({ graph: key.graph, partition: key.partition }, change);
    if (key.kind === "record") this.handleRecord(change, key);
    if (key.kind === "keys") this.onKeys?.(key.graph, key.time, this.records.keySets.decode(change).value);
    if (key.kind !== "task_state") return;
    const followed = this.byId.get(key.runId);
    const node = followed?.view?.graph.byName.get(key.node);
    if (!followed || !node) return;
    const affected = followed.view?.setTaskState(node, key.member, this.records.taskStates.decode(change));
    if (affected) for (const listener of followed.listeners) listener.changed(node, key.member, affected);
  }

  private handleRecord(entry: Entry, { asset, partition }: { asset: string | undefined; partition: string }): void {
    const record = this.records.outcomes.decode(entry);
    const subject = asset ?? record.value.checks;
    if (subject !== undefined) this.onAsset?.(subject, partition);
    const followed = this.byId.get(record.value.run);
    const view = followed?.view;
    const node = view?.graph.byName.get(record.value.node);
    // An attempt from the run's earlier definition may have written to another key.
    if (!followed || !view || !node || storeKeys.record(view.ref, node) !== entry.key) return;
    const affected = view.setRecord(node, { ...record, value: trimRecord(record.value, entry.key) });
    if (affected) for (const listener of followed.listeners) listener.changed(node, undefined, affected);
  }

  private async handleRun(name: RunName, entry: Entry): Promise<void> {
    const run = this.records.runs.decode(entry);
    const followed = this.byKey.get(entry.key);
    const view = followed?.view;
    if (followed && run.revision > (view?.revision ?? 0)) {
      // The same epoch means that the run has finished. A view with ready nodes has missed an overwritten value.
      const isFinishing = view?.run.id === run.value.id && view.run.epoch === run.value.epoch;
      if (isFinishing && view.totals.ready === 0 && run.value.state !== "expired") {
        view.setFinished(run);
        for (const listener of followed.listeners) reset(listener, view);
      } else {
        await this.queueLoad(followed, () => this.load(followed)).catch((error) => {
          for (const listener of followed.listeners) (listener.failed ?? this.onError)(error);
        });
      }
    }
    this.onRun?.(name, run.value);
  }
}

function reset(listener: RunListener, view: RunView | undefined): void {
  if (view) listener.reset(view);
  else listener.missing?.();
}
