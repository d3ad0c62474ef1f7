import type { Control } from "../control/control.js";
import { Foreground, type ForegroundOptions } from "../engine/foreground.js";
import { whereabouts } from "../system/processes.js";
import type { Runtime } from "./runtime.js";

/** An engine in this process, whose tasks the runtime runs. */
export async function startForeground(
  control: Control,
  runtime: Runtime,
  options: Pick<ForegroundOptions, "places" | "slotsOf" | "onFault">,
): Promise<Foreground> {
  const launcher = runtime.launcher();
  const where = () => whereabouts(launcher.process);
  const engine = await Foreground.start({ ...control, ...options, execute: runtime.execute, where });
  launcher.onRestart = () => engine.pulse.renew();
  return engine;
}
