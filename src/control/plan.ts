// Plans which nodes are stale. It gathers the facts that `staleNodes` needs from results, the disk and sources.

import { Budget } from "../model/budget.js";
import { TaskError } from "../model/errors.js";
import { isDbtCall } from "../model/fingerprint.js";
import { damageTo, hashReads, readPatterns } from "../model/footprint.js";
import { type AssetSource, type Graph, type Node, nodeMaking, nodeNamed, withUpstreams } from "../model/graph.js";
import { isKept } from "../model/kept.js";
import { keyOf, timeOf, withKey } from "../model/keyed.js";
import { keys, lastName, patterns } from "../model/keys.js";
import type { Hashes, NodeRecord, Places, RunName, RunRecord } from "../model/records.js";
import type { Selection } from "../model/remake.js";
import { isCurrent, rerunScope } from "../model/reruns.js";
import { type Cause, hasEnded, type SourceFacts, type Surroundings, staleNodes } from "../model/staleness.js";
import type { RunRef } from "../model/task.js";
import { referencesOf } from "../model/template.js";
import { someOf } from "../model/text.js";
import { boundsIn, type Range } from "../model/timeline.js";
import { varsFor } from "../model/vars.js";
import type { Disk } from "../model/world.js";
import { getAbridged, listAbridged } from "../records/outputs.js";
import type { Work } from "../records/source-parts.js";
import { SourceReader } from "../records/sources.js";
import { loadCounts } from "../records/values.js";
import type { Control } from "./control.js";
import { ExpectedFiles } from "./expected-files.js";
import { Reimported } from "./reimported.js";
import { type JudgedResult, UsedThings } from "./used-things.js";

/** The nodes that have to run and why, upstreams first. */
export type Plan = ReadonlyMap<Node, Cause>;

export type Stored = (node: Node) => NodeRecord | undefined;

/** A range is read in batches of about this many results, so that they are freed while garbage collection is cheap. */
const recordsAtOnce = 2000;
/** From this many partitions on, one listing for each asset is quicker than one read for each result. */
const listedFrom = 8;
/** Bounds memory, since each read holds a whole output until its result is trimmed. */
const nodesAtOnce = 64;
const bare: Surroundings = { reads: undefined, damage: undefined, sources: [] };

/** Plans the runs of one definition. It caches file hashes and sources, so create a new one for each request. */
export class Planner {
  readonly sources: SourceReader;
  readonly used: UsedThings;
  readonly expected: ExpectedFiles;
  private readonly hashed = new Map<string, Promise<Hashes | undefined>>();
  /** The `reads` hashes of the nodes that read the same files in every partition. */
  private readonly fixed = new Map<Node, Hashes | undefined>();
  /** The times that are planned to run, in order, by own asset and partition key. Later partitions read these. */
  private readonly planned = new Map<string, string[]>();
  private readonly special: readonly Node[];
  private readonly disk: Disk;
  private readonly reimported: Reimported;

  constructor(
    readonly control: Control,
    readonly graph: Graph,
    readonly places: Places,
  ) {
    this.sources = new SourceReader(control, graph);
    this.used = new UsedThings(control, graph, places);
    this.expected = new ExpectedFiles(control, graph, places, this.used.changes.files);
    this.disk = control.world.disk.snapshot?.() ?? control.world.disk;
    this.reimported = new Reimported(
      { ...control, world: { ...control.world, disk: this.disk } },
      graph,
      places,
      this.used.changes.files,
    );
    this.special = graph.nodes.filter(
      ({ reads, writes, sources }) => reads.length + writes.length + sources.length > 0,
    );
  }

  /** Declares that partitions up to this one will run too, so data at a shared path belongs to the last of them. */
  upTo(partition: string | undefined): this {
    const time = timeOf(partition ?? "");
    if (time > this.used.changes.latestAsked && boundsIn(this.graph, time)) this.used.changes.latestAsked = time;
    return this;
  }

  async plan(partition: string, selection: Selection = {}): Promise<Plan> {
    return this.planOne(partition, selection, (await this.read([partition]))(partition));
  }

  /** Yields each partition's plan with the results that it is based on. `partitions` must be in time order. */
  async *planEach(partitions: readonly string[], selection: Selection): AsyncGenerator<[string, Plan, Stored]> {
    const size = Math.max(listedFrom, Math.floor(recordsAtOnce / this.graph.nodes.length));
    const sensors = this.graph.nodes.filter(({ params }) => params.operator === "object_exists");
    this.upTo(partitions.at(-1));
    for (let at = 0; at < partitions.length; at += size) {
      const part = partitions.slice(at, at + size);
      const storedIn = await this.read(part);
      await this.used.lookAhead(
        part.flatMap((partition) => sensors.flatMap((node) => storedIn(partition)(node) ?? [])),
      );
      for (const partition of part)
        yield [partition, await this.planNext(partition, selection, storedIn(partition)), storedIn(partition)];
    }
  }

