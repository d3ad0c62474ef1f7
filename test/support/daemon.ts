// Starts daemons and workers as real processes.
import { expect } from "vitest";
import { jsonLines, until } from "./project.js";

/** Starts `freshet daemon`, or `dev`, and waits for the event that says it is ready. */
export async function startDaemon(project, flags = "", { command = "daemon", ready = "scheduling", ...options } = {}) {
  const daemon = project.start(`${command} ${flags}`.trim(), options);
  const logged = () => jsonLines((daemon.stderr.match(/^\{.*\n/gm) ?? []).join(""));
  daemon.events = (name) => logged().filter(({ event }) => event === name);
  daemon.logs = async (name, count = 1) => {
    await until(() => {
      if (daemon.child.exitCode !== null && daemon.events(name).length < count) throw new Error(daemon.stderr);
      return daemon.events(name).length >= count;
    });
    return daemon.events(name)[count - 1];
  };
  daemon.stop = (signal) => daemon.child.kill(signal) && daemon.ended;
  await daemon.logs(ready);
  return daemon;
}

export const startWorker = (project, flags, options) =>
  startDaemon(project, flags, { command: "worker", ready: "working", ...options });

/** Publishes the project's graph, starts its run, and returns a daemon that runs no tasks. */
export async function startScheduling(project, store) {
  project.env.FRESHET_STORE = store;
  expect(await project.freshet(`publish ${project.file}`)).toMatchObject({ exit: 0 });
  await project.freshet("start g none");
  return startDaemon(project, "--no-worker");
}
