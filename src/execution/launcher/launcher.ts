import type { Environment, ProcessId } from "../../core/platform.js";
import { UserError } from "../../util/errors.js";
import { LauncherSession } from "./session.js";

/** Variables that describe one task. A freshet that runs inside a task must not pass them on. */
const perTask = ["SWALE_INPUTS", "FRESHET_INPUTS_FILE", "FRESHET_OUTPUT", "FRESHET_TRACE", "FRESHET_DEPFILE"];

/** Keeps one launcher process running. The process starts at once, so that it is ready for the first task. */
export class Launcher {
  /** Called and awaited before a new launcher gets a task, so that the worker's heartbeat can name the process. */
  onRestart: (() => Promise<void>) | undefined;
  readonly env: Environment;
  private current: LauncherSession;
  private isClosed = false;
  private announced: Promise<void> | undefined;

  constructor(env: Environment) {
    this.env = Object.fromEntries(Object.entries(env).filter(([name]) => !perTask.includes(name)));
    this.current = LauncherSession.open(this.env);
  }

  get process(): ProcessId | undefined {
    return this.current.process;
  }

  /** Returns the launcher process, which may still be starting. Replaces one that has died. */
  async live(): Promise<LauncherSession> {
    if (this.current.isExiting) await this.current.closed;
    if (this.isClosed) throw new UserError("it was stopped");
    if (this.current.isOver) {
      this.current = LauncherSession.open(this.env);
      this.announced = this.onRestart?.();
    }
    const session = this.current;
    await this.announced;
    return session;
  }

  async session(): Promise<{ readonly session: LauncherSession; readonly folder: string | undefined }> {
    const session = await this.live();
    return { session, folder: await session.ready };
  }

  readonly setDeadline = (ms: number | undefined): void => this.current.setDeadline(ms);

  close(): Promise<void> {
    this.isClosed = true;
    return this.current.close();
  }
}
