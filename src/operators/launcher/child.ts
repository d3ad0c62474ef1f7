// One program inside the launcher, from its start until it has ended and its output is in.
import { codeOf, messageOf } from "../../model/errors.js";
import { sessionsOfTasks, signalSessions } from "../../system/processes.js";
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
  /** All that it starts has these among its variables, and no other attempt does. */
  marks: readonly string[] = [];
  private exit: Exit | undefined;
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
      this.events.ended({ unstarted: { code: codeOf(error), message: messageOf(error) } });
    }
  }

  /** SIGTERM, a grace period, then SIGKILL, to all that it started. */
  stop(): void {
    const leader = this.spawned?.pid;
    if (leader === undefined || this.isStopping) return;
    this.isStopping = true;
    const session = sessionsOfTasks([this.marks]).add(leader);
    // A suspended process would not act on the first without the second.
    signalSessions(session, "SIGTERM", "SIGCONT");
    const began = performance.now();
    const timer = setInterval(() => {
      const waitedMs = performance.now() - began;
      const isRunning = waitedMs > graceMs ? signalSessions(session, "SIGKILL") : signalSessions(session);
      // What has survived SIGKILL this long is another user's, or stuck in the kernel.
      if ((isRunning || !this.exit) && waitedMs < 2 * graceMs) return;
      clearInterval(timer);
      // Whatever holds its output now is out of reach, and is not waited for.
      for (const output of this.spawned?.outputs() ?? []) output.destroy();
      this.events.ended(this.exit ?? { signal: "SIGKILL" });
    }, lookAgainMs);
  }

  /** To be called once a second. Explains a task that goes on after its program has exited. */
  tick(): void {
    if (!this.exit || this.isStopping || ++this.ticksSinceExit !== 2) return;
    const note =
      "the program has exited, but something that it started holds its output open; redirect that with >/dev/null 2>&1";
    this.events.data("stderr", Buffer.from(`[freshet: ${note}]\n`));
  }
}
