// Starts a daemon or a worker in this process, with the real operators.

import { every } from "../core/platform.js";
import { blobNames } from "../core/records/store-keys.js";
import { Daemon, type DaemonOptions } from "../daemon/daemon.js";
import { type Service, startWorking } from "../daemon/service.js";
import { Workspace } from "../execution/workspace/workspace.js";
import type { AppContext } from "../features/context.js";
import { ensurePublishedBaselines } from "../features/staleness/baseline.js";
import { messageOf } from "../util/errors.js";
import type { Runtime } from "./runtime.js";

type WorkerSettings = Pick<DaemonOptions, "slots" | "log" | "onError"> & { readonly workDir: string | undefined };

type DaemonSettings = WorkerSettings &
  Pick<DaemonOptions, "runsSchedules" | "retentionMs" | "logRetentionMs"> & {
    readonly role: "daemon" | "dev";
    page(): string | undefined;
  };

const sweepMs = 3_600_000;

/** Periodically drops this machine's copies of shipped files that retention, on the leader, has removed. */
function withCopySweeps(
  service: Service,
  { records, platform }: AppContext,
  { copies }: Workspace,
  { log }: WorkerSettings,
): Service {
  const prefix = blobNames.files("");
  const sweep = async (): Promise<void> =>
    copies.keepOnly((await records.blobs.names(prefix)).map((name) => name.slice(prefix.length)));
  const cancel = every(platform.clock, sweepMs, () =>
    sweep().catch((error) => log("error", "retention_failed", messageOf(error))),
  );
  return {
    heartbeat: service.heartbeat,
    stop(...terms) {
      cancel();
      return service.stop(...terms);
    },
  };
}

export async function startDaemon(app: AppContext, runtime: Runtime, settings: DaemonSettings): Promise<Service> {
  const { store } = app.records;
  const workspace = new Workspace(app, settings.workDir);
  const { copies, localize } = workspace;

  const asWorker = runtime.asWorker(settings.role);
  const daemon = await Daemon.start({
    ...app,
    ...settings,
    ...asWorker,
    execute: workspace.withFolderHints(asWorker.execute),
    localize,
    showsVariables: true,
    observer: await runtime.observer(),
    isDev: settings.role === "dev",
    postage: settings.role === "daemon" ? { post: runtime.post, page: settings.page } : undefined,
    copyFolder: copies.folderOf,
    keepCopies: copies.keepOnly,
  });
  runtime.launcher().onRestart = () => daemon.heartbeat.renew();
  await ensurePublishedBaselines(app);
  return store.queue ? withCopySweeps(daemon, app, workspace, settings) : daemon;
}

export async function startWorker(app: AppContext, runtime: Runtime, settings: WorkerSettings): Promise<Service> {
  const workspace = new Workspace(app, settings.workDir);
  const worker = await startWorking({
    ...app,
    ...settings,
    ...runtime.asWorker("worker"),
    localize: workspace.localize,
    showsVariables: true,
  });
  runtime.launcher().onRestart = () => worker.heartbeat.renew();
  return withCopySweeps(worker, app, workspace, settings);
}
