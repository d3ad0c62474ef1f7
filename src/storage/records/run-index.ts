// Caches each graph's counts of runs by state. The index catches up by asking the store which runs have changed since
// its revision, so writers need not know of it. A large store keeps a copy in the heartbeats' bucket.

import { keyPatterns, parseStoreKey, storeKeys } from "../../core/records/store-keys.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { Records } from "./records.js";
import { type IndexedRun, type RunSpan, splitSpan, startOfSpan, toIndexedRun } from "./run-spans.js";

export interface RunIndexRecord {
  readonly revision: number;
  /** The revision of the marker that was written when a run was last removed. */
  readonly removals: number;
  readonly graphs: readonly (readonly [graph: string, spans: readonly RunSpan[]])[];
}

/** The fewest runs for which a stored copy is cheaper than reading them again. */
const storedFromRuns = 500;
const storeEveryMs = 60_000;
/** The most changes that are read one by one. With more, a span is read again in full. */
const changesReadSingly = 100;

/** Makes every index rebuild itself. A store forgets old deletes, so an index that is far behind would miss one. */
export const recordRunRemoved = ({ markers }: Records): Promise<void> =>
  markers.put(storeKeys.runRemoved, {}, { urgent: true });

export const lastRemoval = async ({ markers }: Records): Promise<number> =>
  (await markers.get(storeKeys.runRemoved))?.revision ?? 0;

export interface IndexReader {
  graphs(): string[];
  /** Returns the spans in order, with their totals. */
  spansOf(graph: string): Promise<readonly RunSpan[]>;
  runsIn(graph: string, span: RunSpan): Promise<ReadonlyMap<string, IndexedRun>>;
}

export class RunIndex {
  private graphs = new Map<string, RunSpan[]>();
  private revision?: number;
  private removals = 0;
  /** The keys that have changed since a span's runs were read. */
  private readonly changes = new WeakMap<RunSpan, Set<string>>();
  /** The spans whose runs are dropped from memory when the current caller is done. */
  private readonly toEvict = new Set<RunSpan>();
  private isDirty = false;
  private storedAtMs = -Infinity;
  private queue: Promise<unknown> = Promise.resolve();

  /** Brings the index up to date and calls `use`, for one caller at a time. A failure leaves the index valid. */
  read<T>(records: Records, nowMs: number, use: (reader: IndexReader) => Promise<T>): Promise<T> {
    const reading = this.queue.then(async () => {
      await this.catchUp(records);
      const result = await use({
        graphs: () => [...this.graphs.keys()],
        spansOf: (graph) => this.countedSpans(records, graph),
        runsIn: (graph, span) => this.runsIn(records, graph, span),
      });
      this.saveCopy(records, nowMs);
      return result;
    });
    this.queue = reading.catch(() => {});
    return reading;
  }

  private async catchUp(records: Records): Promise<void> {
    const removals = await lastRemoval(records);
    if (this.revision === undefined || removals !== this.removals) {
      const stored = await records.indexCopies.read(storeKeys.runIndex);
      if (stored?.removals !== removals) return this.rebuild(records, removals);
      this.graphs = new Map(stored.graphs.map(([graph, spans]) => [graph, [...spans]]));
      [this.revision, this.removals] = [stored.revision, removals];
    }
    const { keys: changed, revision } = await records.runs.changedSince(keyPatterns.runs(), this.revision);
    if (revision < this.revision) return this.rebuild(records, removals);
    for (const key of changed) this.markChanged(key);
    this.revision = revision;
  }

  private async rebuild({ runs }: Records, removals: number): Promise<void> {
    const { revision } = await runs.changedSince(keyPatterns.runs(), undefined);
    const graphs = new Map<string, RunSpan[]>();
    for (const graph of await graphsWithRuns(runs)) graphs.set(graph, [{}]);
    [this.graphs, this.revision, this.removals] = [graphs, revision, removals];
  }

