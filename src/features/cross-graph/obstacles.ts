// What keeps a plan across graphs from checking or running some partitions, with the way out.

import { shownPartition } from "../../core/partitions/partition-keys.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { printedWord, someOf } from "../../util/text.js";

/** Each message gets the graph, some of its partitions, and the first of them as a word of a command. */
const messages = {
  unpublished: (graph: string) =>
    `${graph} is not published, so its results can be neither checked nor remade; publish it with "freshet publish FILE"`,
  expired: (graph: string, partitions: string, first: string) =>
    `retention has removed ${partitions} of ${graph}; to make a partition again, use "freshet run" or "freshet start ${graph} ${first}"`,
  paused: (graph: string) => `${graph} is paused; resume it with "freshet resume ${graph}"`,
  cancelled: (graph: string, partitions: string, first: string) =>
    `the plan leaves out ${partitions} of ${graph}, which someone cancelled; to bring a partition up to date, use "freshet start ${graph} ${first} --stale"`,
  future: (graph: string, partitions: string) => `${partitions} of ${graph} cannot run before its time has come`,
  keyless: (graph: string, partitions: string) =>
    `${graph} lacks the partition key for ${partitions}; add it to its keys`,
  outside: (graph: string, partitions: string) =>
    `a source needs ${partitions} of ${graph}, which the plan does not cover; run that first, or plan it with --upstream`,
};

export type ObstacleKind = keyof typeof messages;

/** One obstacle stands for all the partitions that it holds for, so that a long range gives one message. */
export interface Obstacle {
  describe(): string;
}

export class Obstacles {
  /** The obstacles that the user hears of even if they block no run, since something went unchecked. */
  readonly noted = new Set<Obstacle>();
  private readonly known = new Map<string, Obstacle & { readonly partitions: Set<string> }>();

  at(kind: ObstacleKind, graph: string, partition: string): Obstacle {
    const obstacle = this.named(`${kind} ${graph}`, ([first = "", ...rest]) =>
      messages[kind](graph, someOf([first, ...rest].map(shownPartition)), printedWord(first)),
    );
    obstacle.partitions.add(partition);
    return obstacle;
  }

  saying(message: string): Obstacle {
    return this.named(message, () => message);
  }

  private named(id: string, describe: (partitions: string[]) => string) {
    return getOrCreate(this.known, id, () => {
      const partitions = new Set<string>();
      return { partitions, describe: () => describe([...partitions].sort()) };
    });
  }
}
