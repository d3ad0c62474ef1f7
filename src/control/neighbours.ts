// Reads a node's traced files in nearby partitions, which show whether a path is shared between partitions.
import type { Graph, Node } from "../model/graph.js";
import { afterTimes, keyOf, timeOf, withKey } from "../model/keyed.js";
import { keys, lastName, patterns } from "../model/keys.js";
import { boundsOf } from "../model/partition.js";
import type { Found, NodeRecord } from "../model/records.js";
import type { Control } from "./control.js";

/** How many times are read on each side. This is enough to see a file that a daily graph reads once a month. */
const reach = 32;

export class Neighbours {
  private newest: Promise<string> | undefined;
  private keyedTimes: Promise<string[]> | undefined;
  private readonly found = new Map<string, Promise<Found | undefined>>();

  constructor(
    private readonly control: Control,
    private readonly graph: Graph,
    private readonly foundOf: (record: NodeRecord | undefined) => Promise<Found | undefined>,
  ) {}

  /** Returns the latest time that has a run, or "". */
  newestTime(): Promise<string> {
    this.newest ??= this.timesFrom(afterTimes, true).then(([time = ""]) => time);
    return this.newest;
  }

  /** Yields a node's traced files in other partitions. The newest comes first, since it usually decides. */
  async *of(node: Node, partition: string): AsyncGenerator<Found> {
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
        const found = await this.foundAt(node, withKey(time, keyOf(partition)));
        if (found) yield found;
      }
    }
  }

  private foundAt(node: Node, partition: string): Promise<Found | undefined> {
    const key = keys.record({ graph: this.graph.name, partition }, node);
    const found =
      this.found.get(key) ?? this.control.records.outcomes.get(key).then((entry) => this.foundOf(entry?.value));
    this.found.set(key, found);
    return found;
  }

  /** Returns the times that have a run, from `time` on, nearest first. */
  private async timesFrom(time: string, reverse: boolean): Promise<string[]> {
    const { runs, keySets } = this.control.records;
    const { name: graph, keying, partitioning } = this.graph;
    const isTime = (each: string): boolean => boundsOf(each, partitioning) !== undefined;
    if (!keying) {
      const from = keys.run({ graph, partition: time });
      const listed = await runs.list({ pattern: patterns.runs(graph), from, reverse, limit: reach + 1 });
      return listed.map(({ key }) => lastName(key)).filter(isTime);
    }
    this.keyedTimes ??= keySets.keys(patterns.keysOf(graph)).then((all) => all.map(lastName).filter(isTime).sort());
    const times = (await this.keyedTimes).filter((each) => (reverse ? each <= time : each >= time));
    return (reverse ? times.reverse() : times).slice(0, reach + 1);
  }
}
