import { type Cancel, sleep } from "../core/platform.js";
import type { TypedBucket, TypedChange } from "../storage/records/typed-bucket.js";
import type { Background } from "../util/async/background.js";
import { UserError } from "../util/errors.js";
import type { LogFields, Logger } from "../util/logger.js";
import type { AppContext } from "./context.js";

/** The context that the leading daemon passes to its background jobs. */
export interface JobContext extends AppContext {
  readonly log: Logger;
  readonly background: Background;
  /** Aborts when the daemon stops being the leader. */
  readonly signal: AbortSignal;
}

/** How many runs share a batch, and so their commits. Other work can run between batches. */
const runsAtOnce = 64;

/** Maps runs in batches, and stops early if leadership ends. */
export async function mapRuns<Run, Result>(
  { platform, signal }: JobContext,
  runs: readonly Run[],
  apply: (run: Run) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let at = 0; at < runs.length; at += runsAtOnce) {
    if (at > 0) await sleep(platform.clock, 0);
    if (at > 0 && signal.aborted) break;
    results.push(...(await Promise.all(runs.slice(at, at + runsAtOnce).map(apply))));
  }
  return results;
}

/** Returns a `catch` handler that logs a `UserError` after `what`, so that the job can go on. It rethrows any other. */
export const logFailure =
  ({ log }: JobContext, event: string, what: string, fields?: LogFields) =>
  (error: unknown): undefined => {
    if (!(error instanceof UserError)) throw error;
    log("error", event, `${what}: ${error.message}`, fields);
  };

/** Calls `handler` for each record that matches now, and then for every change until the job stops. */
export async function watchInJob<T>(
  { signal, background }: JobContext,
  bucket: TypedBucket<T>,
  pattern: string,
  handler: (change: TypedChange<T>) => void,
): Promise<void> {
  background.keep((await bucket.watch({ pattern, from: "current", signal }, handler)).done);
}

/** A job's timers, at most one for each key. They are all cancelled when the job stops. */
export class JobTimers<Key> {
  private readonly pending = new Map<Key, Cancel>();

  constructor(private readonly context: JobContext) {
    context.signal.addEventListener("abort", () => {
      for (const cancel of this.pending.values()) cancel();
    });
  }

  has(key: Key): boolean {
    return this.pending.has(key);
  }

  /** Calls `action` after `ms`, replacing any timer with the same key. */
  set(key: Key, ms: number, action: () => void): void {
    if (this.context.signal.aborted) return;
    const fire = (): void => {
      this.pending.delete(key);
      action();
    };
    this.pending.get(key)?.();
    this.pending.set(key, this.context.platform.clock.after(ms, fire));
  }
}
