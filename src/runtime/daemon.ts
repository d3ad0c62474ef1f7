// Starts a daemon or a worker in this process, with the real operators.

import { notePublishedBaselines } from "../control/baseline.js";
import type { Control } from "../control/control.js";
import { Daemon, type DaemonOptions } from "../daemon/daemon.js";
import { type Service, startWorking } from "../daemon/working.js";
import { messageOf } from "../model/errors.js";
import { blobNames } from "../model/keys.js";
import { every } from "../model/world.js";
import type { Runtime } from "./runtime.js";
import { Workplace } from "./workplace.js";

type WorkerSettings = Pick<DaemonOptions, "slots" | "log" | "onFault"> & { readonly workDir: string | undefined };

type DaemonSettings = WorkerSettings &
  Pick<DaemonOptions, "fires" | "retentionMs" | "logRetentionMs"> & {
    readonly role: "daemon" | "dev";
    page(): string | undefined;
  };

const sweepMs = 3_600_000;

/** Periodically drops this machine's copies of shipped files that retention, on the leader, has removed. */
function sweeping(
  service: Service,
  { records, world }: Control,
  { copies }: Workplace,
  { log }: WorkerSettings,
): Service {
  const prefix = blobNames.files("");
  const sweep = async (): Promise<void> =>
    copies.keepOnly((await records.blobs.names(prefix)).map((name) => name.slice(prefix.length)));
  const cancel = every(world.clock, sweepMs, () =>
    sweep().catch((error) => log("error", "retention_failed", messageOf(error))),
  );
  return {
    pulse: service.pulse,
    stop(...terms) {
      cancel();
      return service.stop(...terms);
    },
  };
}

export async function startDaemon(control: Control, runtime: Runtime, settings: DaemonSettings): Promise<Service> {
  const { store } = control.records;
  const workplace = new Workplace(control, settings.workDir);
  const { copies, localize } = workplace;

  const asWorker = runtime.asWorker(settings.role);
  const daemon = await Daemon.start({
    ...control,
    ...settings,
    ...asWorker,
    execute: workplace.explaining(asWorker.execute),
    localize,
    showsVariables: true,
    observer: await runtime.observer(),
    isDev: settings.role === "dev",
    postage: settings.role === "daemon" ? { post: runtime.post, page: settings.page } : undefined,
    copyFolder: copies.folderOf,
    keepCopies: copies.keepOnly,
  });
  runtime.launcher().onRestart = () => daemon.pulse.renew();
  await notePublishedBaselines(control);
  return store.queue ? sweeping(daemon, control, workplace, settings) : daemon;
}

export async function startWorker(control: Control, runtime: Runtime, settings: WorkerSettings): Promise<Service> {
  const workplace = new Workplace(control, settings.workDir);
  const worker = await startWorking({
    ...control,
    ...settings,
    ...runtime.asWorker("worker"),
    localize: workplace.localize,
    showsVariables: true,
  });
  runtime.launcher().onRestart = () => worker.pulse.renew();
  return sweeping(worker, control, workplace, settings);
}
