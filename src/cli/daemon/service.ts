// Starts and stops a command that runs until it is signalled: `daemon`, `dev`, `worker` or `web`.
import type { Control } from "../../control/control.js";
import type { Journal } from "../../daemon/journal.js";
import type { Service } from "../../daemon/working.js";
import { UsageError } from "../../model/errors.js";
import { Runtime } from "../../runtime/runtime.js";
import { FullError, type Obstruction } from "../../store/store.js";
import { version } from "../../system/version.js";
import { accountOf } from "../mishaps.js";
import { type Exit, type StoreOptions, storeOf, withStore } from "../session.js";
import { openJournal } from "./journal.js";
import { Shutdown } from "./shutdown.js";

export interface ServiceFlags extends StoreOptions {
  readonly pool?: ReadonlyMap<string, number>;
  readonly workDir?: string;
  readonly grace: number;
  readonly shareCredentials?: boolean;
  /** True for a service without tasks. It does not create a store, and does not wait for an unreachable one. */
  readonly runsNothing?: boolean;
}

export interface Surroundings {
  readonly control: Control;
  readonly runtime: Runtime;
  readonly log: Journal;
  readonly shutdown: Shutdown;
  /** Returns the reason why the process cannot work right now, if there is one. */
  trouble(): string | undefined;
  /** Registers a function that is called repeatedly while writes wait for a full store. */
  whileFull(act: () => void): void;
  /** Registers a function that runs after the service has stopped, or has failed to start. */
  atEnd(close: () => Promise<void>): void;
}

/** Starts a service. Resolves to undefined if there is nothing to stop. */
type Start = (surroundings: Surroundings) => Promise<Pick<Service, "stop"> | undefined>;

const repeatMs = 60_000;

/** Makes store calls wait out an outage, so that tasks which finish meanwhile are recorded and not run again. */
function patience(log: Journal, shutdown: Shutdown, onFull: () => void): Obstruction & { isHeld(): boolean } {
  let toldAtMs = -Infinity;
  return {
    isHeld: () => toldAtMs !== -Infinity,
    held(cause) {
      if (cause instanceof FullError) onFull();
      if (performance.now() - toldAtMs > repeatMs) {
        log("error", "store_blocked", `${cause.message}. Nothing starts or is recorded until then`);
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

async function serve(flags: ServiceFlags, start: Start, log: Journal): Promise<void> {
  const store = storeOf(flags);
  const shutdown = new Shutdown(log, flags.runsNothing ? undefined : flags.grace);
  const onStray = (text: string): void => log("info", "script_output", text.trimEnd());
  const onWarning = (message: string): void => log("warn", "lineage_lost", message);
  const runtime = new Runtime({
    env: process.env,
    store,
    sharesCredentials: flags.shareCredentials,
    onStray,
    onWarning,
  });
  let onFull = (): void => {};
  const whileFull = (act: () => void): void => {
    onFull = act;
  };
  const obstruction = patience(log, shutdown, () => onFull());
  const trouble = (): string | undefined => {
    if (shutdown.hasBegun) return "the process is stopping";
    return obstruction.isHeld() ? "the store is out of reach, or takes no writes" : undefined;
  };
  const use = async (control: Control): Promise<void> => {
    const { pid } = process;
    log("info", "started", `freshet ${version} is process ${pid}, on the store at ${store.location}`, {
      version,
      pid,
      store: store.location,
    });
    const closers: (() => Promise<void>)[] = [];
    try {
      const service = await start({
        control,
        runtime,
        log,
        shutdown,
        trouble,
        whileFull,
        atEnd: (close) => closers.push(close),
      });
      await shutdown.begun;
      await service?.stop(shutdown.graceOver, shutdown.drained).catch(shutdown.fault);
    } finally {
      for (const close of closers) await close();
    }
  };
  await withStore(flags, !flags.runsNothing, use, flags.runsNothing ? {} : { obstruction }).finally(() =>
    runtime.close(),
  );
  if (shutdown.faults.length > 0) throw shutdown.faults[0];
}

export async function runService(flags: ServiceFlags, start: Start): Promise<Exit> {
  const log = openJournal(flags.json ?? false);
  try {
    await serve(flags, start, log);
    log("info", "stopped", "stopped");
    return 0;
  } catch (error) {
    if (error instanceof UsageError) throw error;
    log("error", "stopped", accountOf(error));
    return 1;
  }
}
