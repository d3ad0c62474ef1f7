// Checks what the tasks really did, and what a watcher saw of the records, against the invariants of
// docs/reference/reliability.md.
import { defaultTimings } from "../../src/core/timings.js";
import { jsonLines } from "../support/project.js";
import { limit } from "./graphs.js";

function groups(list, keyOf) {
  const found = new Map();
  for (const each of list) found.set(keyOf(each), [...(found.get(keyOf(each)) ?? []), each]);
  return found;
}

/**
 * Returns the attempts in the tasks' shared log, in the order of their starts. A killed attempt lasts until its last
 * line.
 */
export function attemptsIn(ledger) {
  const attempts = new Map();
  for (const { token, at, ...rest } of jsonLines(ledger.slice(0, ledger.lastIndexOf("\n") + 1))) {
    attempts.set(token, { token, from: at, ...attempts.get(token), ...rest, to: at });
  }
  return [...attempts.values()];
}

const labelOf = ({ taskId, item }) => (item === undefined ? taskId : `${taskId}[${item}]`);
const meets = (a, b) => a.from <= b.to && b.from <= a.to;

class Checker {
  violations = [];

  constructor(evidence) {
    Object.assign(this, evidence);
    this.tasks = groups(this.attempts, labelOf);
  }

  holds(invariant, condition, message) {
    if (!condition) this.violations.push(`${invariant}: ${message}`);
  }

  recordOf(graph, partition, node) {
    return this.records.get(`swale.tasks.${graph}.${partition}.${node}`);
  }

  /**
   * Returns the injected faults that may have affected an attempt. A worker claims a task just before its first line.
   */
  faultsOf({ worker, from, to }) {
    return this.faults.filter(
      (fault) => fault.who === worker && meets(fault, { from: from - 1000, to: to + defaultTimings.heartbeatTtlMs }),
    );
  }

  /**
   * Tells whether the worker's heartbeat may have lapsed: it was silent for that long, or for less while a server was
   * down too.
   */
  wasSilent(attempt, forMs = defaultTimings.heartbeatTtlMs - defaultTimings.heartbeatPeriodMs) {
    const outages = this.faults.filter(({ who }) => who === "server");
    return this.faultsOf(attempt).some(
      (fault) =>
        fault.kind !== "kill" && (fault.to - fault.from >= forMs || outages.some((outage) => meets(outage, fault))),
    );
  }

  nothingIsLost() {
    for (const key of this.acknowledged) this.holds(1, this.stateKeys.has(key), `the acknowledged key ${key} is gone`);
    for (const run of this.started) this.holds(1, this.records.has(`swale.runs.${run}`), `the run ${run} is gone`);
    for (const { key } of this.changes) {
      if (key.startsWith("swale.tasks.")) this.holds(1, this.records.has(key), `the record ${key} is gone`);
    }
  }

  inputsAreTheRecordedOutputs() {
    for (const attempt of this.attempts) {
      for (const [node, input] of Object.entries(attempt.inputs)) {
        const { output } = this.recordOf(attempt.name.split(".")[0], attempt.partition, node) ?? {};
        this.holds(
          2,
          JSON.stringify(input) === JSON.stringify(output),
          `${labelOf(attempt)} saw another ${node} than is recorded`,
        );
      }
    }
  }

  oneOutcome() {
    const outcomes = new Map();
    for (const { key, value } of this.changes) {
      if (!/^(swale\.tasks|freshet\.claims)\./.test(key)) continue;
      const [task, text] = [`${key} at rerun ${value.rerun}`, JSON.stringify(value)];
      this.holds(3, (outcomes.get(task) ?? text) === text, `${task} had an outcome, and was written again`);
      if (value.status) outcomes.set(task, text);
    }
    for (const [task, attempts] of this.tasks) {
      const numbers = attempts.map(({ attempt }) => attempt);
      this.holds(3, new Set(numbers).size === numbers.length, `${task} had the attempts ${numbers}`);
      const winner = this.winnerOf(attempts);
      this.holds(3, !winner || winner.attempt === Math.max(...numbers), `${task} was started again after its outcome`);
    }
  }

