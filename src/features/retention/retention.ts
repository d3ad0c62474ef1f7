// The daemon's job that keeps a store from growing for ever. It removes only stored data and freshet's own copies.

import { type ProcessLocation, sleep } from "../../core/platform.js";
import type { RetentionRecord, RunName } from "../../core/records/records.js";
import { blobNames, keyPatterns, parseStoreKey, storeKeys } from "../../core/records/store-keys.js";
import { definitionsOf } from "../../core/runs/definitions.js";
import { leaseHolder } from "../../engine/coordination/lease-holders.js";
import { noSync } from "../../storage/records/records.js";
import { Background, type OnError } from "../../util/async/background.js";
import type { Logger } from "../../util/logger.js";
import { plural } from "../../util/text.js";
import { formatDuration } from "../../util/time/duration.js";
import { dayMs } from "../../util/time/zones.js";
import { expireBranches } from "../branches/delete.js";
import { branchPins } from "../branches/pins.js";
import type { AppContext } from "../context.js";
import { type JobContext, JobTimers, logFailure } from "../job-context.js";
import { finishMove } from "../tables/old-location.js";
import { withReserve } from "../with-reserve.js";
import { expire, isPointedAt, purgeExpired, removeOldRequests } from "./expire.js";
import { NeededTables } from "./needed-tables.js";
import { protectedRuns } from "./protected-runs.js";
import { pruneRuns } from "./prune.js";
import { TableCollector, type TablePass } from "./table-files.js";
import { removeReplacedBaselines, removeUnusedDefinitions, storedHashes } from "./unused-definitions.js";

export interface RetentionOptions {
  /** How long finished runs and request records are kept. Undefined keeps them for ever. */
  readonly retentionMs: number | undefined;
  readonly logRetentionMs: number;
  /** Removes this machine's copies of shipped files, except those with these hashes. */
  readonly keepCopies: (hashes: readonly string[]) => void;
}

const longestGapMs = 3_600_000;
const shortestGapMs = 1000;
/** The delay before the first pass, so that reading history does not slow the daemon's start. */
const firstGapMs = 10_000;

/** The longest gap since the last pass that is trusted. A clock that is ahead by less does little harm. */
const trustedGapMs = 3 * dayMs;

/** Checks whether any of a run's results was replaced. `accept` does that without beginning an epoch. */
const hasHistory = async ({ records }: AppContext, runId: string): Promise<boolean> =>
  (await records.raw.list({ pattern: keyPatterns.history(runId), limit: 1 })).length > 0;

export class Retention {
  private readonly timers: JobTimers<"pass">;

  private readonly context: JobContext;
  private readonly collector: TableCollector;

  constructor(
    context: JobContext,
    private readonly options: RetentionOptions,
  ) {
    this.context = withReserve(context);
    this.collector = new TableCollector(this.context);
    this.timers = new JobTimers(context);
  }

  start(): void {
    this.passAfter(Math.min(this.gapMs, firstGapMs));
  }

  async pass(): Promise<void> {
    const { context, options } = this;
    const { records, platform, signal, log } = context;
    const now = platform.clock.now();
    const last = await records.retention.read(storeKeys.retention);
    const { passed_at_ms = now, held_until_ms, unused = {} } = last ?? {};
    if (await this.isHeld(now - passed_at_ms, held_until_ms, unused)) return;
    const beforeMs = now - (options.retentionMs ?? Infinity);
    // Logs come first, since trimming them needs the least space and frees the most.
    await records.logs.trim(now - options.logRetentionMs);
    await records.finishPromotion();
    await purgeExpired(context);
    for (const branch of await expireBranches(context))
      log("info", "branch_expired", `the branch ${branch} has expired`, { branch });
    const pins = await branchPins(context);
    const protectedKeys = options.retentionMs === undefined ? new Set<string>() : await protectedRuns(context);
    const terms = { beforeMs, protectedKeys, needed: new NeededTables(context) };
    const { used, runs, reruns } = await this.sweepRuns(terms, pins.runs);
    for (const hash of pins.definitions) used.add(hash);
    const results = await pruneRuns(context, reruns, beforeMs, terms.needed);
    const failed = logFailure(context, "retention_failed", "retention will try again to remove tables, after");
    await finishMove(context);
    const tables = (await this.collector.collect({ ...terms, needed: new NeededTables(context) }).catch(failed)) ?? 0;
    // An interrupted sweep has not seen every definition that is in use.
    if (signal.aborted) return;
    for (const { value } of await records.listGraphs()) used.add(value.definition);
    if (options.retentionMs !== undefined) await removeOldRequests(context, beforeMs);
    const { removed: definitions, unused: left } = await removeUnusedDefinitions(context, used, unused);
    const baselines = await removeReplacedBaselines(context, unused);
    await records.retention.put(storeKeys.retention, { passed_at_ms: now, unused: { ...left, ...baselines } }, noSync);
    options.keepCopies(await storedHashes(context, blobNames.files));
    await records.store.reclaim();
    const replaced = results > 0 ? `, ${plural(results, "replaced result")}` : "";
    const files = tables > 0 ? `, ${plural(tables, "table file")}` : "";
    const message = `retention removed ${plural(runs, "run")}${replaced}${files} and ${plural(definitions, "definition")}`;
    const level = runs + results + tables + definitions > 0 ? "info" : "debug";
    log(level, "retention", message, { runs, results, tables, definitions });
  }

