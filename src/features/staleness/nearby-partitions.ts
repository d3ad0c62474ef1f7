// Reads a node's traced files in nearby partitions, which show whether a path is shared between partitions.

import type { Graph, Node } from "../../core/graph/graph.js";
import { boundsOf } from "../../core/partitions/partition.js";
import { afterAllTimes, partitionKeyOf, timeOf, withKey } from "../../core/partitions/partition-keys.js";
import type { NodeRecord, TracedFiles } from "../../core/records/records.js";
import { keyPatterns, lastKeyPart, storeKeys } from "../../core/records/store-keys.js";
import { keyedTimes } from "../../engine/sources/newest-success.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { AppContext } from "../context.js";

/** How many periods are read on each side. This is enough to see a file that a daily graph reads once a month. */
const timesEachSide = 32;

export class NearbyPartitions {
  private newest: Promise<string> | undefined;
  private times: Promise<string[]> | undefined;
  private readonly found = new Map<string, Promise<TracedFiles | undefined>>();

  constructor(
    private readonly app: AppContext,
    private readonly graph: Graph,
    private readonly tracedFilesOf: (record: NodeRecord | undefined) => Promise<TracedFiles | undefined>,
  ) {}

  /** Returns the latest period that has a run, or "". */
  newestTime(): Promise<string> {
    this.newest ??= this.timesFrom(afterAllTimes, true).then(([time = ""]) => time);
    return this.newest;
  }

  /** Yields a node's traced files in other partitions. The newest comes first, since it usually decides. */
  async *of(node: Node, partition: string): AsyncGenerator<TracedFiles> {
    const own = timeOf(partition);
    const seen = new Set([own, ""]);
    const sides = [
      async () => [await this.newestTime()],
      () => this.timesFrom(own, false),
      () => this.timesFrom(own, true),
    ];
    for (const side of sides) {
      for (const time of await side()) {
        if (seen.has(time)) continue;
        seen.add(time);
        const found = await this.foundAt(node, withKey(time, partitionKeyOf(partition)));
        if (found) yield found;
      }
    }
  }

  private foundAt(node: Node, partition: string): Promise<TracedFiles | undefined> {
    const read = async () =>
      this.tracedFilesOf(await this.app.records.getResult({ graph: this.graph.name, partition }, node));
    return getOrCreate(this.found, `${node.name} ${partition}`, read);
  }

  /** Returns the periods that have a run, from `time` on, nearest first. */
  private async timesFrom(time: string, reverse: boolean): Promise<string[]> {
    const { records } = this.app;
    const { name: graph, keying, partitioning } = this.graph;
    const isTime = (each: string): boolean => boundsOf(each, partitioning) !== undefined;
    if (!keying) {
      const from = storeKeys.run({ graph, partition: time });
      const listed = await records.runs.list({
        pattern: keyPatterns.runs(graph),
        from,
        reverse,
        limit: timesEachSide + 1,
      });
      return listed.map(({ key }) => lastKeyPart(key)).filter(isTime);
    }
    this.times ??= keyedTimes(records, graph).then((all) => all.filter(isTime).sort());
    const times = (await this.times).filter((each) => (reverse ? each <= time : each >= time));
    return (reverse ? times.reverse() : times).slice(0, timesEachSide + 1);
  }
}
