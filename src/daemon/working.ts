// The parts that a daemon shares with a worker process.
import { Post, type PostOptions } from "../engine/post.js";
import { plural } from "../model/text.js";
import type { Pulse } from "../records/pulse.js";
import type { Journal } from "./journal.js";

/** Returns the options of an unattended process, which joins the fleet and waits out errors that would end a `run`. */
export function unattended({ log }: { readonly log: Journal }): Pick<PostOptions, "joinsFleet" | "onHindrance"> {
  return {
    joinsFleet: true,
    onHindrance: (message) => log("error", "task_hindered", `a task cannot start, and waits: ${message}`),
  };
}

export function logStopping(log: Journal, tasks: number): void {
  log("warn", "stopping_tasks", `stopping ${plural(tasks, "task")}, to be run again without using a retry`, { tasks });
}

/** A daemon or worker process, which runs until it is stopped. */
export interface Service {
  readonly pulse: Pulse;
  /** Stops taking tasks. Tasks that still run when `graceOver` resolves are stopped. */
  stop(graceOver: Promise<unknown>, onDrained?: () => void): Promise<void>;
}

export async function startWorking(options: PostOptions & { readonly log: Journal }): Promise<Service> {
  const post = new Post({ ...options, ...unattended(options) });
  await post.start();
  return {
    pulse: post.leases.pulse,
    async stop(graceOver, onDrained) {
      await post.drain(graceOver, (tasks) => logStopping(options.log, tasks));
      onDrained?.();
      await post.close();
    },
  };
}
