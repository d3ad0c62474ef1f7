// The passes that keep a store from growing for ever. They remove only what is in the store, and its own copies.
import { UserError } from "../model/errors.js";
import { parseKey, patterns } from "../model/keys.js";
import { plural } from "../model/text.js";
import { type Cancel, sleep } from "../model/world.js";
import type { Context } from "./context.js";
import { expire, purgeExpired, removeOldRequests } from "./expiry.js";
import { removeUnusedDefinitions, shippedHashes } from "./unused.js";

export interface RetentionOptions {
  /** For settled runs and requests. Without it they stay. */
  readonly retentionMs: number | undefined;
  readonly logRetentionMs: number;
  /** Removes this machine's copies of shipped files, but for these. */
  readonly keepCopies: (hashes: readonly string[]) => void;
}

const longestGapMs = 3_600_000;
const shortestGapMs = 1000;
/** A daemon that is starting has better things to do than to read history. */
const firstGapMs = 10_000;

export class Retention {
  private cancelTimer: Cancel | undefined;
  private holdMs = 0;

  constructor(
    private readonly context: Context,
    private readonly options: RetentionOptions,
  ) {
    context.signal.addEventListener("abort", () => this.cancelTimer?.());
  }

  start(): void {
    this.passAfter(Math.min(this.gapMs, firstGapMs));
  }

  /** Removes nothing for this long, as the timers count it. */
  holdFor(ms: number): void {
    this.holdMs = ms;
  }

  async pass(): Promise<void> {
    const { context, options } = this;
    const { records, world, signal, log } = context;
    const now = world.clock.now();
    const beforeMs = now - (options.retentionMs ?? Infinity);
    await purgeExpired(context);
    const { used, runs } = await this.sweepRuns(beforeMs);
    // A sweep that was cut short has not seen all that is in use.
    if (signal.aborted) return;
    for (const { value } of await records.graphs.list({ pattern: patterns.graphs })) used.add(value.definition);
    if (options.retentionMs !== undefined) await removeOldRequests(context, beforeMs);
    await records.blobs.trimLogs(now - options.logRetentionMs);
    const definitions = await removeUnusedDefinitions(context, used);
    options.keepCopies(await shippedHashes(context));
    await records.store.reclaim();
    const message = `retention removed ${plural(runs, "run")} and ${plural(definitions, "definition")}`;
    log(runs + definitions > 0 ? "info" : "debug", "retention", message, { runs, definitions });
  }

  private get gapMs(): number {
    const { retentionMs = Infinity, logRetentionMs } = this.options;
    return Math.max(shortestGapMs, Math.min(longestGapMs, retentionMs / 2, logRetentionMs / 2));
  }

  private passAfter(ms: number): void {
    const { world, background, signal, log } = this.context;
    const passAndWait = async (): Promise<void> => {
      this.holdMs -= ms;
      try {
        if (this.holdMs <= 0) await this.pass();
      } catch (error) {
        if (!(error instanceof UserError)) throw error;
        log("error", "retention_failed", `retention will try again, after: ${error.message}`);
      }
      if (!signal.aborted) this.passAfter(this.gapMs);
    };
    this.cancelTimer = world.clock.after(ms, () => background.run(passAndWait()));
  }

  /** Expires the runs that settled before a time, and gives the definitions that the others use. */
  private async sweepRuns(beforeMs: number): Promise<{ used: Set<string>; runs: number }> {
    const { context } = this;
    const used = new Set<string>();
    // That of each graph's last run says how its keys are to be read, even once the run has expired.
    const lastOf = new Map<string, string>();
    let runs = 0;
    for await (const page of context.records.runs.scan(patterns.runs())) {
      const expiring = page.flatMap((run) => {
        const name = parseKey(run.key);
        const { state, definition, settled_at_ms = Infinity } = run.value;
        if (name.kind !== "run") return [];
        lastOf.set(name.graph, definition);
        if (state === "expired") return [];
        used.add(definition);
        return settled_at_ms < beforeMs ? expire(context, { graph: name.graph, partition: name.partition }, run) : [];
      });
      runs += (await Promise.all(expiring)).filter(Boolean).length;
      if (expiring.length > 0) await purgeExpired(context);
      // Reads alone would never let a task's turn come.
      await sleep(context.world.clock, 0);
      if (context.signal.aborted) break;
    }
    for (const definition of lastOf.values()) used.add(definition);
    return { used, runs };
  }
}
