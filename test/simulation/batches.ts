// The invariants of batches. An attempt for several partitions is taken apart, so that all others apply to each task.
import { idempotencyKey, sha256 } from "../../src/core/runs/ids.js";
import { runKey } from "./write-history.js";

const objectOf = (keys, make) => Object.fromEntries(keys.map((key) => [key, make(key)]));

/** Gives some nodes a batch. A root that reads its own past cannot have one. */
export function addBatches(rng, nodes) {
  for (const node of nodes) {
    const isPlain = !node.each && (node.trigger_rule ?? "all_succeeded") === "all_succeeded";
    if (isPlain && !(node.name === "root" && node.consumes.includes("before")) && rng.chance(0.6))
      node.batch = rng.pick([2, 3, 4, 4]);
  }
}

/** Returns a batch's output, with what `make` returns for each partition. */
export const outputOfBatch = ({ partitions }, make) =>
  partitions
    ? objectOf(
        partitions.map(({ partition }) => partition),
        make,
      )
    : make();

export class Batches {
  /** The claims that workers have made, by run and node. An attempt may start after its claim was replaced. */
  #claims = new Map();

  constructor(checker) {
    this.checker = checker;
  }

  wrote(key, value) {
    const [, family, runId, nodeId] = key.split(".");
    if (family !== "claims" || value.state !== "running") return;
    const task = `${this.checker.history.runs.get(runId).key} ${nodeId}`;
    this.#claims.set(task, [...(this.#claims.get(task) ?? []), { ...value, runId }]);
  }

  /** Records the start of each task of an attempt. Returns a function to call with the attempt's output. */
  started(attempt, process) {
    const { checker } = this;
    const { graph, partitions, bounds } = attempt;
    const name = `${attempt.node} in ${graph}/${attempt.partition}`;
    const nodeId = checker.renames.idOf(graph, attempt.node);
    const claims = this.#claimsOf(attempt, nodeId);
    checker.check(claims !== undefined, 13, `${name} started without a claim of each partition by its worker`);
    if (!claims) return () => {};

    const node = checker.graphs.get(claims[0].definition).byId.get(nodeId);
    const isAdjacent = partitions.every(
      (each, at) => each.bounds.start_ms === (partitions[at - 1]?.bounds.end_ms ?? bounds.start_ms),
    );
    checker.check(
      isAdjacent && bounds.end_ms === partitions.at(-1).bounds.end_ms,
      13,
      `${name} spans a partition that it does not hold`,
    );
    checker.check(partitions.length <= node.batch, 13, `${name} has more partitions than its batch`);
    checker.check(
      claims.every(({ definition }) => definition === claims[0].definition),
      13,
      `${name} mixes definitions`,
    );
    if (partitions.length > 1) checker.count("batch of several");
    if (partitions.length < claims[0].batch.size) checker.count("batch partly claimed");

    const ends = partitions.map(({ partition }, at) => {
      const { runId, rerun } = claims[at];
      const inputs = { json: JSON.stringify(this.#inputsOf(node, JSON.parse(attempt.inputs.json), partition, runId)) };
      const own = {
        partition,
        inputs,
        taskId: `-r${rerun}`,
        idempotencyKey: idempotencyKey(runId, nodeId, undefined, rerun),
      };
      const ended = checker.attempts.started({ ...attempt, ...own }, process, attempt);
      return (output) =>
        ended(
          output &&
            (attempt.assets ? objectOf(attempt.assets, (asset) => output[asset]?.[partition]) : output[partition]),
        );
    });
    return (output) => {
      for (const end of ends) end(output);
    };
  }

  /** Returns the claims of one worker from which the attempt's idempotency key follows. */
  #claimsOf({ graph, partitions, idempotencyKey: key }, nodeId) {
    const all = partitions.map(({ partition }) => this.#claims.get(`${runKey({ graph, partition })} ${nodeId}`) ?? []);
    const keyOf = ({ runId, rerun }) => idempotencyKey(runId, nodeId, undefined, rerun);
    return [...new Set(all[0].map(({ worker }) => worker))]
      .map((worker) => all.map((claims) => claims.findLast((claim) => claim.worker === worker)))
      .findLast(
        (claims) =>
          claims.every(Boolean) &&
          idempotencyKey(sha256(claims.map(keyOf).join()), nodeId, undefined, claims[0].rerun) === key,
      );
  }

  #inputsOf(node, inputs, partition, runId) {
    return objectOf(Object.keys(inputs), (name) => {
      const { id, assets = [], isAll } = [...node.inputs, ...node.sources].find((each) => each.name === name);
      if (isAll || assets.length < 2) return isAll ? inputs[name] : inputs[name][partition];
      const parts = objectOf(assets, (asset) => inputs[name][asset][partition]);
      // What `mark` gives has no value for the assets.
      const marked = this.checker.history.recordsOf(runId).findLast((record) => record.node === id && record.marked);
      return Object.values(parts).every((part) => part === null) ? marked?.output : parts;
    });
  }
}
