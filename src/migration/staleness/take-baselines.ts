// The migration's step for staleness. It gives each graph a baseline, with all that is known without loading its file.

import type { Graph, Node } from "../../core/graph/graph.js";
import type { RunRecord } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, parseStoreKey, storeKeys } from "../../core/records/store-keys.js";
import { definitionsOf } from "../../core/runs/definitions.js";
import { unknownHash } from "../../core/staleness/fingerprint.js";
import { hashesIn } from "../../core/staleness/traced-files.js";
import { SourceReader } from "../../engine/sources/source-reader.js";
import type { AppContext, HashedGraph } from "../../features/context.js";
import { dirsOfRun, findPublished, publishedDirs } from "../../features/publishing/published.js";
import { loadMarks } from "../../storage/records/blob-values.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { StoreStep } from "../step.js";
import { type Baseline, putBaseline } from "./baseline.js";
import { withFiles } from "./first-sight.js";
import { oldCodeKey } from "./old-code.js";
import { taskKey } from "./old-results.js";
import { convertedVersions, ignoredCorrections } from "./old-sources.js";

const endOf = (run: RunRecord): number => run.settled_at_ms ?? Infinity;

/** Collects one graph's baseline from its runs. */
class Survey {
  private untilMs: number;
  private latest: RunRecord | undefined;
  private readonly definitions = new Set<string>();
  private readonly nodes = new Set<string>();
  private readonly codes = new Set<string>();
  private readonly unfinished = new Map<string, number>();
  private readonly versions = new Map<string, string>();
  private readonly ignored = new Set<string>();

  constructor(
    private readonly app: AppContext,
    private readonly published: HashedGraph | undefined,
  ) {
    this.untilMs = app.platform.clock.now();
  }

  /** Adds a page of runs. A reader caches all that it reads, so each page has its own. */
  async addRuns(runs: readonly { readonly key: string; readonly value: RunRecord }[]): Promise<void> {
    const { app, published } = this;
    const readers = new Map<Graph, SourceReader>();
    const readerOf = (graph: Graph): SourceReader => getOrCreate(readers, graph, () => new SourceReader(app, graph));
    for (const { key, value: run } of runs.filter(({ value }) => value.state !== "expired")) {
      const partition = lastKeyPart(key);
      this.untilMs = Math.max(this.untilMs, run.settled_at_ms ?? 0);
      if (!this.latest || endOf(run) >= endOf(this.latest)) this.latest = run;
      for (const hash of definitionsOf(run)) await this.addDefinition(hash);
      const graph = await app.records.definitions.tryGet(run.definition);
      if (!graph) continue;
      if (run.state !== "complete") await this.addUnfinished(graph, run);
      for (const pair of await convertedVersions(readerOf(graph), partition)) this.versions.set(...pair);
      for (const each of published ? await ignoredCorrections(app, readerOf(published.graph), partition, run) : [])
        this.ignored.add(each);
    }
  }

  /** Returns the baseline, or undefined if the graph has nothing of format 1 that could be judged. */
  async baseline(): Promise<Baseline | undefined> {
    const { app, published } = this;
    // A published script keeps its old hashes, and gives them to new results, until it is published again.
    if (published) this.addCodes(published.graph);
    if (this.nodes.size + this.codes.size === 0) return undefined;
    const files = published?.graph.shipped?.hash;
    return this.withFilesHere({
      until_ms: this.untilMs,
      nodes: Array.from(this.nodes, (id) => [id]),
      codes: Object.fromEntries(Array.from(this.codes, (key) => [key, null])),
      unfinished: Object.fromEntries(this.unfinished),
      versions: Object.fromEntries(this.versions),
      ignored: Object.fromEntries(Array.from(this.ignored, (key) => [key, true])),
      shipped: files ? await app.records.definitions.hashesOfFiles(files).catch(ignoreUnreadable) : undefined,
    });
  }