  /** Plans the next partition in time order, or the last one again with other results. Later plans build on it. */
  async planNext(partition: string, selection: Selection, stored: Stored): Promise<Plan> {
    const plan = await this.planOne(partition, selection, stored);
    for (const asset of new Set(this.graph.sources.flatMap(({ isOwn, asset }) => (isOwn ? asset : [])))) {
      const id = withKey(asset, keyOf(partition));
      const times = this.planned.get(id) ?? [];
      this.planned.set(id, times);
      if (times.at(-1) === timeOf(partition)) times.pop();
      if (plan.has(nodeMaking(this.graph, asset) as Node)) times.push(timeOf(partition));
    }
    return plan;
  }

  /** Returns a node's result with the context that is needed to judge it. */
  async resultOf(partition: string, node: Node, stored: Stored): Promise<JudgedResult | undefined> {
    const name = { graph: this.graph.name, partition };
    const [run, record] = [(await this.control.records.runs.get(keys.run(name)))?.value, stored(node)];
    if (!run || !record) return undefined;
    const ref = { ...name, id: run.id, bounds: boundsIn(this.graph, partition), vars: varsFor(this.graph, run).vars };
    return this.resultIn(ref, run, stored, node, record);
  }

  private resultIn(run: RunRef, { file }: RunRecord, stored: Stored, node: Node, record: NodeRecord): JudgedResult {
    const sourceRecords = async (source: AssetSource): Promise<readonly Work[]> => {
      const standing = await this.sources
        .standing(source, run)
        .catch((error) => (error instanceof TaskError ? undefined : Promise.reject(error)));
      return standing && "records" in standing ? standing.records : [];
    };
    const recordOf: Stored = (each) => (stored(each)?.run === run.id ? stored(each) : undefined);
    return { run, node, record, recordOf, sourceRecords, isFromFile: file !== undefined };
  }

  async readsOf(node: Node, run: RunRef): Promise<Hashes | undefined> {
    if (this.fixed.has(node)) return this.fixed.get(node);
    const wanted = readPatterns(node, run, this.places);
    const hashes = this.hashed.get(wanted.join("\0")) ?? hashReads(this.disk, this.graph, wanted, this.places);
    const varies = node.reads.flatMap(referencesOf).some(({ text }) => /^(partition|vars)/.test(text));
    if (varies) return hashes;
    this.hashed.set(wanted.join("\0"), hashes);
    this.fixed.set(node, await hashes);
    return hashes;
  }

  /** Returns the current state of a source, or undefined if its results have expired. */
  async sourceFacts(source: AssetSource, run: RunRef): Promise<SourceFacts | undefined> {
    const { name, asset, isLatest } = source;
    const unready = (problem: string): SourceFacts => ({ name, version: undefined, describe: () => problem });
    try {
      const standing = await this.sources.standing(source, run);
      const planned = this.plannedIn(asset, keyOf(run.partition), standing.span);
      if (planned.length > 0) return unready(`${asset} is to be made for ${someOf(planned)}`);
      if ("problem" in standing && standing.isGone) return undefined;
      const stillHolds = await this.sources.stillHolds(source, run, standing);
      if ("problem" in standing) return { ...unready(standing.problem), stillHolds };
      const describe = (afterMs: number): string => {
        const newer = standing.partitions.filter((_, at) => (standing.records[at]?.terminated_at_ms ?? 0) >= afterMs);
        return newer.length > 0
          ? `${isLatest ? `there is a newer ${asset},` : `${asset} was made again`} for ${someOf(newer)}`
          : `it is not the ${asset} that was read`;
      };
      return { name, version: standing.version, describe, stillHolds };
    } catch (error) {
      if (!(error instanceof TaskError)) throw error;
      return unready(error.message);
    }
  }

  private plannedIn(asset: string, key: string | undefined, span: Range | undefined): string[] {
    if (!span) return [];
    const times = this.planned.get(withKey(asset, key)) ?? [];
    const within = times.slice(times.findLastIndex((time) => time < span.from) + 1).filter((time) => time <= span.to);
    return within.map((time) => withKey(time, key));
  }

