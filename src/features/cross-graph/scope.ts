// Finds the runs and nodes that lie upstream and downstream of the requested ones, whether or not they are stale.
// A search that stopped at up-to-date results would miss what an interrupted command left behind them.

import { type AssetSource, consumersOfNode, type Graph, type Node, withUpstreams } from "../../core/graph/graph.js";
import { awaitedByTrigger, readsWhatIsMade, triggeringSources } from "../../core/graph/sources.js";
import { partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import { followsLatest } from "../../core/partitions/windows.js";
import type { RunName, RunRecord } from "../../core/records/records.js";
import { keepsOutcome } from "../../core/runs/kept-outcomes.js";
import { boundsIn, latestIn } from "../../core/schedules/timeline.js";
import { hasEnded } from "../../core/staleness/staleness.js";
import { isCoveredByAll } from "../../engine/sources/made-partitions.js";
import { newestSuccess } from "../../engine/sources/newest-success.js";
import { currentKeys, NoKeysError } from "../../engine/sources/partition-keys.js";
import { blockingChecks, readPartition } from "../../engine/sources/source-partition.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { reachable } from "../../util/collections/reachable.js";
import { ignoring, TaskError } from "../../util/errors.js";
import type { AppContext } from "../context.js";
import { AssetReaders } from "../previews/readers.js";
import { isFollowed, isWithinCatchup, mayTrigger } from "../triggers/refresh.js";
import { sourceStatus } from "../triggers/source-status.js";
import type { LinkedGraph, LinkedGraphs, Producer } from "./graphs.js";
import { arrivalsOf, runsOfList } from "./key-lists.js";
import { type Obstacle, type ObstacleKind, Obstacles } from "./obstacles.js";

export interface LinkedRun {
  readonly name: RunName;
  readonly linked: LinkedGraph;
  readonly stored: RunRecord | undefined;
  /** True if the command names the partition. */
  isAsked: boolean;
  /** True if the graph's trigger starts the run, or completes it. */
  isTriggered: boolean;
  /** True if the plan follows a list that has another item for the run's key. */
  hasNewItem: boolean;
  /** The requested nodes and what they need. It includes each member's upstreams. */
  readonly needed: Set<Node>;
  /** The nodes downstream of the needed ones, and of those that the plan remakes. */
  readonly reached: Set<Node>;
}

/** The partitions that one run reads through one source. */
type Window = { readonly producer: Producer; readonly partitions: readonly string[] } | { readonly obstacle: Obstacle };

/** A partition of a source that is in the scope. `nodes` are its producing node and that node's blocking checks. */
export interface Link {
  readonly run: LinkedRun;
  readonly asset: string;
  readonly nodes: readonly [Node, ...Node[]];
  /** True if the reader goes on although the partition fails. */
  readonly isOptional: boolean;
}

const idOf = (graph: string, partition: string): string => `${graph} ${partition}`;
const has = (run: LinkedRun | undefined, node: Node): run is LinkedRun =>
  run !== undefined && (run.needed.has(node) || run.reached.has(node));

export class Scope {
  readonly obstacles = new Obstacles();
  private readonly byId = new Map<string, LinkedRun>();
  private readonly windows = new Map<AssetSource, Map<string, Promise<Window>>>();
  private readonly storedNewest = new Map<string, Promise<string | undefined>>();
  /** The newest partition in which the scope has each node, by partition key. */
  private readonly newest = new Map<Node, Map<string | undefined, string>>();
  private readonly unready = new Map<string, Promise<Obstacle | undefined>>();
  private readonly arrivals = new Map<string, Promise<string[]>>();
  private readonly readers: AssetReaders;

  constructor(
    private readonly app: AppContext,
    readonly graphs: LinkedGraphs,
    /** The nodes of the file's graph that `--only` selects. */
    private readonly selected: ReadonlySet<Node>,
  ) {
    this.readers = new AssetReaders(app, true);
  }

  get runs(): LinkedRun[] {
    return [...this.byId.values()].filter(({ needed, reached }) => needed.size + reached.size > 0);
  }

  async ask(partition: string): Promise<void> {
    const run = await this.runAt(this.graphs.file, partition);
    run.isAsked = true;
    this.add(run, run.needed, this.selected);
  }

  /** Adds what the needed nodes read, transitively. `named` are the nodes that the request reruns despite `once`. */
  async followUpstream(named: readonly string[]): Promise<void> {
    const queue = this.runs.map((run) => [run, [...run.needed]] as const);
    for (const [run, nodes] of queue) {
      const sources = new Set<AssetSource>();
      for (const node of nodes)
        if ((run.isAsked && named.includes(node.name)) || !(await this.isKept(run, node)))
          for (const source of node.sources) sources.add(source);
      for (const source of sources) {
        const window = await this.windowOf(run, source);
        if ("obstacle" in window) {
          this.obstacles.noted.add(window.obstacle);
          continue;
        }
        for (const partition of window.partitions)
          if (!source.isPartial || !(await this.isStillToCome(window.producer, partition)))
            queue.push(...(await this.need(window.producer, partition)));
      }
    }
  }

  /** Checks for a partition that has neither ended nor run. A source with `partial` does without it. */
  private async isStillToCome({ graph }: Producer, partition: string): Promise<boolean> {
    if (hasEnded(boundsIn(graph, partition), this.app.platform.clock.now())) return false;
    return !(await this.app.records.getRun({ graph: graph.name, partition }));
  }

  /** Adds the partition that gives a list of keys. Call it before `followUpstream`. */
  async needKeyList(producer: Producer): Promise<void> {
    for (const partition of await this.latestOf(producer, undefined)) await this.need(producer, partition);
  }

  /** Adds the nodes that make and check one partition of an asset. Returns the run with those that are new, if any. */
  private async need({ graph, asset, maker }: Producer, partition: string): Promise<[LinkedRun, Node[]][]> {
    const above = maker && (await this.runAt(maker.linked, partition));
    const kind = above ? await this.whyNotRun(above) : "unpublished";
    if (kind === "unpublished" || kind === "expired")
      this.obstacles.noted.add(this.obstacles.at(kind, graph.name, partition));
    if (kind || !above) return [];
    const wanted = [maker.node, ...blockingChecks(maker.node, asset)].filter((node) => !above.needed.has(node));
    return wanted.length > 0 ? [[above, this.add(above, above.needed, withUpstreams(wanted))]] : [];
  }

  /** Adds these nodes and what reads them, transitively. Returns false if it had them all. */
  async followDownstream(from: Iterable<readonly [LinkedRun, Iterable<Node>]>): Promise<boolean> {
    let round = Array.from(from, ([run, nodes]) => this.reach(run, nodes));
    const isNew = round.some(([, nodes]) => nodes.length > 0);
    while (round.length > 0) {
      const candidates = new Map<LinkedRun, Set<AssetSource>>();
      for (const [{ name }, nodes] of round)
        for (const node of nodes)
          for (const { linked, source } of await this.graphs.consumersOf(node)) {
            if (source.isLatest && !followsLatest(linked.graph)) continue;
            for (const partition of await this.readers.partitionsReading(linked.reader, source, name.partition))
              getOrCreate(candidates, await this.runAt(linked, partition), () => new Set()).add(source);
          }
      round = [];
      for (const [run, sources] of candidates) round.push(this.reach(run, await this.readersIn(run, sources)));
    }
    return isNew;
  }

  /** Checks whether any run in the scope has a node. */
  includes(node: Node): boolean {
    return this.newest.has(node);
  }

  /** Adds the runs that depend on a graph's present list of keys, and what reads them. */
  async followKeyList(linked: LinkedGraph): Promise<void> {
    const [{ records }, { graph, record }] = [this.app, linked];
    const runs: LinkedRun[] = [];
    try {
      for await (const { partition, hasNewItem } of runsOfList(records, graph)) {
        const run = await this.runAt(linked, partition);
        run.hasNewItem = hasNewItem;
        if (run.needed.size > 0 || run.stored?.state !== "cancelled") runs.push(run);
        else if (hasNewItem) this.obstacles.noted.add(this.obstacles.at("cancelled", graph.name, partition));
      }
      for (const partition of record && isFollowed(record) ? await arrivalsOf(records, graph) : []) {
        const run = await this.runAt(linked, partition);
        run.isTriggered = !run.isAsked;
        runs.push(run);
      }
    } catch (error) {
      if (!(error instanceof NoKeysError)) throw error;
      this.obstacles.noted.add(this.obstacles.saying(error.message));
    }
    await this.followDownstream(runs.map((run) => [run, graph.nodes]));
  }

  /** Returns the nodes that a run will have, or undefined if it will have all. */
  extentOf({ linked, stored, needed, isTriggered }: LinkedRun): ReadonlySet<Node> | undefined {
    if (isTriggered || (stored && stored.state !== "expired" && !stored.only)) return undefined;
    const had = stored?.state === "expired" ? [] : (stored?.only ?? []);
    return withUpstreams([...needed, ...had.flatMap((id) => linked.graph.byId.get(id) ?? [])]);
  }

  /** Returns a test for the nodes of a run that may be remade for being downstream. */
  mayReach(run: LinkedRun): (node: Node) => boolean {
    const [extent, isFile] = [this.extentOf(run), run.linked === this.graphs.file];
    return (node) => run.needed.has(node) || ((extent?.has(node) ?? true) && (!isFile || this.selected.has(node)));
  }

  /** Returns the partitions of a source that are in the scope. */
  async linksOf(run: LinkedRun, source: AssetSource): Promise<Link[]> {
    const window = await this.windowOf(run, source);
    if ("obstacle" in window || !window.producer.maker) return [];
    const { graph, asset, maker } = window.producer;
    const nodes = [maker.node, ...blockingChecks(maker.node, asset)] as const;
    const linkTo = (above: LinkedRun | undefined): Link[] =>
      has(above, maker.node) ? [{ run: above, asset, nodes, isOptional: source.isOptional }] : [];
    // The plan may make partitions that the store does not have yet.
    if (source.isAll) {
      const key = partitionKeyOf(run.name.partition);
      return [...this.byId.values()]
        .flatMap(linkTo)
        .filter((link) => isCoveredByAll(graph, link.run.name.partition, key));
    }
    const links: Link[] = [];
    for (const partition of window.partitions)
      links.push(
        ...linkTo(this.byId.get(idOf(graph.name, await this.readAfterPlan(source, window.producer, partition)))),
      );
    return links;
  }

  /** Returns why a source would hold up its consumers even after every node in the scope had succeeded. */
  async obstacleTo(run: LinkedRun, source: AssetSource): Promise<Obstacle | undefined> {
    if (!source.isOptional) return this.whyAbsent(run, source);
    const status = await sourceStatus(run.linked.reader, source, run.name.partition);
    return "problem" in status && status.isGone ? this.whyAbsent(run, source) : undefined;
  }

  /** Returns why a source would not be ready even then. */
  private async whyAbsent(run: LinkedRun, source: AssetSource): Promise<Obstacle | undefined> {
    const window = await this.windowOf(run, source);
    if ("obstacle" in window) return window.obstacle;
    const { producer } = window;
    let { partitions } = window;
    if (readsWhatIsMade(source)) {
      const status = await sourceStatus(run.linked.reader, source, run.name.partition);
      if (!("problem" in status)) return undefined;
      if (!status.blocking && (await this.linksOf(run, source)).length > 0) return undefined;
      partitions = status.blocking ?? partitions;
    }
    const { graph, asset, maker } = producer;
    let found: Obstacle | undefined;
    for (const each of partitions) {
      const partition = await this.readAfterPlan(source, producer, each);
      if (maker && has(this.byId.get(idOf(graph.name, partition)), maker.node)) continue;
      if (source.isLatest && (await this.newestStored(producer, partitionKeyOf(partition)))) continue;
      const obstacle = await getOrCreate(this.unready, idOf(asset, partition), () =>
        this.whyNotReady(producer, partition),
      );
      found ??= obstacle;
    }
    return found;
  }

  private async whyNotReady({ graph, asset, maker }: Producer, partition: string): Promise<Obstacle | undefined> {
    const status = await readPartition(this.app, graph, asset, partition);
    // An active run may yet produce it.
    if (!("problem" in status) || status.hasFinished === false) return undefined;
    const kind = maker ? await this.whyNotRun(await this.runAt(maker.linked, partition)) : "unpublished";
    return this.obstacles.at(status.isGone ? "expired" : (kind ?? "outside"), graph.name, partition);
  }

  /** Returns why a partition is not run merely because another one needs it. */
  private async whyNotRun({ name: { partition }, linked: { graph }, stored, isAsked }: LinkedRun) {
    const when = (holds: boolean, kind: ObstacleKind) => (holds ? kind : undefined);
    if (isAsked) return undefined;
    // A new run would repeat the nodes that have `once`, and might need all of an expired history.
    if (stored) return when(stored.state === "expired", "expired");
    if ((boundsIn(graph, partition)?.start_ms ?? 0) > this.app.platform.clock.now()) return "future";
    const key = partitionKeyOf(partition);
    return when(key !== undefined && !(await this.readers.keysOf(graph, timeOf(partition))).has(key), "keyless");
  }

  /** Checks whether a node that has sources keeps its result whatever they say. */
  private async isKept({ name, stored }: LinkedRun, node: Node): Promise<boolean> {
    if (!stored || node.sources.length === 0 || (!node.once && node.inBackfills)) return false;
    const record = await this.app.records.getResult(name, node);
    return record?.run === stored.id && keepsOutcome(node, record, stored.backfilled);
  }

  /** Returns the nodes of a run that a change to these sources reruns or starts. */
  private async readersIn(run: LinkedRun, sources: ReadonlySet<AssetSource>): Promise<readonly Node[]> {
    const { name, linked, stored } = run;
    if (!run.isAsked && !run.isTriggered && (await this.isTriggered(run))) {
      run.isTriggered = true;
      return linked.graph.nodes;
    }
    if (run.needed.size === 0 && (!stored || stored.state === "expired")) return [];
    if (run.needed.size === 0 && stored?.state === "cancelled") {
      this.obstacles.noted.add(this.obstacles.at("cancelled", name.graph, name.partition));
      return [];
    }
    return linked.graph.nodes.filter((node) => node.sources.some((source) => sources.has(source)));
  }

  private async isTriggered(run: LinkedRun): Promise<boolean> {
    const { graph, record } = run.linked;
    if (!record || !isFollowed(record) || !mayTrigger(graph, run.stored)) return false;
    if (!isWithinCatchup(graph, run.name.partition, this.app.platform.clock.now())) return false;
    if (await this.whyNotRun(run)) return false;
    for (const source of awaitedByTrigger(graph)) if (await this.whyAbsent(run, source)) return false;
    for (const source of triggeringSources(graph)) if (!(await this.whyAbsent(run, source))) return true;
    return false;
  }

  private reach(run: LinkedRun, nodes: Iterable<Node>): readonly [LinkedRun, Node[]] {
    const mayReach = this.mayReach(run);
    const unreached = (some: Iterable<Node>): Node[] =>
      [...some].filter((node) => !run.reached.has(node) && mayReach(node));
    const found = reachable(unreached(nodes), (node) => unreached(consumersOfNode(node)));
    return [run, this.add(run, run.reached, found)];
  }

  /** Adds nodes to one of a run's sets, and returns those that are new to it. */
  private add({ name: { partition }, linked: { graph } }: LinkedRun, set: Set<Node>, nodes: Iterable<Node>): Node[] {
    const added = [...nodes].filter((node) => !set.has(node));
    const key = partitionKeyOf(partition);
    // A partition that was named by hand is never the newest.
    const mayBeNewest = timeOf(partition) === "none" || boundsIn(graph, partition) !== undefined;
    for (const node of added) {
      set.add(node);
      const byKey = getOrCreate(this.newest, node, () => new Map());
      if (mayBeNewest && partition > (byKey.get(key) ?? "")) byKey.set(key, partition);
    }
    return added;
  }

  private async runAt(linked: LinkedGraph, partition: string): Promise<LinkedRun> {
    const name = { graph: linked.graph.name, partition };
    const known = this.byId.get(idOf(name.graph, partition));
    if (known) return known;
    const stored = await this.app.records.getRun(name);
    const run = {
      name,
      linked,
      stored,
      isAsked: false,
      isTriggered: false,
      hasNewItem: false,
      needed: new Set<Node>(),
      reached: new Set<Node>(),
    };
    this.byId.set(idOf(name.graph, partition), run);
    return run;
  }

  /** Returns the partition that takes the place of one in a window, which for `latest` may be a newer one. */
  private async readAfterPlan({ isLatest }: AssetSource, producer: Producer, partition: string): Promise<string> {
    const key = partitionKeyOf(partition);
    const coming = isLatest && producer.maker && this.newest.get(producer.maker.node)?.get(key);
    return coming && coming > ((await this.newestStored(producer, key)) ?? "") ? coming : partition;
  }

  private newestStored({ graph, asset }: Producer, key: string | undefined): Promise<string | undefined> {
    const find = async () => (await newestSuccess(this.app.records, graph, asset, key))?.[0];
    return getOrCreate(this.storedNewest, withKey(asset, key), find);
  }

  private windowOf({ name: { partition }, linked }: LinkedRun, source: AssetSource): Promise<Window> {
    const find = async (): Promise<Window> => {
      const producer = await this.graphs.producerOf({ linked, source });
      if (!producer) {
        const message = `no graph of this store produces ${source.asset}; publish the one that does with "freshet publish FILE"`;
        return { obstacle: this.obstacles.saying(message) };
      }
      const run = { partition, bounds: boundsIn(linked.graph, partition) };
      try {
        const read = source.isLatest ? [] : await linked.reader.partitionsBehind(source, producer.graph, run);
        const key = partitionKeyOf(partition);
        const arrivals = source.isAll ? await this.arrivalsIn(producer.graph) : [];
        const all = [...read, ...arrivals.filter((each) => isCoveredByAll(producer.graph, each, key))];
        // A source with `all` needs one partition at least.
        const needsOne = source.isLatest || (source.isAll && all.length === 0);
        return { producer, partitions: needsOne ? await this.latestOf(producer, key) : all };
      } catch (error) {
        if (!(error instanceof TaskError || error instanceof NoKeysError)) throw error;
        return { obstacle: this.obstacles.saying(error.message) };
      }
    };
    return getOrCreate(
      getOrCreate(this.windows, source, () => new Map()),
      partition,
      find,
    );
  }

  private arrivalsIn(graph: Graph): Promise<string[]> {
    const find = async () => (await arrivalsOf(this.app.records, graph).catch(ignoring(NoKeysError))) ?? [];
    return getOrCreate(this.arrivals, graph.name, find);
  }

  /** Returns the partitions of a `latest` source: the newest successes, or without one the latest that has ended. */
  private async latestOf(producer: Producer, ownKey: string | undefined): Promise<string[]> {
    const { graph } = producer;
    const keys = !graph.keying
      ? [undefined]
      : ownKey === undefined
        ? await currentKeys(this.app.records, graph)
        : [ownKey];
    const ended = (): string =>
      graph.partitioning.kind === "none" ? "none" : latestIn(graph, this.app.platform.clock.now());
    const partitions: string[] = [];
    for (const key of keys) partitions.push((await this.newestStored(producer, key)) ?? withKey(ended(), key));
    return partitions;
  }
}
