// The invariants that are checked for each attempt that starts.
import { isDeepStrictEqual } from "node:util";
import { idempotencyKey } from "../../src/core/runs/ids.js";
import { firstName, inputsById } from "./renames.js";
import { runKey } from "./write-history.js";

export class Attempts {
  running = new Set();
  /** The inputs and outputs of each task's attempts, by the task state's store key and the rerun count. */
  #work = new Map();
  #taskOfKey = new Map();

  constructor(checker) {
    this.checker = checker;
    this.check = checker.check.bind(checker);
  }

  hasStarted = (name) => this.#work.has(name);
  outputsOf = (name) => this.#work.get(name)?.outputs ?? [];

  /** A task whose submission was lost is submitted anew. */
  powerCut() {
    this.server?.powerCut();
    for (const [name, work] of this.#work) {
      work.inputs.clear();
      if (!this.checker.history.tasks.has(name)) work.outputs = [];
    }
  }

  /** `whole` is the attempt of the batch, if the task is in one. */
  started(attempt, process, whole = attempt) {
    const { checker } = this;
    const { history } = checker;
    const member = attempt.params.argv[1] === "" ? undefined : Number(attempt.params.argv[1]);
    const count = Number(attempt.taskId.split("-r").at(-1));
    const runs = [...history.runs].filter(([, { key }]) => key === runKey(attempt));
    const nodeId = checker.renames.idOf(attempt.graph, attempt.node);
    const isOwn = ([id]) => idempotencyKey(id, nodeId, member, count) === attempt.idempotencyKey;
    const [runId, { hasExpired }] = runs.find(isOwn) ?? runs.at(-1);
    const key = `freshet.claims.${runId}.${nodeId}${member === undefined ? "" : `.${member}`}`;
    const name = `${key} r${count}`;
    const task = history.tasks.get(name);
    const work = this.#work.get(name) ?? { outputs: [], inputs: new Map(), key: attempt.idempotencyKey };
    this.#work.set(name, work);
    checker.note(`${process.role} ${process.pid} starts attempt ${attempt.number} of ${name}`);
    checker.count("attempt");
    this.check(task !== undefined, 3, `${name} started without a claim`);
    this.check(!(task?.outcome || hasExpired) || process.hasLapsed, 3, `${name} started after its outcome`);
    const keyOwner = this.#taskOfKey.get(attempt.idempotencyKey) ?? name;
    this.check(keyOwner === name && work.key === attempt.idempotencyKey, 4, `${name} has a wrong idempotency key`);
    this.#taskOfKey.set(attempt.idempotencyKey, name);

    const definition = history.values.get(key)?.definition;
    const node = checker.graphs.get(definition)?.byId.get(nodeId);
    const running = { key, process, pools: node?.pools ?? [], graph: attempt.graph, runId, nodeId, attempt, whole };
    this.#checkNeighbours(name, running);
    this.#checkActiveRuns(name, running, checker.graphs.get(definition)?.maxActiveRuns);
    // Otherwise its task state may have changed since.
    if (task && node && !process.hasLapsed) {
      const inputs = inputsById(node, JSON.parse(attempt.inputs.json));
      this.#checkRecorded(name, node, inputs, runId);
      checker.wholeSources.started(name, node, inputs);
      if (member === undefined) this.#checkInputs(name, node, inputs, task, work);
    }
    this.running.add(running);
    return (output) => {
      this.running.delete(running);
      if (output) work.outputs.push(checker.renames.outputById(attempt.graph, output));
    };
  }

  #checkNeighbours(name, { key, process, pools, whole }) {
    const { checker } = this;
    for (const other of this.running) {
      if (other.key !== key) continue;
      checker.count("overlap");
      this.check(other.process.hasLapsed || process.hasLapsed, 5, `${name} overlaps another attempt`);
    }
    if (pools.length > 1) checker.count("several pools");
    for (const pool of pools) {
      const others = [...this.running].filter((other) => other.whole !== whole && other.pools.includes(pool));
      const beside = new Set(others.map((other) => other.whole)).size;
      if (beside + 1 === checker.limits.get(pool)) checker.count("pool full");
      this.check(beside < (checker.limits.get(pool) ?? Infinity), 8, `${name} is past the limit of the pool ${pool}`);
    }
  }

  #checkActiveRuns(name, { graph, runId, process }, limit) {
    const { processes } = process.sim;
    // Bare schedulers take no permits, and a process whose heartbeat has lapsed may still act on those that it had.
    if (limit === undefined || processes.some(({ role, hasLapsed }) => role === "scheduler" || hasLapsed)) return;
    const { graphs, history } = this.checker;
    // A node that has left its run's definition is no longer a task of that run, though its attempt goes on.
    const isOfRun = ({ attempt, nodeId }) => graphs.get(history.run(attempt)?.definition)?.byId.has(nodeId);
    const others = [...this.running].filter((each) => each.graph === graph && each.runId !== runId && isOfRun(each));
    this.checker.count("limited run");
    this.check(new Set(others.map((other) => other.runId)).size < limit, 8, `${name} is past max_active_runs`);
  }

  #checkRecorded(name, node, inputs, runId) {
    const records = [...this.checker.history.records.values()];
    for (const [upstream, output] of Object.entries(inputs)) {
      const source = node.sources.find((each) => each.id === upstream);
      if (source) this.checker.count("source read");
      if (source?.isAll || (source?.isOptional && output === null)) continue;
      const isOf = (record) =>
        source
          ? record.key.startsWith(`swale.assets.${firstName(source.asset)}.`) && record.status === "succeeded"
          : record.run === runId && record.node === upstream;
      const isRecorded = records.some((record) => isOf(record) && isDeepStrictEqual(record.output, output));
      const isBeforeStart = source?.offset < 0 && output === null;
      this.check(isRecorded || isBeforeStart, 2, `${name} got an output of ${upstream} that is in no record`);
    }
  }

  #checkInputs(name, node, inputs, task, work) {
    const earlier = work.inputs.get(task.definition) ?? inputs;
    work.inputs.set(task.definition, inputs);
    this.check(isDeepStrictEqual(earlier, inputs), 2, `${name} got other inputs than its earlier attempt`);
    for (const upstream of node.rule === "all_succeeded" ? node.inputs : []) {
      const record = this.checker.history.currentRecord(task.submittedIn, upstream);
      const expected = record?.skipped ? undefined : record?.output;
      this.check(
        isDeepStrictEqual(inputs[upstream.id], expected),
        2,
        `${name} did not get the output of ${upstream.name}`,
      );
    }
  }
}
