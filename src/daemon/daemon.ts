// A daemon schedules while it holds the lease, and stands by otherwise. The lease only saves work: two that schedule
// at once repeat each other's writes, and one of each pair fails.
import { Station, type StationOptions } from "../engine/station.js";
import { withWindUp } from "../engine/wind-up.js";
import { keys } from "../model/keys.js";
import type { PulseRecord } from "../model/records.js";
import { plural } from "../model/text.js";
import { Term, type TermOptions } from "./term.js";

export type DaemonOptions = TermOptions & StationOptions;

export class Daemon {
  private readonly stopping = new AbortController();
  private readonly leading: Promise<void>;

  private constructor(
    private readonly options: DaemonOptions,
    readonly station: Station,
    private readonly beginDraining: () => void,
  ) {
    this.leading = this.lead().catch(options.onFault);
  }

  static async start(options: DaemonOptions): Promise<Daemon> {
    let draining: true | undefined;
    const station = await Station.start({
      ...options,
      present: () => ({ ...options.present(), fires: options.fires, draining }),
      onHindrance: (message) => options.log("error", "task_hindered", `a task cannot start, and waits: ${message}`),
    });
    return new Daemon(options, station, () => {
      draining = true;
    });
  }

  /** Starts no more tasks. Those that are running when `graceOver` resolves are stopped, and use no retry. */
  async stop(graceOver: Promise<unknown>, onDrained?: () => void): Promise<void> {
    const { log, onFault } = this.options;
    const { worker, pulse } = this.station;
    const runs = worker.runsInHand();
    this.beginDraining();
    pulse.renew().catch(onFault);
    await Promise.race([worker.drain(), graceOver]);
    const tasks = worker.load;
    if (tasks > 0)
      log("warn", "stopping_tasks", `stopping ${plural(tasks, "task")}, which the next daemon runs again`, { tasks });
    await worker.stop();
    onDrained?.();
    this.stopping.abort();
    await this.leading;
    // The scheduler may not have heard of the last endings.
    if (runs.length > 0) await withWindUp(this.options, (windUp) => Promise.all(runs.map(windUp)));
    await this.station.close();
  }

  private async lead(): Promise<void> {
    const { log } = this.options;
    const { leases } = this.station;
    const { signal } = this.stopping;
    while (!signal.aborted) {
      let told: number | undefined;
      const onHeld = ({ process: { pid }, host, started_at_ms, fires }: PulseRecord): void => {
        const idle =
          fires === false && this.options.fires ? ', as "freshet dev" that fires no schedule; stop that one' : "";
        if (told !== started_at_ms)
          log(idle ? "warn" : "info", "standby", `standing by: process ${pid} on ${host} is scheduling${idle}`, {
            pid,
            host,
          });
        told = started_at_ms;
      };
      const release = await leases.take(keys.daemonLease, signal, onHeld);
      if (!release) return;
      const term = new Term(this.options, this.station);
      try {
        await term.start();
        if (await leases.lost(keys.daemonLease, signal)) {
          log("warn", "deposed", "another daemon took over while this one was silent, and may have taken its tasks");
        }
      } finally {
        await term.stop();
      }
      await release();
    }
  }
}
