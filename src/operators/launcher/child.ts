// One program inside the launcher, from its start until it has ended and its output is in.
import { codeOf, messageOf } from "../../model/errors.js";
import { groupIsRunning, signalProcess } from "../../system/processes.js";
import type { Exit, Launch } from "./protocol.js";
import type { Spawn, SpawnEvents, Spawned } from "./spawn.js";

/** Between SIGTERM and SIGKILL. */
const graceMs = 5000;
const lookAgainMs = 20;

export interface ChildEvents extends Pick<SpawnEvents, "data"> {
  ended(exit: Exit): void;
}

export class Child {
  spawned: Spawned | undefined;
  private exit: Exit | undefined;
  private isDrained = false;
  private stopping: "under way" | "done" | undefined;

  constructor(private readonly events: ChildEvents) {}

  start(spawn: Spawn, launch: Launch): void {
    try {
      this.spawned = spawn(launch, {
        data: this.events.data,
        exited: (exit) => {
          this.exit = exit;
        },
        drained: () => {
          this.isDrained = true;
          this.endIfOver();
        },
      });
    } catch (error) {
      this.events.ended({ unstarted: { code: codeOf(error), message: messageOf(error) } });
    }
  }

  /** SIGTERM, a grace period, then SIGKILL, to the whole group. */
  stop(): void {
    const group = this.spawned?.pid;
    if (group === undefined || this.stopping) return;
    this.stopping = "under way";
    signalProcess(-group, "SIGTERM");
    // A suspended process would not act on it.
    signalProcess(-group, "SIGCONT");
    const deadline = performance.now() + graceMs;
    const timer = setInterval(() => {
      if (performance.now() > deadline) signalProcess(-group, "SIGKILL");
      if (!this.exit || groupIsRunning(group)) return;
      clearInterval(timer);
      this.stopping = "done";
      // Whatever holds its output now has left the group, and is not waited for.
      if (this.isDrained) this.endIfOver();
      else for (const output of this.spawned?.outputs() ?? []) output.destroy();
    }, lookAgainMs);
  }

  private endIfOver(): void {
    if (this.exit && this.stopping !== "under way") this.events.ended(this.exit);
  }
}
