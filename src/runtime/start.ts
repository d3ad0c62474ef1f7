import { Engine, type EngineOptions } from "../engine/engine.js";
import { queueRunAlerts } from "../features/alerts/queue.js";
import { processLocation } from "../platform/processes.js";
import type { Runtime } from "./runtime.js";

/** Starts an engine in this process, with the real operators, alerts and lineage. */
export async function startEngine(runtime: Runtime, options: Omit<EngineOptions, "queueAlerts">): Promise<Engine> {
  const launcher = runtime.launcher();
  const engine = await Engine.start({
    execute: runtime.execute,
    setDeadline: launcher.setDeadline,
    locate: () => processLocation(launcher.process),
    queueAlerts: queueRunAlerts,
    observer: options.role === "worker" ? undefined : await runtime.observer(),
    ...options,
  });
  launcher.onRestart = () => engine.heartbeat.renew();
  return engine;
}
