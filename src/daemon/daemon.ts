// The daemon, which leads while it holds the daemon lease and stands by otherwise. The lease only saves work: two
// leaders would repeat each other's writes, and one write of each pair would fail.

import type { HeartbeatRecord, ProcessInfo } from "../core/records/records.js";
import { storeKeys } from "../core/records/store-keys.js";
import type { Heartbeat } from "../engine/coordination/heartbeat.js";
import { provisionForWorkers } from "../engine/coordination/roles.js";
import { WorkerRegistry } from "../engine/coordination/worker-registry.js";
import { Engine, type EngineOptions } from "../engine/engine.js";
import { withFinalizer } from "../features/runs/finalize.js";
import { Leader, type LeaderOptions } from "./leader.js";
import { logStopping, unattended } from "./service.js";

export type DaemonOptions = LeaderOptions & EngineOptions;

/** The lease's time to live in a fleet, where only a slow heartbeat would show that a remote daemon has died. */
const fleetLeaseMs = 3000;

export class Daemon {
  private readonly stopping = new AbortController();
  private readonly leading: Promise<void>;

  private constructor(
    private readonly options: DaemonOptions,
    readonly station: Engine,
  ) {
    this.leading = this.lead().catch(options.onError);
  }

  static async start(options: DaemonOptions): Promise<Daemon> {
    await provisionForWorkers(options.records);
    const present = (): ProcessInfo => ({ ...options.present(), fires: options.runsSchedules });
    return new Daemon(options, await Engine.start({ ...options, ...unattended(options), present }));
  }

  get heartbeat(): Heartbeat {
    return this.station.heartbeat;
  }

  /** Stops taking tasks. Tasks that still run when `graceOver` resolves are stopped without using a retry. */
  async stop(graceOver: Promise<unknown>, onDrained?: () => void): Promise<void> {
    const { post } = this.station;
    const runs = post.worker.activeRuns();
    await post.drain(graceOver, (tasks) => logStopping(this.options.log, tasks));
    onDrained?.();
    this.stopping.abort();
    await this.leading;
    // The scheduler may have stopped before it saw the last results.
    if (runs.length > 0) await withFinalizer(this.options, (windUp) => Promise.all(runs.map(windUp)));
    await this.station.close();
  }

  private async lead(): Promise<void> {
    const { records, platform, log, onError, isDev } = this.options;
    const { leases, post } = this.station;
    const { signal } = this.stopping;
    while (!signal.aborted) {
      let loggedHolder: number | undefined;
      const onHeld = ({ process: { pid }, host, started_at_ms }: HeartbeatRecord): void => {
        if (loggedHolder !== started_at_ms)
          log("info", "standby", `standing by: process ${pid} on ${host} is scheduling`, { pid, host });
        loggedHolder = started_at_ms;
      };
      // A `dev` that took over while a daemon restarted must hand production's schedules and runs back.
      const displaces = ({ role }: HeartbeatRecord): boolean => role === "dev" && !isDev;
      const release = await leases.take(storeKeys.daemonLease, signal, {
        onHeld,
        displaces,
        ttlMs: post.fleetQueue && fleetLeaseMs,
      });
      if (!release) return;
      const leader = new Leader(
        this.options,
        this.station,
        post.fleetQueue && (await WorkerRegistry.open(records, platform, onError)),
      );
      try {
        await leader.start();
        if (await leases.whenLost(storeKeys.daemonLease, signal)) {
          const when = isDev ? "" : " while this one was silent";
          log("warn", "deposed", `another daemon took over${when}, and may have taken its tasks`);
        }
      } finally {
        await leader.stop();
      }
      await release();
    }
  }
}