  private async read(partitions: readonly string[]): Promise<(partition: string) => Stored> {
    const { records: store } = this.control;
    const { name: graph, nodes, keying } = this.graph;
    const found = new Map(partitions.map((partition) => [partition, [] as (NodeRecord | undefined)[]]));
    const [first = "", last = first] = [partitions[0], partitions.at(-1)];
    const keep = (partition: string, node: Node, record: NodeRecord | undefined): void => {
      const records = found.get(partition);
      if (records) records[node.index] = record;
    };
    const readNode = async (node: Node): Promise<void> => {
      if (node.asset === undefined || keying || partitions.length < listedFrom) {
        for (const partition of partitions)
          keep(partition, node, (await getAbridged(store, keys.record({ graph, partition }, node)))?.value);
        return;
      }
      // Store keys of other partitions may lie in between, so one listing may not reach the last partition.
      for (let from = keys.record({ graph, partition: first }, node); ; ) {
        const page = await listAbridged(store, {
          pattern: patterns.asset(node.asset),
          from,
          limit: partitions.length + 1,
        });
        for (const { key, value } of page) keep(lastName(key), node, value);
        from = page[partitions.length]?.key ?? "";
        if (from === "" || lastName(from) >= last) return;
      }
    };
    const reading = new Budget(nodesAtOnce);
    await Promise.all(nodes.map((node) => reading.spend(1, () => readNode(node))));
    return (partition) => {
      const records = found.get(partition);
      return (node) => records?.[node.index];
    };
  }

  private async surroundings(run: RunRef, definition: string, recordOf: Stored): Promise<Surroundings[]> {
    const { disk } = this.control.world;
    const facts = new Map<AssetSource, SourceFacts | undefined>();
    const all: Surroundings[] = [];
    for (const node of this.special) {
      const record = recordOf(node);
      const fingerprint = record?.fingerprint;
      if (!fingerprint) continue;
      for (const source of node.sources) if (!facts.has(source)) facts.set(source, await this.sourceFacts(source, run));
      const reads = node.reads.length > 0 ? (this.fixed.get(node) ?? (await this.readsOf(node, run))) : undefined;
      all[node.index] = {
        reads,
        readBefore: isDbtCall(node.params)
          ? await this.reimported.readBy({ node, record, run, definition }, reads)
          : undefined,
        damage: fingerprint.writes && (await damageTo(disk, fingerprint.writes, this.places.work)),
        sources: node.sources.flatMap((source) => facts.get(source) ?? []),
      };
    }
    await this.reimported.save();
    return all;
  }

  private async planOne(partition: string, selection: Selection, stored: Stored): Promise<Plan> {
    const { only, rerun = [], all } = selection;
    const { graph } = this;
    const { runs, blobs } = this.control.records;
    const name: RunName = { graph: graph.name, partition };
    const run = (await runs.get(keys.run(name)))?.value;
    const counts = await loadCounts(blobs, run ?? {});
    const id = run?.state === "expired" ? undefined : run?.id;
    const recordOf: Stored = (node) => {
      const record = stored(node);
      return isCurrent(record, id, node, counts) ? record : undefined;
    };
    const { vars } = varsFor(graph, run, selection.vars);
    const isBackfill = selection.isBackfill || run?.backfilled;
    const stays = (node: Node): boolean => isKept(node, recordOf(node), isBackfill);
    const named = rerun.flatMap((node) => [...rerunScope(nodeNamed(graph, node), true, stays)]);
    const bounds = boundsIn(graph, partition);
    const ref = { ...name, id: id ?? "", bounds, vars };
    const surroundings = await this.surroundings(ref, run?.definition ?? "", recordOf);
    const wanted = only && withUpstreams(only.flatMap((node) => graph.byName.get(node) ?? []));
    for (const node of wanted ?? graph.nodes) {
      const record = recordOf(node);
      if (!run || !record || !this.used.needsLook(node, record)) continue;
      const seen = await this.used.lookAt(this.resultIn(ref, run, stored, node, record));
      surroundings[node.index] = { ...(surroundings[node.index] ?? bare), ...seen };
    }
    const absences = { active: "it has not ended", expired: "its run has expired" };
    const plan = staleNodes(graph, {
      recordOf,
      surroundingsOf: (node) => surroundings[node.index] ?? bare,
      absence: run ? (absences[run.state as keyof typeof absences] ?? "it has not run") : "the partition has no run",
      asked: new Set([...(all ? graph.nodes.filter((node) => !stays(node)) : []), ...named]),
      vars,
      isBackfill,
      hasEnded: hasEnded(bounds, this.control.world.clock.now()),
    });
    return wanted ? new Map([...plan].filter(([node]) => wanted.has(node))) : plan;
  }
}
