// Starts the daemon, for the commands `daemon` and `dev`.

import type { Cancel } from "../../core/platform.js";
import type { AppContext } from "../../features/context.js";
import { FullStoreRetention } from "../../features/retention/full-store.js";
import { processLocation } from "../../platform/processes.js";
import { startDaemon } from "../../runtime/daemon.js";
import type { Logger } from "../../util/logger.js";
import { slotsOf } from "../options.js";
import { runService, type ServiceFlags } from "../service/service.js";
import { startWeb, type WebFlags } from "../service/web-server.js";
import type { ExitCode } from "../store.js";

export interface DaemonFlags extends ServiceFlags, WebFlags {
  readonly concurrency: number;
  readonly retention?: number;
  readonly logRetention: number;
  readonly worker: boolean;
  readonly web: boolean;
}

export interface DaemonVariant {
  readonly role: "daemon" | "dev";
  readonly runsSchedules: boolean;
  /** Runs before the daemon starts. The function that it returns is called before the daemon stops. */
  prepare?(app: AppContext, log: Logger, onError: (fault: unknown) => void): Promise<Cancel>;
}

export function runDaemon(flags: DaemonFlags, variant: DaemonVariant): Promise<ExitCode> {
  return runService(flags, async (service) => {
    const { app, runtime, log, shutdown } = service;
    const retention = { retentionMs: flags.retention, logRetentionMs: flags.logRetention };
    // Start this before the first write, which would block on a full store.
    const roomMaker = new FullStoreRetention({
      ...app,
      ...retention,
      where: processLocation(),
      log,
      onError: shutdown.fail,
    });
    service.whileFull(roomMaker.storeIsFull);
    service.atEnd(() => roomMaker.stop());
    const finish = await variant.prepare?.(app, log, shutdown.fail);
    service.atEnd(async () => finish?.());
    const listening = flags.web ? await startWeb(flags, service, true) : undefined;
    if (!flags.worker && !app.records.store.queue)
      log("warn", "no_worker", "with --no-worker, runs are started but this daemon makes none of them");
    const daemon = await startDaemon(app, runtime, {
      ...variant,
      slots: flags.worker ? slotsOf(flags) : undefined,
      workDir: flags.workDir,
      ...retention,
      page: () => flags.publicUrl?.[0]?.href ?? listening?.(),
      log,
      onError: shutdown.fail,
    });
    return {
      stop(...terms) {
        finish?.();
        return daemon.stop(...terms);
      },
    };
  });
}

export const daemonCommand = (flags: DaemonFlags): Promise<ExitCode> =>
  runDaemon(flags, { role: "daemon", runsSchedules: true });
