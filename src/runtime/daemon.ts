import type { Control } from "../control/control.js";
import { Daemon, type DaemonOptions } from "../daemon/daemon.js";
import type { StoreAddress } from "../store/location.js";
import { Copies } from "./copies.js";
import type { Runtime } from "./runtime.js";

export type Settings = Pick<DaemonOptions, "slots" | "fires" | "retentionMs" | "logRetentionMs" | "log" | "onFault"> & {
  readonly role: "daemon" | "dev";
  readonly store: StoreAddress;
};

/** A daemon in this process, whose tasks the runtime runs. */
export async function startDaemon(control: Control, runtime: Runtime, settings: Settings): Promise<Daemon> {
  const copies = new Copies(settings.store, control.world.env, (hash) => control.records.definitions.files(hash));
  const daemon = await Daemon.start({
    ...control,
    ...settings,
    ...runtime.asWorker(settings.role),
    unpack: copies.unpack,
    copyFolder: copies.folderOf,
    keepCopies: copies.keepOnly,
  });
  runtime.launcher().onRestart = () => daemon.station.pulse.renew();
  return daemon;
}
