// Counts each graph's runs by state without rereading its history. The index catches up by asking the store which runs
// have changed since its revision, so writers need not know of it. It is only a cache: a large store keeps a copy for
// the next process in the heartbeats' bucket.
import { keys, parseKey, patterns } from "../model/keys.js";
import type { Records } from "./records.js";
import { gistOfRun, type RunGist, type Span, spansOf, startOfSpan } from "./run-spans.js";

export interface RunIndexRecord {
  readonly revision: number;
  /** The revision of the marker that was written when a run was last removed. */
  readonly removals: number;
  readonly graphs: readonly (readonly [graph: string, spans: readonly Span[]])[];
}

/** With fewer runs, reading them again is cheaper than storing a copy. */
const storedFromRuns = 500;
const storeEveryMs = 60_000;
/** With more changes than this, a span is read again in full. */
const changesReadSingly = 100;

/** Makes every index rebuild itself. A store forgets old deletes, so an index that is far behind would miss one. */
export const noteRunRemoved = ({ notes }: Records): Promise<void> => notes.put(keys.runRemoved, {}, { urgent: true });

export const lastRemoval = async ({ notes }: Records): Promise<number> =>
  (await notes.get(keys.runRemoved))?.revision ?? 0;

/** The queries that `RunIndex.read` offers to its callback. */
export interface IndexReader {
  /** Lists the graphs that have had runs. */
  graphs(): string[];
  /** Returns a graph's spans in order, each with its totals. */
  spansOf(graph: string): Promise<readonly Span[]>;
  runsIn(graph: string, span: Span): Promise<ReadonlyMap<string, RunGist>>;
}

export class RunIndex {
  private graphs = new Map<string, Span[]>();
  private revision: number | undefined;
  private removals = 0;
  /** The keys that have changed since a span's runs were read. */
  private readonly changes = new WeakMap<Span, Set<string>>();
  /** The spans whose runs are dropped from memory when the current caller is done. */
  private readonly forgetSoon = new Set<Span>();
  private hasNews = false;
  private storedAtMs = -Infinity;
  private turn: Promise<unknown> = Promise.resolve();

  /** Brings the index up to date and calls `use`, for one caller at a time. A failure leaves the index valid. */
  read<T>(records: Records, nowMs: number, use: (reader: IndexReader) => Promise<T>): Promise<T> {
    const reading = this.turn.then(async () => {
      await this.catchUp(records);
      const result = await use({
        graphs: () => [...this.graphs.keys()],
        spansOf: (graph) => this.counted(records, graph),
        runsIn: (graph, span) => this.runsIn(records, graph, span),
      });
      this.store(records, nowMs);
      return result;
    });
    this.turn = reading.catch(() => {});
    return reading;
  }

  private async catchUp(records: Records): Promise<void> {
    const removals = await lastRemoval(records);
    if (this.revision === undefined || removals !== this.removals) {
      const stored = (await records.indexCopies.get(keys.runIndex))?.value;
      if (stored?.removals !== removals) return this.begin(records, removals);
      this.graphs = new Map(stored.graphs.map(([graph, spans]) => [graph, [...spans]]));
      [this.revision, this.removals] = [stored.revision, removals];
    }
    const { keys: changed, revision } = await records.runs.changedSince(patterns.runs(), this.revision);
    if (revision < this.revision) return this.begin(records, removals);
    for (const key of changed) this.noteChange(key);
    this.revision = revision;
  }

  private async begin({ runs }: Records, removals: number): Promise<void> {
    const { revision } = await runs.changedSince(patterns.runs(), undefined);
    const graphs = new Map<string, Span[]>();
    for (const graph of await graphsWithRuns(runs)) graphs.set(graph, [{}]);
    [this.graphs, this.revision, this.removals] = [graphs, revision, removals];
  }

