// The life of a process that runs until it is stopped: `daemon`, `dev` or `worker`.
import type { Control } from "../../control/control.js";
import type { Journal } from "../../daemon/journal.js";
import type { Service } from "../../daemon/working.js";
import { messageOf, UsageError, UserError } from "../../model/errors.js";
import { Runtime } from "../../runtime/runtime.js";
import type { Obstruction } from "../../store/store.js";
import { type Exit, type StoreOptions, storeOf, withStore } from "../session.js";
import { version } from "../version.js";
import { openJournal } from "./journal.js";
import { Shutdown } from "./shutdown.js";

export interface ServiceFlags extends StoreOptions {
  readonly pool?: ReadonlyMap<string, number>;
  readonly workDir?: string;
  readonly grace: number;
  readonly shareCredentials?: boolean;
}

export interface Surroundings {
  readonly control: Control;
  readonly runtime: Runtime;
  readonly log: Journal;
  readonly shutdown: Shutdown;
}

/** Undefined if it was told to stop before it had started. */
type Start = (surroundings: Surroundings) => Promise<Pick<Service, "stop"> | undefined>;

const repeatMs = 60_000;

/** Calls wait for the store, so what has ended meanwhile is recorded in the end, and not made again. */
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

async function serve(flags: ServiceFlags, start: Start, log: Journal): Promise<void> {
  const store = storeOf(flags);
  const shutdown = new Shutdown(log, flags.grace);
  const onStray = (text: string): void => log("info", "script_output", text.trimEnd());
  const runtime = new Runtime({ env: process.env, store, sharesCredentials: flags.shareCredentials, onStray });
  const use = async (control: Control): Promise<void> => {
    const { pid } = process;
    log("info", "started", `freshet ${version} is process ${pid}, on the store at ${store.location}`, {
      version,
      pid,
      store: store.location,
    });
    const service = await start({ control, runtime, log, shutdown });
    await shutdown.begun;
    await service?.stop(shutdown.graceOver, shutdown.drained).catch(shutdown.fault);
  };
  await withStore(flags, true, use, { obstruction: patience(log, shutdown) }).finally(() => runtime.close());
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
    const bug = `freshet has a bug; what it recorded is safe. Please report this:\n${(error as Error)?.stack ?? error}`;
    log("error", "stopped", error instanceof UserError ? messageOf(error) : bug);
    return 1;
  }
}
