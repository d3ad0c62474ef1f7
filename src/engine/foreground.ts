// A scheduler and a worker in one process, for that process's own runs. This is `freshet run`.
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
  /** Starts or changes the run. Called once, when the lease is ours or known to be another's. */
  prepare(): Promise<void>;
  /** Called once, if another living process has the run and goes on with it. */
  follows(holder: PulseRecord): void;
  /** Hears whether the run takes nothing of this process: it only waits, or another has it. */
  readonly onWaiting?: ((isWaiting: boolean) => void) | undefined;
}

export class Foreground {
  private readonly stopping = new AbortController();
  private readonly serving = new Set<Promise<unknown>>();
  private readonly scheduler: Scheduler;
  /** By graph: the `max_active_runs` that is published, which a file that says otherwise does not raise. */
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
    // One listener for each run.
    setMaxListeners(0, this.stopping.signal);
  }

  static async start(options: ForegroundOptions): Promise<Foreground> {
    return new Foreground(options, await Station.start(options));
  }

  /** Sees a run through to its end, or waits for the process that does and takes over if that one goes. */
  serve(name: RunName, serving: Serving): Promise<RunView | undefined> {
    const served = this.seeThrough(name, serving).finally(() => this.serving.delete(served));
    this.serving.add(served);
    return served;
  }

  /** For an engine that has this one run. @throws the signal's reason, if that aborts before the run has settled. */
  async serveAndStop(name: RunName, prepare: Serving["prepare"], signal: AbortSignal): Promise<RunView> {
    const aborted = signal.aborted ? undefined : once(signal, "abort").then(() => undefined);
    const view = await Promise.race([this.serve(name, { prepare, follows() {} }), aborted]).finally(() => this.stop());
    if (!view) throw signal.reason;
    return view;
  }

  /** Stops the tasks and leaves their runs for the next process. Calls to `serve` resolve to `undefined`. */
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
      // It expired just as it was asked for, and is started anew.
      if (!view) prepared = undefined;
      // A verb that saw the lease just now took it that its work would be done.
      else if ((await records.runs.get(keys.run(name)))?.value.epoch === view.run.epoch) return view;
    }
  }
}