  private noteChange(key: string): void {
    const parsed = parseKey(key);
    if (parsed.kind !== "run") return;
    const spans = this.graphs.get(parsed.graph) ?? [{}];
    this.graphs.set(parsed.graph, spans);
    let [low, high] = [0, spans.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if ((startOfSpan(parsed.graph, spans[middle] ?? {}) ?? "") <= key) low = middle;
      else high = middle - 1;
    }
    const span = spans[low] ?? {};
    const changed = (this.changes.get(span) ?? new Set()).add(key);
    this.changes.set(span, changed);
    span.totals = undefined;
    span.missed = undefined;
    if (changed.size <= Math.max(changesReadSingly, (span.runs?.size ?? 0) / 4)) return;
    span.runs = undefined;
    changed.clear();
  }

  private async counted(records: Records, graph: string): Promise<readonly Span[]> {
    const spans = this.graphs.get(graph) ?? [{}];
    const fresh = new Set<Span | undefined>();
    for (let at = 0; at < spans.length; at++) {
      const span = spans[at] as Span;
      if (span.totals) continue;
      const parts = spansOf(graph, span, await this.runsIn(records, graph, span));
      spans.splice(at, 1, ...parts);
      fresh.add(parts.at(-1));
      this.hasNews = true;
    }
    // Runs mostly change where they last did, and at the end. The other spans keep only their totals.
    if (fresh.size > 0) for (const span of spans.slice(0, -1)) if (!fresh.has(span)) this.forgetSoon.add(span);
    return spans;
  }

  private async runsIn({ runs }: Records, graph: string, span: Span): Promise<Map<string, RunGist>> {
    // A graph that the index has never seen has no runs.
    const known = this.graphs.has(graph) ? span.runs : new Map<string, RunGist>();
    if (known) {
      const reread = async (key: string): Promise<void> => {
        const run = await runs.get(key);
        if (run) known.set(key, gistOfRun(run.value));
        else known.delete(key);
      };
      await Promise.all(Array.from(this.changes.get(span) ?? [], reread));
      this.changes.delete(span);
      return known;
    }
    const spans = this.graphs.get(graph) ?? [];
    const end = startOfSpan(graph, spans[spans.indexOf(span) + 1] ?? {});
    const found = new Map<string, RunGist>();
    for await (const page of runs.scan(patterns.runs(graph), startOfSpan(graph, span))) {
      const within = page.filter(({ key }) => end === undefined || key < end);
      for (const { key, value } of within) found.set(key, gistOfRun(value));
      if (within.length < page.length) break;
    }
    this.changes.delete(span);
    this.hasNews = true;
    span.runs = found;
    if (span.totals && end !== undefined) this.forgetSoon.add(span);
    return found;
  }

  /** Stores a copy of the index without waiting. A read-only or full store goes without one. */
  private store({ indexCopies }: Records, nowMs: number): void {
    for (const span of this.forgetSoon) span.runs = undefined;
    this.forgetSoon.clear();
    const { revision, removals } = this;
    if (!this.hasNews || revision === undefined || Math.abs(nowMs - this.storedAtMs) < storeEveryMs) return;
    const counts = [...this.graphs.values()].flat().flatMap(({ totals }) => Object.values(totals?.counts ?? {}));
    if (counts.reduce((sum, count) => sum + count, 0) < storedFromRuns) return;
    const graphs = Array.from(
      this.graphs,
      ([graph, spans]) => [graph, spans.map(({ runs: _, ...span }) => span)] as const,
    );
    [this.hasNews, this.storedAtMs] = [false, nowMs];
    indexCopies.put(keys.runIndex, { revision, removals, graphs }, { ordered: true }).catch(() => {});
  }
}

/** Lists the graphs that have runs, in key order, by reading one run of each. */
export async function graphsWithRuns(runs: Records["runs"]): Promise<string[]> {
  const names: string[] = [];
  for (let from: string | undefined; ; ) {
    const [next] = await runs.list({ pattern: patterns.runs(), from, limit: 1 });
    const parsed = next && parseKey(next.key);
    if (parsed?.kind !== "run") return names;
    names.push(parsed.graph);
    from = keys.run({ graph: parsed.graph, partition: "~" });
  }
}
