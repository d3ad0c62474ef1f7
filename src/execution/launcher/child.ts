// One program inside the launcher, from its start until it has ended and its output is read.

import { sessionsOfTasks, signalSessions } from "../../platform/processes.js";
import { timings } from "../../platform/timings.js";
import { errorCode, messageOf } from "../../util/errors.js";
import type { Exit, Launch } from "./protocol.js";
import type { Spawn, SpawnEvents, Spawned } from "./spawn.js";

const pollMs = 20;

interface ChildEvents extends Pick<SpawnEvents, "data"> {
  ended(exit: Exit): void;
}

export class Child {
  spawned: Spawned | undefined;
  /** Environment entries that identify the processes of this attempt. */
  marks: readonly string[] = [];
  private exit?: Exit;
  private isStopping = false;
  private ticksSinceExit = 0;

  constructor(private readonly events: ChildEvents) {}

  start(spawn: Spawn, launch: Launch): void {
    this.marks = ["FRESHET_IDEMPOTENCY_KEY", "FRESHET_ATTEMPT"].map((name) => `${name}=${launch.env[name]}`);
    try {
      this.spawned = spawn(launch, {
        data: this.events.data,
        exited: (exit) => {
          this.exit = exit;
        },
        drained: () => {
          if (this.exit && !this.isStopping) this.events.ended(this.exit);
        },
      });
    } catch (error) {
      this.events.ended({ unstarted: { code: errorCode(error), message: messageOf(error) } });
    }
  }

  /** Stops the program and everything that it started: SIGTERM, a grace period, then SIGKILL. */
  stop(): void {
    const leader = this.spawned?.pid;
    if (leader === undefined || this.isStopping) return;
    this.isStopping = true;
    const session = sessionsOfTasks([this.marks]).add(leader);
    // A suspended process acts on SIGTERM only after SIGCONT.
    signalSessions(session, "SIGTERM", "SIGCONT");
    const began = performance.now();
    const timer = setInterval(() => {
      const waitedMs = performance.now() - began;
      const isRunning = waitedMs > timings.killGraceMs ? signalSessions(session, "SIGKILL") : signalSessions(session);
      // A process that survives SIGKILL this long belongs to another user, or is stuck in the kernel.
      if ((isRunning || !this.exit) && waitedMs < 2 * timings.killGraceMs) return;
      clearInterval(timer);
      // Any process that still holds the output is out of reach, so do not wait for it.
      for (const output of this.spawned?.outputs() ?? []) output.destroy();
      this.events.ended(this.exit ?? { signal: "SIGKILL" });
    }, pollMs);
  }

  /** Explains in the log why a task continues after its program has exited. Call it once a second. */
  tick(): void {
    if (!this.exit || this.isStopping || ++this.ticksSinceExit !== 2) return;
    const note =
      "the program has exited, but something that it started holds its output open; redirect that with >/dev/null 2>&1";
    this.events.data("stderr", Buffer.from(`[freshet: ${note}]\n`));
  }
}
