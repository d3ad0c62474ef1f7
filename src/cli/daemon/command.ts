// Starts the daemon, for the commands `daemon` and `dev`.
import type { Control } from "../../control/control.js";
import type { Journal } from "../../daemon/journal.js";
import { RoomMaker } from "../../daemon/making-room.js";
import type { Cancel } from "../../model/world.js";
import { startDaemon } from "../../runtime/daemon.js";
import { whereabouts } from "../../system/processes.js";
import { slotsOf } from "../arguments.js";
import type { Exit } from "../session.js";
import { runService, type ServiceFlags } from "./service.js";
import { startWeb, type WebFlags } from "./web.js";

export interface DaemonFlags extends ServiceFlags, WebFlags {
  readonly concurrency: number;
  readonly retention?: number;
  readonly logRetention: number;
  readonly worker: boolean;
  readonly web: boolean;
}

export interface Variant {
  readonly role: "daemon" | "dev";
  readonly fires: boolean;
  /** Runs before the daemon starts. The function that it returns is called before the daemon stops. */
  prepare?(control: Control, log: Journal, onFault: (fault: unknown) => void): Promise<Cancel>;
}

export function runDaemon(flags: DaemonFlags, variant: Variant): Promise<Exit> {
  return runService(flags, async (surroundings) => {
    const { control, runtime, log, shutdown } = surroundings;
    const retention = { retentionMs: flags.retention, logRetentionMs: flags.logRetention };
    // Start this before the first write, which would block on a full store.
    const roomMaker = new RoomMaker({ ...control, ...retention, where: whereabouts(), log, onFault: shutdown.fault });
    surroundings.whileFull(roomMaker.storeIsFull);
    surroundings.atEnd(() => roomMaker.stop());
    const finish = await variant.prepare?.(control, log, shutdown.fault);
    surroundings.atEnd(async () => finish?.());
    const listening = flags.web ? await startWeb(flags, surroundings, true) : undefined;
    if (!flags.worker && !control.records.store.queue)
      log("warn", "no_worker", "with --no-worker, runs are started but this daemon makes none of them");
    const daemon = await startDaemon(control, runtime, {
      ...variant,
      slots: flags.worker ? slotsOf(flags) : undefined,
      workDir: flags.workDir,
      ...retention,
      page: () => flags.publicUrl?.[0]?.href ?? listening?.(),
      log,
      onFault: shutdown.fault,
    });
    return {
      stop(...terms) {
        finish?.();
        return daemon.stop(...terms);
      },
    };
  });
}

export const daemonCommand = (flags: DaemonFlags): Promise<Exit> => runDaemon(flags, { role: "daemon", fires: true });