  private async addDefinition(hash: string): Promise<void> {
    if (this.definitions.has(hash)) return;
    this.definitions.add(hash);
    const graph = await this.app.records.definitions.tryGet(hash);
    if (!graph) return;
    for (const { id } of graph.nodes) this.nodes.add(id);
    this.addCodes(graph);
  }

  private addCodes(graph: Graph): void {
    for (const key of graph.nodes.flatMap((node) => oldCodeKey(graph, node) ?? [])) this.codes.add(key);
  }

  /** Adds the marks that may be yet to record, and the mapped nodes whose members a later result may keep. */
  private async addUnfinished(graph: Graph, run: RunRecord): Promise<void> {
    const { taskStates, blobs } = this.app.records;
    const marks = run.marks === undefined ? undefined : await loadMarks(blobs, run.marks).catch(ignoreUnreadable);
    for (const node of graph.nodes.filter(({ each }) => each || run.state === "active")) {
      const task = await taskStates.read(storeKeys.taskState(run.id, { node: node.id }));
      const mark = marks?.get(node.id);
      const hasSucceeded = task?.state === "ended" && task.status === "succeeded";
      if (task?.state === "ended") this.untilMs = Math.max(this.untilMs, task.terminated_at_ms);
      if (mark && mark.rerun > (task?.rerun ?? -1)) this.unfinished.set(taskKey(run.id, node.id), mark.rerun);
      else if (task?.mapping && !hasSucceeded && (task.state !== "ended" || (await this.hasKeptMember(run, node))))
        this.unfinished.set(taskKey(run.id, node.id), task.rerun);
    }
  }

  private async hasKeptMember(run: RunRecord, node: Node): Promise<boolean> {
    for await (const page of this.app.records.taskStates.scan(`${storeKeys.taskState(run.id, { node: node.id })}.*`))
      if (page.some(({ value }) => value.state === "ended" && value.status === "succeeded")) return true;
    return false;
  }

  /** Adds the graph's files, if this machine has the folder that it was published or last run from. */
  private async withFilesHere(baseline: Baseline): Promise<Baseline> {
    const { app, published, latest } = this;
    const graph = published?.graph ?? (latest && (await app.records.definitions.tryGet(latest.definition)));
    if (!graph) return baseline;
    const dirs = await (published
      ? publishedDirs(app, graph, published.hash)
      : latest && dirsOfRun(app, graph, latest));
    const seen = dirs && (await withFiles(app, baseline, graph, dirs).catch(ignoreUnreadable));
    // The user who migrates may not be allowed to read them.
    const isUnreadable = seen?.nodes.some(([, files]) => Object.values(hashesIn(files?.found)).includes(unknownHash));
    return seen && !isUnreadable ? seen : baseline;
  }
}

async function graphNames({ records }: AppContext): Promise<Set<string>> {
  const names = new Set((await records.graphs.keys(keyPatterns.graphs)).map(lastKeyPart));
  for (const key of await records.runs.keys(keyPatterns.runs())) {
    const parsed = parseStoreKey(key);
    if (parsed.kind === "run") names.add(parsed.graph);
  }
  return names;
}

/** Stores the baseline of each graph. It changes no other record, and may be repeated. */
export async function takeBaselines(app: AppContext, checkpoint?: () => Promise<void>): Promise<void> {
  const { records } = app;
  for (const name of await graphNames(app)) {
    const survey = new Survey(app, await findPublished(app, name).catch(ignoreUnreadable));
    for await (const page of records.runs.scan(keyPatterns.runs(name))) {
      await checkpoint?.();
      await survey.addRuns(page);
    }
    // Read before the checkpoint, so that a process that was taken for dead replaces no later baseline.
    const key = storeKeys.baseline(name);
    const revision = (await records.raw.get(key))?.revision ?? 0;
    await checkpoint?.();
    const baseline = await survey.baseline();
    if (baseline) await records.baselines.update(key, await putBaseline(records, baseline), revision);
  }
}

/** It reads sources, so it comes after the steps that convert heads. */
export const baselines: StoreStep = { name: "baselines", run: takeBaselines };
