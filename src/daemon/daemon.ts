// The daemon, which leads while it holds the daemon lease and stands by otherwise. The lease only saves work: two
// leaders would repeat each other's writes, and one write of each pair would fail.
import { Station, type StationOptions } from "../engine/station.js";
import { withWindUp } from "../engine/wind-up.js";
import { keys } from "../model/keys.js";
import type { Presentation, PulseRecord } from "../model/records.js";
import type { Pulse } from "../records/pulse.js";
import { provideForWorkers } from "../records/roles.js";
import { Roster } from "../records/roster.js";
import { Term, type TermOptions } from "./term.js";
import { logStopping, unattended } from "./working.js";

export type DaemonOptions = TermOptions & StationOptions;

/** The lease's time to live in a fleet, where only a slow heartbeat would show that a remote daemon has died. */
const fleetLeaseMs = 3000;

export class Daemon {
  private readonly stopping = new AbortController();
  private readonly leading: Promise<void>;

  private constructor(
    private readonly options: DaemonOptions,
    readonly station: Station,
  ) {
    this.leading = this.lead().catch(options.onFault);
  }

  static async start(options: DaemonOptions): Promise<Daemon> {
    await provideForWorkers(options.records);
    const present = (): Presentation => ({ ...options.present(), fires: options.fires });
    return new Daemon(options, await Station.start({ ...options, ...unattended(options), present }));
  }

  get pulse(): Pulse {
    return this.station.pulse;
  }

  /** Stops taking tasks. Tasks that still run when `graceOver` resolves are stopped without using a retry. */
  async stop(graceOver: Promise<unknown>, onDrained?: () => void): Promise<void> {
    const { post } = this.station;
    const runs = post.worker.runsInHand();
    await post.drain(graceOver, (tasks) => logStopping(this.options.log, tasks));
    onDrained?.();
    this.stopping.abort();
    await this.leading;
    // The scheduler may have stopped before it saw the last results.
    if (runs.length > 0) await withWindUp(this.options, (windUp) => Promise.all(runs.map(windUp)));
    await this.station.close();
  }

  private async lead(): Promise<void> {
    const { records, world, log, onFault, isDev } = this.options;
    const { leases, post } = this.station;
    const { signal } = this.stopping;
    while (!signal.aborted) {
      let told: number | undefined;
      const onHeld = ({ process: { pid }, host, started_at_ms }: PulseRecord): void => {
        if (told !== started_at_ms)
          log("info", "standby", `standing by: process ${pid} on ${host} is scheduling`, { pid, host });
        told = started_at_ms;
      };
      // A `dev` that took over while a daemon restarted must hand production's schedules and runs back.
      const displaces = ({ role }: PulseRecord): boolean => role === "dev" && !isDev;
      const release = await leases.take(keys.daemonLease, signal, {
        onHeld,
        displaces,
        ttlMs: post.fleetQueue && fleetLeaseMs,
      });
      if (!release) return;
      const term = new Term(
        this.options,
        this.station,
        post.fleetQueue && (await Roster.open(records, world, onFault)),
      );
      try {
        await term.start();
        if (await leases.lost(keys.daemonLease, signal)) {
          const when = isDev ? "" : " while this one was silent";
          log("warn", "deposed", `another daemon took over${when}, and may have taken its tasks`);
        }
      } finally {
        await term.stop();
      }
      await release();
    }
  }
}
