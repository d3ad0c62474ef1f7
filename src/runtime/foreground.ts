import type { Control } from "../control/control.js";
import { Foreground, type ForegroundOptions } from "../engine/foreground.js";
import type { Runtime } from "./runtime.js";

/** Starts an engine for this process's own runs, with the real operators. */
export async function startForeground(
  control: Control,
  runtime: Runtime,
  options: Pick<ForegroundOptions, "places" | "slots" | "onFault">,
): Promise<Foreground> {
  const engine = await Foreground.start({
    ...control,
    ...options,
    ...runtime.asWorker("run"),
    observer: await runtime.observer(),
  });
  runtime.launcher().onRestart = () => engine.station.pulse.renew();
  return engine;
}