  private markChanged(key: string): void {
    const parsed = parseStoreKey(key);
    if (parsed.kind !== "run") return;
    const spans = getOrCreate(this.graphs, parsed.graph, () => [{}]);
    let [low, high] = [0, spans.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if ((startOfSpan(parsed.graph, spans[middle] ?? {}) ?? "") <= key) low = middle;
      else high = middle - 1;
    }
    const span = spans[low] ?? {};
    const changed = getOrCreate(this.changes, span, () => new Set()).add(key);
    span.totals = undefined;
    span.missed = undefined;
    if (changed.size <= Math.max(changesReadSingly, (span.runs?.size ?? 0) / 4)) return;
    span.runs = undefined;
    changed.clear();
  }

  private async countedSpans(records: Records, graph: string): Promise<readonly RunSpan[]> {
    const spans = this.graphs.get(graph) ?? [{}];
    const fresh = new Set<RunSpan | undefined>();
    for (let at = 0; at < spans.length; at++) {
      const span = spans[at] as RunSpan;
      if (span.totals) continue;
      const parts = splitSpan(graph, span, await this.runsIn(records, graph, span));
      spans.splice(at, 1, ...parts);
      fresh.add(parts.at(-1));
      this.isDirty = true;
    }
    // Runs mostly change where they last did, and at the end. The other spans keep only their totals.
    if (fresh.size > 0) for (const span of spans.slice(0, -1)) if (!fresh.has(span)) this.toEvict.add(span);
    return spans;
  }

  private async runsIn({ runs }: Records, graph: string, span: RunSpan): Promise<Map<string, IndexedRun>> {
    // A graph that the index has never seen has no runs.
    const known = this.graphs.has(graph) ? span.runs : new Map<string, IndexedRun>();
    if (known) {
      const reread = async (key: string): Promise<void> => {
        const run = await runs.read(key);
        if (run) known.set(key, toIndexedRun(run));
        else known.delete(key);
      };
      await Promise.all(Array.from(this.changes.get(span) ?? [], reread));
      this.changes.delete(span);
      return known;
    }
    const spans = this.graphs.get(graph) ?? [];
    const end = startOfSpan(graph, spans[spans.indexOf(span) + 1] ?? {});
    const found = new Map<string, IndexedRun>();
    for await (const page of runs.scan(keyPatterns.runs(graph), startOfSpan(graph, span))) {
      const within = page.filter(({ key }) => end === undefined || key < end);
      for (const { key, value } of within) found.set(key, toIndexedRun(value));
      if (within.length < page.length) break;
    }
    this.changes.delete(span);
    this.isDirty = true;
    span.runs = found;
    if (span.totals && end !== undefined) this.toEvict.add(span);
    return found;
  }

  /** Stores a copy of the index without waiting. A read-only or full store goes without one. */
  private saveCopy({ indexCopies }: Records, nowMs: number): void {
    for (const span of this.toEvict) span.runs = undefined;
    this.toEvict.clear();
    const { revision, removals } = this;
    if (!this.isDirty || revision === undefined || Math.abs(nowMs - this.storedAtMs) < storeEveryMs) return;
    const counts = [...this.graphs.values()].flat().flatMap(({ totals }) => Object.values(totals?.counts ?? {}));
    if (counts.reduce((sum, count) => sum + count, 0) < storedFromRuns) return;
    const graphs = Array.from(
      this.graphs,
      ([graph, spans]) => [graph, spans.map(({ runs: _, ...span }) => span)] as const,
    );
    [this.isDirty, this.storedAtMs] = [false, nowMs];
    indexCopies.put(storeKeys.runIndex, { revision, removals, graphs }, { sync: false }).catch(() => {});
  }
}

/** Lists the graphs that have runs, in key order, by reading one run of each. */
export async function graphsWithRuns(runs: Records["runs"]): Promise<string[]> {
  const names: string[] = [];
  for (let from: string | undefined; ; ) {
    const [next] = await runs.list({ pattern: keyPatterns.runs(), from, limit: 1 });
    const parsed = next && parseStoreKey(next.key);
    if (parsed?.kind !== "run") return names;
    names.push(parsed.graph);
    from = storeKeys.run({ graph: parsed.graph, partition: "~" });
  }
}
