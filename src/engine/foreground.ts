// Drives the runs that this process starts itself, as `freshet run` does.
import { once, setMaxListeners } from "node:events";
import { keys } from "../model/keys.js";
import type { Places, PulseRecord, RunName } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import type { Scheduler } from "../scheduler/scheduler.js";
import { Seats } from "../scheduler/seats.js";
import { Station, type StationOptions } from "./station.js";

export interface ForegroundOptions extends StationOptions {
  readonly places: Places;
}

export interface Serving {
  /** Starts or changes the run. Called once, after the lease is taken or found to be held. */
  prepare(): Promise<void>;
  /** Called once if another live process holds the run and will continue it. */
  follows(holder: PulseRecord): void;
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
    readonly station: Station,
  ) {
    const limitOf = (graph: string, own = Infinity): number => Math.min(own, this.publishedLimits.get(graph) ?? own);
    this.scheduler = station.scheduler({
      countsLosses: false,
      seats: new Seats({ limitOf, permits: station.permits }),
    });
    // There is one listener for each run.
    setMaxListeners(0, this.stopping.signal);
  }

  static async start(options: ForegroundOptions): Promise<Foreground> {
    return new Foreground(options, await Station.start(options));
  }

  /** Drives a run to its end. If another process holds the run, waits for it and takes over if that process dies. */
  serve(name: RunName, serving: Serving): Promise<RunView | undefined> {
    const served = this.seeThrough(name, serving).finally(() => this.serving.delete(served));
    this.serving.add(served);
    return served;
  }

  /** Drives one run and then stops the engine. @throws the signal's reason, if it aborts before the run finishes. */
  async serveAndStop(name: RunName, prepare: Serving["prepare"], signal: AbortSignal): Promise<RunView> {
    const aborted = signal.aborted ? undefined : once(signal, "abort").then(() => undefined);
    const view = await Promise.race([this.serve(name, { prepare, follows() {} }), aborted]).finally(() => this.stop());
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

  private async seeThrough(name: RunName, serving: Serving): Promise<RunView | undefined> {
    const { records, world, places } = this.options;
    let prepared: Promise<void> | undefined;
    let hasSaid = false;
    const onHeld = async (holder: PulseRecord): Promise<void> => {
      prepared ??= serving.prepare();
      await prepared;
      if (!hasSaid && world.probe(holder) !== "dying") serving.follows(holder);
      hasSaid = true;
      serving.onWaiting?.(true);
    };
    for (;;) {
      const release = await this.station.leases.take(keys.runLease(name), this.stopping.signal, { onHeld });
      if (!release) return undefined;
      let view: RunView | undefined;
      try {
        prepared ??= serving.prepare();
        await prepared;
        if (!this.publishedLimits.has(name.graph))
          this.publishedLimits.set(
            name.graph,
            (await records.graphs.get(keys.graph(name.graph)))?.value.max_active_runs,
          );
        serving.onWaiting?.(false);
        view = await this.scheduler.drive(name, { places, onResting: serving.onWaiting });
        // The next process must not start a task that is still stopping here.
        if (!view) await this.tasksStopped;
      } finally {
        await release();
      }
      // The run expired just as it was requested, so it is started again.
      if (!view) prepared = undefined;
      // An operation that saw our lease just now expects this process to run the new epoch.
      else if ((await records.runs.get(keys.run(name)))?.value.epoch === view.run.epoch) return view;
    }
  }
}
