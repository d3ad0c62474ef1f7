// Plans which nodes are stale. It gathers the facts that `staleNodes` needs from results, the disk and sources.

import {
  type AssetSource,
  type Graph,
  type Node,
  nodeNamed,
  nodeProducing,
  withUpstreams,
} from "../../core/graph/graph.js";
import { readsWhatIsMade } from "../../core/graph/sources.js";
import { varsFor } from "../../core/graph/vars.js";
import type { ListedItems } from "../../core/partitions/key-list.js";
import { partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import type { Disk } from "../../core/platform.js";
import type { Directories, Hashes, NodeRecord, RunName } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { keepsOutcome } from "../../core/runs/kept-outcomes.js";
import { isCurrentRecord, rerunScope } from "../../core/runs/reruns.js";
import type { Selection } from "../../core/runs/selection.js";
import type { RunRef } from "../../core/runs/task.js";
import { boundsIn, type PartitionRange } from "../../core/schedules/timeline.js";
import { findChangedWrite, hashReads, readPatterns } from "../../core/staleness/declared-files.js";
import { hasCutoff } from "../../core/staleness/fingerprint.js";
import { needsCarryingOver } from "../../core/staleness/names.js";
import {
  hasEnded,
  type NodeDependencies,
  type SourceFacts,
  type StaleCause,
  staleNodes,
} from "../../core/staleness/staleness.js";
import { referencesOf } from "../../core/templates/parse.js";
import { type Completer, completerOf } from "../../engine/migrated-results.js";
import { itemFor, listedItems } from "../../engine/sources/key-items.js";
import type { TaskWork } from "../../engine/sources/source-partition.js";
import { SourceReader } from "../../engine/sources/source-reader.js";
import { loadCounts } from "../../storage/records/blob-values.js";
import { getTrimmed, listTrimmed } from "../../storage/records/trimmed-records.js";
import { Budget } from "../../util/async/budget.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { TaskError } from "../../util/errors.js";
import { someOf } from "../../util/text.js";
import type { AppContext, HashedGraph } from "../context.js";
import { publishedDirs } from "../publishing/published.js";
import { sourceStatus } from "../triggers/source-status.js";
import { DependencyChecker } from "./dependency-checker.js";
import { ExpectedFiles } from "./expected-files.js";
import type { ResultInRun } from "./file-writers.js";
import { LostTables } from "./lost-tables.js";

/** The nodes that have to run and why, upstreams first. */
export type Plan = ReadonlyMap<Node, StaleCause>;

export type ResultLookup = (node: Node) => NodeRecord | undefined;

/** About how many results of a range are read in a batch, so that they are freed while garbage collection is cheap. */
const recordsAtOnce = 2000;
/** The number of partitions from which one listing for each asset is quicker than one read for each result. */
const listedFrom = 8;
/** How many nodes are read at once. Each read keeps a whole output in memory until it is trimmed. */
const nodesAtOnce = 64;
const noDependencies: NodeDependencies = { reads: undefined, changedWrite: undefined, sources: [] };

/** Plans the runs of one definition. It caches file hashes and sources, so create a new one for each request. */
export class Planner {
  readonly sources: SourceReader;
  readonly dependencies: DependencyChecker;
  readonly expected: ExpectedFiles;
  private readonly hashed = new Map<string, Promise<Hashes | undefined>>();
  /** The `reads` hashes of the nodes that read the same files in every partition. */
  private readonly fixed = new Map<Node, Hashes | undefined>();
  /** The periods that are planned to run, in order, by own asset and partition key. Later partitions read these. */
  private readonly planned = new Map<string, string[]>();
  private readonly nodesWithDependencies: readonly Node[];
  private readonly cutoffs = new Set<Node>();
  private readonly lostTables: LostTables;
  readonly disk: Disk;
  private listed: Promise<ListedItems | undefined> | undefined;
  private completer: Promise<Completer | undefined> | undefined;

  constructor(
    readonly app: AppContext,
    readonly graph: Graph,
    readonly dirs: Directories,
  ) {
    this.sources = new SourceReader(app, graph);
    this.dependencies = new DependencyChecker(app, graph, dirs);
    this.expected = new ExpectedFiles(app, graph, dirs, this.dependencies.changes.files);
    this.lostTables = new LostTables(app);
    this.disk = app.platform.disk.snapshot?.() ?? app.platform.disk;
    this.nodesWithDependencies = graph.nodes.filter(
      ({ reads, writes, sources }) => reads.length + writes.length + sources.length > 0,
    );
  }

  /** Declares that partitions up to this one will run too, so data at a shared path belongs to the last of them. */
  upTo(partition: string | undefined): this {
    const time = timeOf(partition ?? "");
    if (time > this.dependencies.changes.latestRequested && boundsIn(this.graph, time))
      this.dependencies.changes.latestRequested = time;
    return this;
  }

  /** Returns the items of the graph's list of partition keys, by which its runs are judged. */
  items(): Promise<ListedItems | undefined> {
    this.listed ??= listedItems(this.app.records, this.graph);
    return this.listed;
  }

  /** Checks whether a node's rerun may leave its dependents fresh, in a partition that has been planned. */
  mayCutOff(node: Node): boolean {
    return node.cutoff || this.cutoffs.has(node);
  }

  async plan(partition: string, selection: Selection = {}): Promise<Plan> {
    return this.planOne(partition, selection, (await this.read([partition]))(partition));
  }

  /** Yields each partition's plan with the results that it is based on. `partitions` must be in time order. */
  async *planEach(partitions: readonly string[], selection: Selection): AsyncGenerator<[string, Plan, ResultLookup]> {
    const size = Math.max(listedFrom, Math.floor(recordsAtOnce / this.graph.nodes.length));
    const sensors = this.graph.nodes.filter(({ params }) => params.operator === "object_exists");
    this.upTo(partitions.at(-1));
    for (let at = 0; at < partitions.length; at += size) {
      const part = partitions.slice(at, at + size);
      const storedIn = await this.read(part);
      await this.dependencies.prefetch(
        part.flatMap((partition) => sensors.flatMap((node) => storedIn(partition)(node) ?? [])),
      );
      for (const partition of part)
        yield [partition, await this.planNext(partition, selection, storedIn(partition)), storedIn(partition)];
    }
  }

  /** Plans the next partition in time order, or the last one again with other results. Later plans build on it. */
  async planNext(partition: string, selection: Selection, stored: ResultLookup): Promise<Plan> {
    const plan = await this.planOne(partition, selection, stored);
    for (const asset of new Set(this.graph.sources.flatMap(({ isOwn, asset }) => (isOwn ? asset : [])))) {
      const id = withKey(asset, partitionKeyOf(partition));
      const times = getOrCreate(this.planned, id, () => []);
      if (times.at(-1) === timeOf(partition)) times.pop();
      if (plan.has(nodeProducing(this.graph, asset) as Node)) times.push(timeOf(partition));
    }
    return plan;
  }

  /** Returns a node's result with the context that is needed to judge it. */
  async resultOf(partition: string, node: Node, stored: ResultLookup): Promise<ResultInRun | undefined> {
    const name = { graph: this.graph.name, partition };
    const [run, record] = [await this.app.records.getRun(name), stored(node)];
    if (!run || !record) return undefined;
    const [{ vars }, item] = [varsFor(this.graph, run), itemFor(await this.items(), partition, run.item)];
    const ref = { ...name, id: run.id, bounds: boundsIn(this.graph, partition), vars, item };
    return this.resultIn(ref, stored, node, record);
  }

  private resultIn(run: RunRef, stored: ResultLookup, node: Node, record: NodeRecord): ResultInRun {
    const sourceRecords = async (source: AssetSource): Promise<readonly TaskWork[]> => {
      const status = await sourceStatus(this.sources, source, run.partition);
      if (!("records" in status)) return [];
      const producer = await this.sources.producerOf(source);
      return (producer && (await completerOf(this.app, producer)))?.flagUntraced(status.records) ?? status.records;
    };
    const recordOf: ResultLookup = (each) => (stored(each)?.run === run.id ? stored(each) : undefined);
    return { run, node, record, recordOf, sourceRecords };
  }

  async readsOf(node: Node, run: RunRef): Promise<Hashes | undefined> {
    if (this.fixed.has(node)) return this.fixed.get(node);
    const wanted = readPatterns(node, run, this.dirs);
    const hashes = this.hashed.get(wanted.join("\0")) ?? hashReads(this.disk, this.graph, wanted, this.dirs);
    const varies = node.reads.flatMap(referencesOf).some(({ text }) => /^(partition|vars)/.test(text));
    if (varies) return hashes;
    this.hashed.set(wanted.join("\0"), hashes);
    this.fixed.set(node, await hashes);
    return hashes;
  }

  /** Returns the current state of a source, or undefined if its results have expired. */
  async sourceFacts(source: AssetSource, run: RunRef): Promise<SourceFacts | undefined> {
    const { name, asset, isLatest } = source;
    const notReady = (problem: string): SourceFacts => ({ name, version: undefined, describe: () => problem });
    try {
      const status = await this.sources.status(source, run);
      const planned = this.plannedIn(asset, partitionKeyOf(run.partition), status.span);
      if (planned.length > 0) return notReady(`${asset} is due to run for ${someOf(planned)}`);
      if ("problem" in status && status.isGone && status.newestAtMs === undefined) return undefined;
      const stillHolds = await this.sources.validityTest(source, run, status);
      if ("problem" in status) return { ...notReady(status.problem), stillHolds };
      const describe = (afterMs: number): string => {
        const newer = status.partitions.filter((_, at) => (status.records[at]?.terminated_at_ms ?? 0) >= afterMs);
        const made = readsWhatIsMade(source) || source.isOptional ? "was made" : "ran again";
        return newer.length > 0
          ? `${isLatest ? `there is a newer ${asset},` : `${asset} ${made}`} for ${someOf(newer)}`
          : `${asset} has changed since it was read`;
      };
      return { name, version: status.version, describe, stillHolds };
    } catch (error) {
      if (!(error instanceof TaskError)) throw error;
      return notReady(error.message);
    }
  }

  private plannedIn(asset: string, key: string | undefined, span: PartitionRange | undefined): string[] {
    if (!span) return [];
    const times = this.planned.get(withKey(asset, key)) ?? [];
    const within = times.slice(times.findLastIndex((time) => time < span.from) + 1).filter((time) => time <= span.to);
    return within.map((time) => withKey(time, key));
  }

  private async read(partitions: readonly string[]): Promise<(partition: string) => ResultLookup> {
    const { records: store } = this.app;
    const { name: graph, nodes, keying } = this.graph;
    const found = new Map(partitions.map((partition) => [partition, [] as (NodeRecord | undefined)[]]));
    const [first = "", last = first] = [partitions[0], partitions.at(-1)];
    const keep = (partition: string, node: Node, record: NodeRecord | undefined): void => {
      const records = found.get(partition);
      if (records) records[node.index] = record;
    };
    const readNode = async (node: Node): Promise<void> => {
      if (node.assetId === undefined || keying || partitions.length < listedFrom) {
        for (const partition of partitions)
          keep(partition, node, (await getTrimmed(store, storeKeys.record({ graph, partition }, node)))?.value);
        return;
      }
      // Store keys of other partitions may lie in between, so one listing may not reach the last partition.
      for (let from = storeKeys.record({ graph, partition: first }, node); ; ) {
        const pattern = keyPatterns.asset(node.assetId);
        const page = await listTrimmed(store, { pattern, from, limit: partitions.length + 1 });
        for (const { key, value } of page) keep(lastKeyPart(key), node, value);
        from = page[partitions.length]?.key ?? "";
        if (from === "" || lastKeyPart(from) >= last) return;
      }
    };
    const reading = new Budget(nodesAtOnce);
    await Promise.all(nodes.map((node) => reading.spend(1, () => readNode(node))));
    this.completer ??= completerOf(this.app, this.graph);
    await (await this.completer)?.complete(this, found);
    return (partition) => {
      const records = found.get(partition);
      return (node) => records?.[node.index];
    };
  }

  private async nodeFacts(run: RunRef, recordOf: ResultLookup): Promise<NodeDependencies[]> {
    const { disk } = this.app.platform;
    const facts = new Map<AssetSource, SourceFacts | undefined>();
    const all: NodeDependencies[] = [];
    for (const node of this.nodesWithDependencies) {
      const fingerprint = recordOf(node)?.fingerprint;
      if (!fingerprint) continue;
      for (const source of node.sources) if (!facts.has(source)) facts.set(source, await this.sourceFacts(source, run));
      const reads = node.reads.length > 0 ? (this.fixed.get(node) ?? (await this.readsOf(node, run))) : undefined;
      all[node.index] = {
        reads,
        changedWrite: fingerprint.writes && (await findChangedWrite(disk, fingerprint.writes, this.dirs.work)),
        sources: node.sources.flatMap((source) => facts.get(source) ?? []),
      };
    }
    return all;
  }

  /** Gathers one partition's facts, and returns its stale nodes. */
  private async planOne(partition: string, selection: Selection, stored: ResultLookup): Promise<Plan> {
    const { only, rerun = [], all } = selection;
    const { graph } = this;
    const { records } = this.app;
    const name: RunName = { graph: graph.name, partition };
    const run = await records.getRun(name);
    const counts = await loadCounts(records.blobs, run ?? {});
    const id = run?.state === "expired" ? undefined : run?.id;
    const carried = new Map<Node, NodeRecord>();
    const recordOf: ResultLookup = (node) => {
      const record = carried.get(node) ?? stored(node);
      return isCurrentRecord(record, id, node, counts) ? record : undefined;
    };
    const { vars } = varsFor(graph, run, selection.vars);
    const isBackfill = selection.isBackfill || run?.backfilled;
    const stays = (node: Node): boolean => keepsOutcome(node, recordOf(node), isBackfill);
    const named = rerun.flatMap((node) => [...rerunScope(nodeNamed(graph, node), true, stays)]);
    const bounds = boundsIn(graph, partition);
    const item = graph.keying && itemFor(await this.items(), partition, run?.item);
    const ref = { ...name, id: id ?? "", bounds, vars, item };
    const factsByNode = await this.nodeFacts(ref, recordOf);
    const wanted = only && withUpstreams(only.flatMap((node) => graph.byName.get(node) ?? []));
    for (const node of wanted ?? graph.nodes) {
      let record = recordOf(node);
      if (record?.version && hasCutoff(node, record)) this.cutoffs.add(node);
      if (record?.fingerprint && needsCarryingOver(graph, node, record.fingerprint)) {
        const { fingerprint, nameUse } = await this.dependencies.carryOver(node, record, record.fingerprint);
        record = { ...record, fingerprint };
        carried.set(node, record);
        factsByNode[node.index] = { ...(factsByNode[node.index] ?? noDependencies), nameUse };
      }
      if (!run || !record) continue;
      const lost = this.lostTables.needsCheck(record) ? await this.lostTables.check(run, record) : undefined;
      if (!lost && !this.dependencies.needsCheck(node, record)) continue;
      const used = lost ?? (await this.dependencies.check(this.resultIn(ref, stored, node, record)));
      factsByNode[node.index] = { ...(factsByNode[node.index] ?? noDependencies), used };
    }
    const absences = { active: "it has not ended", expired: "its run has expired" };
    const plan = staleNodes(graph, {
      recordOf,
      dependenciesOf: (node) => factsByNode[node.index] ?? noDependencies,
      missingReason: run
        ? (absences[run.state as keyof typeof absences] ?? "it has not run")
        : "the partition has no run",
      asked: new Set([...(all ? graph.nodes.filter((node) => !stays(node)) : []), ...named]),
      vars,
      item,
      isBackfill,
      isOnBranch: records.branch !== undefined,
      hasEnded: hasEnded(bounds, this.app.platform.clock.now()),
    });
    return wanted ? new Map([...plan].filter(([node]) => wanted.has(node))) : plan;
  }
}

/** Returns a function that creates a planner for a published definition, or undefined if its directories are unknown. */
export async function publishedPlanners(
  app: AppContext,
  { graph, hash }: HashedGraph,
): Promise<(() => Planner) | undefined> {
  const dirs = await publishedDirs(app, graph, hash);
  return dirs && (() => new Planner(app, graph, dirs));
}
