import { Foreground, type ForegroundOptions } from "../engine/foreground.js";
import type { AppContext } from "../features/context.js";
import type { Runtime } from "./runtime.js";

/** Starts an engine for this process's own runs, with the real operators. */
export async function startForeground(
  app: AppContext,
  runtime: Runtime,
  options: Pick<ForegroundOptions, "dirs" | "slots" | "onError">,
): Promise<Foreground> {
  const engine = await Foreground.start({
    ...app,
    ...options,
    ...runtime.asWorker("run"),
    observer: await runtime.observer(),
  });
  runtime.launcher().onRestart = () => engine.station.heartbeat.renew();
  return engine;
}