  tryPass(): Promise<void> {
    return this.pass().catch(logFailure(this.context, "retention_failed", "retention will try again, after"));
  }

  /** Checks whether to skip a pass, as for a day after a long gap. A wrong clock makes all history look old. */
  private async isHeld(
    gapMs: number,
    heldUntilMs: number | undefined,
    unused: RetentionRecord["unused"],
  ): Promise<boolean> {
    const { records, platform, log } = this.context;
    const now = platform.clock.now();
    if (gapMs <= trustedGapMs) return false;
    if (heldUntilMs !== undefined && heldUntilMs - now <= dayMs) return now < heldUntilMs;
    await records.retention.put(storeKeys.retention, { passed_at_ms: now - gapMs, held_until_ms: now + dayMs, unused });
    const gap = `the last pass of retention was ${formatDuration(gapMs)} ago`;
    log("warn", "retention_held", `${gap}; in case the clock is wrong, the next waits for a day`);
    return true;
  }

  get gapMs(): number {
    const { retentionMs = Infinity, logRetentionMs } = this.options;
    return Math.max(shortestGapMs, Math.min(longestGapMs, retentionMs / 2, logRetentionMs / 2));
  }

  private passAfter(ms: number): void {
    this.timers.set("pass", ms, () =>
      this.context.background.run(this.tryPass().then(() => this.passAfter(this.gapMs))),
    );
  }

  /** Expires the runs that finished before a time. Returns the definitions in use, and the runs to prune. */
  private async sweepRuns(
    { beforeMs, protectedKeys, needed }: TablePass,
    pinned: ReadonlySet<string>,
  ): Promise<{ used: Set<string>; runs: number; reruns: RunName[] }> {
    const { context } = this;
    const used = new Set<string>();
    // The definition of a graph's last run says how to read its partitions, even once that run has expired.
    const lastOf = new Map<string, string>();
    const reruns: RunName[] = [];
    let runs = 0;
    for await (const page of context.records.runs.scan(keyPatterns.runs())) {
      const old = page.flatMap((run) => {
        const name = parseStoreKey(run.key);
        const { id, epoch, state, definition, requested_at_ms, settled_at_ms = Infinity } = run.value;
        if (name.kind !== "run") return [];
        lastOf.set(name.graph, definition);
        if (state === "expired") return [];
        for (const hash of definitionsOf(run.value)) used.add(hash);
        if (Math.min(requested_at_ms, settled_at_ms) >= beforeMs || pinned.has(run.key)) return [];
        return async (): Promise<void> => {
          const own = { graph: name.graph, partition: name.partition };
          const isDue = settled_at_ms < beforeMs && !protectedKeys.has(run.key);
          if (isDue && !(await needed.holdsRun(own, run.value)) && !(await isPointedAt(context, own, run.value))) {
            if (await expire(context, own, run)) runs++;
          } else if (epoch > 0 || (await hasHistory(context, id))) reruns.push(own);
        };
      });
      await Promise.all(old.map((sweep) => sweep()));
      if (old.length > 0) await purgeExpired(context);
      // Reads alone never yield to the event loop, so tasks would starve.
      await sleep(context.platform.clock, 0);
      if (context.signal.aborted) break;
    }
    for (const definition of lastOf.values()) used.add(definition);
    return { used, runs, reruns };
  }
}

export interface FullStoreOptions extends AppContext, Omit<RetentionOptions, "keepCopies"> {
  readonly where: ProcessLocation;
  readonly log: Logger;
  readonly onError: OnError;
}

const fullStoreGapMs = 60_000;

/**
 * Runs retention when the store is full. A daemon can then write no heartbeat and take no lease, so it may not be the
 * leader, but retention needs neither.
 */
export class FullStoreRetention {
  private readonly stopping = new AbortController();
  private readonly background: Background;
  private readonly retention: Retention;
  private nextAtMs = -Infinity;

  constructor(private readonly options: FullStoreOptions) {
    const { records, platform, log, onError } = options;
    this.background = new Background(onError);
    const context = { records, platform, log, signal: this.stopping.signal, background: this.background };
    this.retention = new Retention(context, { ...options, keepCopies() {} });
  }

  /** Starts a pass unless one ran recently. Call it whenever a write finds the store full. */
  readonly storeIsFull = (): void => {
    const { clock } = this.options.platform;
    if (clock.now() < this.nextAtMs || this.stopping.signal.aborted) return;
    this.nextAtMs = Infinity;
    this.background.run(
      this.pass().finally(() => {
        this.nextAtMs = clock.now() + Math.min(this.retention.gapMs, fullStoreGapMs);
      }),
    );
  };

  stop(): Promise<void> {
    this.stopping.abort();
    return this.background.idle();
  }

  private async pass(): Promise<void> {
    const { records, platform, where } = this.options;
    const leader = await leaseHolder(records, platform, storeKeys.daemonLease);
    // Another daemon that is the leader may be configured to keep more.
    if (!leader || (leader.host === where.host && leader.process.pid === where.process.pid))
      await this.retention.tryPass();
  }
}
