// The invariants of sources with `all` and of optional ones. The graph `b` reads the asset `a_root`.
import { isDeepStrictEqual } from "node:util";
import { countIn } from "./write-history.js";

const partitionOf = (key) => key.split(".")[3];

export class WholeSources {
  #writes = 0;
  /** By partition: the write with which it had been made. That is never, once a skip has taken its data away. */
  #madeAt = new Map();
  /** By task: the write that asked for it, before which it cannot have read its sources. */
  #askedAt = new Map();
  /** By task: the inputs of its last attempt. */
  #read = new Map();

  constructor(checker) {
    this.checker = checker;
  }

  powerCut() {
    this.#askedAt.clear();
    this.#read.clear();
    for (const [partition, at] of this.#madeAt) if (at < Infinity) this.#madeAt.delete(partition);
  }

  wrote(key, value) {
    const { history, graphs } = this.checker;
    const [at, partition] = [++this.#writes, partitionOf(key)];
    if (key.startsWith("swale.assets.a_root.") && value.skipped) this.#madeAt.set(partition, Infinity);
    const producer = /^swale\.(runs\.a|assets\.a_root)\./.test(key) && history.run({ graph: "a", partition });
    if (producer && this.#outputOf(producer) && !this.#madeAt.has(partition)) this.#madeAt.set(partition, at);
    if (key.startsWith("swale.runs.a.") && value.state === "expired") {
      const reader = graphs.get(history.values.get("swale.graphs.b")?.definition);
      this.checker.check(!reader?.sources.some(({ isAll }) => isAll), 12, `${key} expired though "all" reads it`);
    }
    for (const node of key.startsWith("swale.runs.b.") ? graphs.get(value.definition).nodes : []) {
      const task = `freshet.claims.${value.id}.${node.id} r${countIn(value, node)}`;
      if (!this.#askedAt.has(task)) this.#askedAt.set(task, at);
    }
  }

  /** Notes an attempt's inputs, and checks that `all` gave it each partition that was made before, once and in order. */
  started(task, node, inputs) {
    const { checker } = this;
    this.#read.set(task, inputs);
    for (const { id, isAll, isOptional } of node.sources) {
      if (isOptional && inputs[id] === null) checker.count("source done without");
      if (!isAll || !inputs[id]) continue;
      const records = [...checker.history.records.values()].filter(({ key }) => key.startsWith("swale.assets.a_root."));
      const has = (partition, output) =>
        records.some((record) => partitionOf(record.key) === partition && isDeepStrictEqual(record.output, output));
      const known = [...new Set(records.map(({ key }) => partitionOf(key)))].sort();
      const read = [];
      for (const output of inputs[id].filter((each) => each !== null)) {
        const partition = known.find((each) => each > (read.at(-1) ?? "") && has(each, output));
        checker.check(partition !== undefined, 12, `${task} got an output that is in no later partition`);
        read.push(partition);
      }
      if (read.length > 1) checker.count("several partitions read");
      // All that `mark` gives is null.
      const isMarked = (partition) => records.some(({ key, marked }) => marked && partitionOf(key) === partition);
      for (const [partition, at] of this.#madeAt)
        if (at < this.#askedAt.get(task) && !isMarked(partition))
          checker.check(read.includes(partition), 12, `${task} went without ${partition}, which had been made`);
    }
  }

  /** Reports the runs that `refresh` has yet to bring up to date with a source that is whole or optional. */
  *unrefreshed() {
    const { history, graphs } = this.checker;
    const published = history.values.get("swale.graphs.b");
    const graph = graphs.get(published?.definition);
    const [root, source] = [graph?.byId.get("root"), graph?.sources[0]];
    if (!graph?.refresh || published.paused || !(source.isAll || source.isOptional)) return;
    for (const [key, run] of history.under("swale.runs.b.")) {
      const inputs = this.#read.get(`freshet.claims.${run.id}.root r${countIn(run, root)}`);
      const record = history.currentRecord(run, root);
      if (
        !inputs ||
        !["complete", "failed"].includes(run.state) ||
        record?.status !== "succeeded" ||
        record.marked ||
        record.restored
      )
        continue;
      const producers = [...history.under("swale.runs.a.")].filter(
        ([own]) => source.isAll || partitionOf(own) === partitionOf(key),
      );
      if (producers.some(([, each]) => this.#mayBlock(each))) continue;
      const read = source.isAll ? (inputs[source.id] ?? []) : [inputs[source.id]];
      for (const output of producers.flatMap(([, each]) => this.#outputOf(each) ?? [])) {
        this.checker.count("refresh checked");
        if (!read.some((each) => isDeepStrictEqual(each, output))) yield `${key} was not refreshed`;
      }
    }
  }

  /** Tells whether a run may have made `a_root` without passing its checks, or has expired. */
  #mayBlock(run) {
    if (run.state === "expired") return true;
    const { checks } = this.checker.graphs.get(run.definition).byId.get("root");
    return checks.length > 0 && !this.#outputOf(run);
  }

  /** Returns the output of `a_root` in a run, if that has passed its checks. */
  #outputOf(run) {
    const { history, graphs } = this.checker;
    if (run.state === "expired") return undefined;
    const root = graphs.get(run.definition).byId.get("root");
    const nodes = [root, ...root.checks.filter(({ check }) => check.severity === "error")];
    const records = nodes.map((node) => history.currentRecord(run, node));
    return records.every((record) => record?.status === "succeeded") ? records[0].output : undefined;
  }
}
