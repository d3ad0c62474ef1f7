// The parts that a daemon shares with a worker process.

import type { Heartbeat } from "../engine/coordination/heartbeat.js";
import { Post, type PostOptions } from "../engine/post.js";
import type { Logger } from "../util/logger.js";
import { plural } from "../util/text.js";

/** Returns the options of an unattended process, which joins the fleet and waits out errors that would end a `run`. */
export function unattended({ log }: { readonly log: Logger }): Pick<PostOptions, "joinsFleet" | "onNotReady"> {
  return {
    joinsFleet: true,
    onNotReady: (message) => log("error", "task_hindered", `a task cannot start, and waits: ${message}`),
  };
}

export function logStopping(log: Logger, tasks: number): void {
  log("warn", "stopping_tasks", `stopping ${plural(tasks, "task")}, to be run again without using a retry`, { tasks });
}

/** A daemon or worker process, which runs until it is stopped. */
export interface Service {
  readonly heartbeat: Heartbeat;
  /** Stops taking tasks. Tasks that still run when `graceOver` resolves are stopped. */
  stop(graceOver: Promise<unknown>, onDrained?: () => void): Promise<void>;
}

export async function startWorking(options: PostOptions & { readonly log: Logger }): Promise<Service> {
  const post = new Post({ ...options, ...unattended(options) });
  await post.start();
  return {
    heartbeat: post.leases.heartbeat,
    async stop(graceOver, onDrained) {
      await post.drain(graceOver, (tasks) => logStopping(options.log, tasks));
      onDrained?.();
      await post.close();
    },
  };
}