  winnerOf(attempts) {
    const [{ name, partition, item, taskId }] = attempts;
    const [graph, node] = name.split(".");
    const { id } = this.records.get(`swale.runs.${graph}.${partition}`) ?? {};
    const records = [this.recordOf(graph, partition, node), this.records.get(`freshet.history.${id}.${node}.0`)];
    const { output } = records.find((record) => record?.run_id === taskId) ?? {};
    return attempts.find(({ token }) => token === (item === undefined ? output : output?.[item]));
  }

  atLeastOnce() {
    for (const [task, attempts] of this.tasks) {
      this.holds(
        4,
        this.winnerOf(attempts)?.result === "returned",
        `${task} has an output that none of its attempts gave`,
      );
      this.holds(4, groups(attempts, (each) => each.idempotencyKey).size === 1, `${task} had several idempotency keys`);
    }
    this.holds(
      4,
      groups(this.attempts, (each) => each.idempotencyKey).size === this.tasks.size,
      "tasks share an idempotency key",
    );
    const ran = groups(this.attempts, ({ name, partition }) => `${name}.${partition}`);
    for (const key of this.records.keys()) {
      const [, graph, partition, node] = /^swale\.tasks\.(.*)\.(.*)\.(.*)/.exec(key) ?? [];
      if (graph && node !== "items")
        this.holds(
          4,
          ran.has(`${graph}.${node}.${partition}`),
          `${key} never ran, and has the record ${JSON.stringify(this.records.get(key))}`,
        );
    }
  }

  /**
   * Checks more than the invariant: only a fault of its own worker repeats a task, and the loss of a server does not.
   */
  repeatsHaveACause() {
    for (const [task, attempts] of this.tasks) {
      const inOrder = attempts.toSorted((a, b) => a.attempt - b.attempt);
      for (const [at, later] of inOrder.slice(1).entries()) {
        const earlier = inOrder[at];
        this.holds(
          5,
          earlier.to <= later.from || this.wasSilent(earlier),
          `attempts ${earlier.attempt} and ${later.attempt} of ${task} overlap`,
        );
        const wasKilled = this.faultsOf(earlier).some(({ kind }) => kind === "kill");
        // A task with a slot in a limited pool is stopped a little sooner, and a killed runner takes other tasks along.
        this.holds(
          5,
          earlier.result === "threw" || wasKilled || this.wasSilent(earlier, 12_000),
          `${task} ran again, though ${earlier.worker} was well from ${earlier.from} to ${earlier.to}`,
        );
      }
    }
  }

  runsSettle() {
    for (const [key, { state }] of this.records) {
      if (key.startsWith("swale.runs.")) this.holds(6, state === "complete", `${key} is ${state}`);
    }
  }

  eachTickOnce() {
    const ids = groups(
      this.changes.filter(({ key }) => key.startsWith("swale.runs.clock.")),
      ({ key }) => key,
    );
    for (const [key, changes] of ids) {
      this.holds(
        7,
        groups(changes, ({ value }) => `${value.id} ${value.epoch}`).size === 1,
        `${key} was started twice`,
      );
    }
    for (let tick = Math.ceil(this.schedule.from / 60_000) * 60_000; tick <= this.schedule.to; tick += 60_000) {
      const partition = new Date(tick - 60_000).toISOString().slice(0, 16).replace(/[-:]/g, "");
      this.holds(7, ids.has(`swale.runs.clock.${partition}`), `${partition} was never fired`);
    }
  }

  limitHolds() {
    const limited = this.attempts.filter(({ name }) => name.startsWith("limited."));
    for (const attempt of limited) {
      const beside = limited.filter(({ from, to }) => from <= attempt.from && attempt.from < to).length;
      this.holds(8, beside <= limit, `${beside} tasks of the limited pool ran as ${labelOf(attempt)} started`);
    }
  }

  costIsFlat() {
    const { before, after } = this.messagesForATask;
    this.holds(
      9,
      after <= 1.25 * before,
      `a task took ${before} messages at first, and ${after} in a wider graph with history`,
    );
  }
}

export function violationsIn(evidence) {
  const checker = new Checker(evidence);
  checker.nothingIsLost();
  checker.inputsAreTheRecordedOutputs();
  checker.oneOutcome();
  checker.atLeastOnce();
  checker.repeatsHaveACause();
  checker.runsSettle();
  checker.eachTickOnce();
  checker.limitHolds();
  checker.costIsFlat();
  return checker.violations;
}
