// Drives the runs that this process starts itself, as `freshet run` does.
import { once, setMaxListeners } from "node:events";
import type { Directories, HeartbeatRecord, RunName } from "../core/records/records.js";
import { storeKeys } from "../core/records/store-keys.js";
import type { RunView } from "../core/runs/run-view.js";
import { Engine, type EngineOptions } from "./engine.js";
import { RunLimiter } from "./scheduler/run-limiter.js";
import type { Scheduler } from "./scheduler/scheduler.js";

export interface ForegroundOptions extends EngineOptions {
  readonly dirs: Directories;
}

export interface ServeHooks {
  /** Starts or changes the run. Called once, after the lease is taken or found to be held. */
  prepare(): Promise<void>;
  /** Called once if another live process holds the run and will continue it. */
  onHeld(holder: HeartbeatRecord): void;
  /** Reports whether the run is idle in this process, because it only waits or another process holds it. */
  readonly onWaiting?: ((isWaiting: boolean) => void) | undefined;
}

export class Foreground {
  private readonly stopping = new AbortController();
  private readonly serving = new Set<Promise<unknown>>();
  private readonly scheduler: Scheduler;
  /** The published `max_active_runs` of each graph. A local file cannot raise it. */
  private readonly publishedLimits = new Map<string, number | undefined>();
  private tasksStopped: Promise<void> | undefined;

  private constructor(
    private readonly options: ForegroundOptions,
    readonly station: Engine,
  ) {
    const limitOf = (graph: string, own = Infinity): number => Math.min(own, this.publishedLimits.get(graph) ?? own);
    this.scheduler = station.scheduler({
      countsLosses: false,
      limiter: new RunLimiter({ limitOf, permits: station.permits }),
    });
    // There is one listener for each run.
    setMaxListeners(0, this.stopping.signal);
  }

  static async start(options: ForegroundOptions): Promise<Foreground> {
    return new Foreground(options, await Engine.start(options));
  }

  /** Drives a run to its end. If another process holds the run, waits for it and takes over if that process dies. */
  serve(name: RunName, hooks: ServeHooks): Promise<RunView | undefined> {
    const served = this.serveUntilDone(name, hooks).finally(() => this.serving.delete(served));
    this.serving.add(served);
    return served;
  }

  /** Drives one run and then stops the engine. @throws the signal's reason, if it aborts before the run finishes. */
  async serveAndStop(name: RunName, prepare: ServeHooks["prepare"], signal: AbortSignal): Promise<RunView> {
    const aborted = signal.aborted ? undefined : once(signal, "abort").then(() => undefined);
    const view = await Promise.race([this.serve(name, { prepare, onHeld() {} }), aborted]).finally(() => this.stop());
    if (!view) throw signal.reason;
    return view;
  }

  /** Stops the tasks and leaves their runs for the next process. Pending `serve` calls resolve to `undefined`. */
  async stop(): Promise<void> {
    this.stopping.abort();
    this.tasksStopped ??= Promise.all([this.scheduler.stop(), this.station.post.worker.stop()]).then(() => {});
    await this.tasksStopped;
    await Promise.allSettled(this.serving);
    await this.station.close();
  }

  private async serveUntilDone(name: RunName, hooks: ServeHooks): Promise<RunView | undefined> {
    const { records, platform, dirs } = this.options;
    let prepared: Promise<void> | undefined;
    let hasReported = false;
    const onHeld = async (holder: HeartbeatRecord): Promise<void> => {
      prepared ??= hooks.prepare();
      await prepared;
      if (!hasReported && platform.probe(holder) !== "dying") hooks.onHeld(holder);
      hasReported = true;
      hooks.onWaiting?.(true);
    };
    for (;;) {
      const release = await this.station.leases.take(storeKeys.runLease(name), this.stopping.signal, { onHeld });
      if (!release) return undefined;
      let view: RunView | undefined;
      try {
        prepared ??= hooks.prepare();
        await prepared;
        if (!this.publishedLimits.has(name.graph))
          this.publishedLimits.set(
            name.graph,
            (await records.graphs.get(storeKeys.graph(name.graph)))?.value.max_active_runs,
          );
        hooks.onWaiting?.(false);
        view = await this.scheduler.drive(name, { dirs, onWaiting: hooks.onWaiting });
        // The next process must not start a task that is still stopping here.
        if (!view) await this.tasksStopped;
      } finally {
        await release();
      }
      // The run expired just as it was requested, so it is started again.
      if (!view) prepared = undefined;
      // An operation that saw our lease just now expects this process to run the new epoch.
      else if ((await records.runs.get(storeKeys.run(name)))?.value.epoch === view.run.epoch) return view;
    }
  }
}
