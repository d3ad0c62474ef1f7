// `daemon`, and what `dev` shares with it.
import type { Control } from "../../control/control.js";
import type { Journal } from "../../daemon/journal.js";
import { messageOf, UsageError, UserError } from "../../model/errors.js";
import type { Cancel } from "../../model/world.js";
import { startDaemon } from "../../runtime/daemon.js";
import { Runtime } from "../../runtime/runtime.js";
import type { Obstruction } from "../../store/store.js";
import { slotsOf } from "../arguments.js";
import { type Exit, type StoreOptions, storeOf, withStore } from "../session.js";
import { version } from "../version.js";
import { openJournal } from "./journal.js";
import { Shutdown } from "./shutdown.js";

export interface DaemonFlags extends StoreOptions {
  readonly concurrency: number;
  readonly pool?: ReadonlyMap<string, number>;
  readonly retention?: number;
  readonly logRetention: number;
  readonly grace: number;
  readonly worker: boolean;
}

export interface Variant {
  readonly role: "daemon" | "dev";
  readonly fires: boolean;
  /** Runs before the daemon starts. What it gives is called before the daemon stops. */
  prepare?(control: Control, log: Journal, onFault: (fault: unknown) => void): Promise<Cancel>;
}

const repeatMs = 60_000;

/** Writes wait for room, so what has ended meanwhile is recorded in the end, and not made again. */
function patience(log: Journal, shutdown: Shutdown): Obstruction {
  let toldAtMs = -Infinity;
  return {
    held({ message }) {
      if (performance.now() - toldAtMs > repeatMs) {
        log("error", "store_blocked", `${message}. Nothing starts or is recorded until then`);
        toldAtMs = performance.now();
      }
      return shutdown.waitsForStore;
    },
    cleared() {
      log("info", "store_cleared", "the store takes writes again");
      toldAtMs = -Infinity;
    },
  };
}

async function serve(flags: DaemonFlags, variant: Variant, log: Journal): Promise<void> {
  const store = storeOf(flags);
  const shutdown = new Shutdown(log, flags.grace);
  const onStray = (text: string): void => log("info", "script_output", text.trimEnd());
  const runtime = new Runtime({ env: process.env, store, onStray });
  const use = async (control: Control): Promise<void> => {
    const { pid } = process;
    log("info", "started", `freshet ${version} is process ${pid}, on the store at ${store.location}`, {
      version,
      pid,
      store: store.location,
    });
    if (!flags.worker)
      log("warn", "no_worker", "with --no-worker, runs are started but this daemon makes none of them");
    const finish = await variant.prepare?.(control, log, shutdown.fault);
    const daemon = await startDaemon(control, runtime, {
      ...variant,
      store,
      slots: flags.worker ? slotsOf(flags) : undefined,
      retentionMs: flags.retention,
      logRetentionMs: flags.logRetention,
      log,
      onFault: shutdown.fault,
    });
    await shutdown.begun;
    finish?.();
    await daemon.stop(shutdown.graceOver, shutdown.drained).catch(shutdown.fault);
  };
  await withStore(flags, true, use, patience(log, shutdown)).finally(() => runtime.close());
  if (shutdown.faults.length > 0) throw shutdown.faults[0];
}

export async function runDaemon(flags: DaemonFlags, variant: Variant): Promise<Exit> {
  const log = openJournal(flags.json ?? false);
  try {
    await serve(flags, variant, log);
    log("info", "stopped", "stopped");
    return 0;
  } catch (error) {
    if (error instanceof UsageError) throw error;
    const bug = `freshet has a bug; what it recorded is safe. Please report this:\n${(error as Error)?.stack ?? error}`;
    log("error", "stopped", error instanceof UserError ? messageOf(error) : bug);
    return 1;
  }
}

export const daemonCommand = (flags: DaemonFlags): Promise<Exit> => runDaemon(flags, { role: "daemon", fires: true });
