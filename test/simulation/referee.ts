// Sees every write and every attempt, and holds them to the invariants of docs/reliability.md, by their numbers.
// It shares no logic with the engine.
import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { ruleByTheBook, stateByTheBook } from "./oracle.js";

const countIn = (run, node) => run.expected_reruns?.[node.name] ?? 0;

export class Referee {
  violations = [];
  /** How often each kind of thing happened, to show that the simulation reaches it. */
  seen = {};
  trace = [];
  /** By key: the present value. */
  values = new Map();
  #graphs = new Map();
  /** By run id: the run's record at each epoch. */
  #epochs = new Map();
  /** By run id, node and count. */
  #records = new Map();
  /** By claim key and count. */
  #tasks = new Map();
  #taskOfKey = new Map();
  #attempts = new Set();
  #promises = [];
  #limits = new Map();

  constructor(clock) {
    this.clock = clock;
  }

  get digest() {
    return createHash("sha256").update(this.trace.join("\n")).digest("hex");
  }

  get isQuiet() {
    return this.#attempts.size === 0;
  }

  know({ hash, graph }) {
    this.#graphs.set(hash, graph);
  }

  limit(pool, most) {
    this.#limits.set(pool, most);
    return most;
  }

  note(line) {
    this.trace.push(`${this.clock.now() % 1e7} ${line}`);
  }

  count(what) {
    this.seen[what] = (this.seen[what] ?? 0) + 1;
  }

  violated(message) {
    this.note(`VIOLATION ${message}`);
    this.violations.push(message);
  }

  #check(holds, invariant, message) {
    if (!holds) this.violated(`invariant ${invariant}: ${message}`);
  }

  /** A verb has answered. `holds` must be true of the run's record from now on. */
  acknowledged({ graph, partition }, what, holds) {
    this.count(what);
    this.#promises.push({ key: `swale.runs.${graph}.${partition}`, what, holds });
  }

  wrote(key, value, isDurable) {
    if (key.startsWith("pulses.")) return;
    this.note(`${key} = ${JSON.stringify(value)}`);
    const [, family, id, node, member] = key.split(".");
    if (["runs", "assets", "tasks"].includes(family))
      this.#check(isDurable || !key.startsWith("swale."), 1, `${key} was not synced`);
    if (family === "runs") this.#wroteRun(key, value);
    else if (family === "epochs" && value.kind === "rearm") this.count("handler rearmed");
    else if (family === "claims") this.#wroteClaim(key, id, node, member, value, isDurable);
    else if (family === "assets" || family === "tasks") this.#wroteRecord(key, value);
    this.values.set(key, value);
  }

  #wroteRun(key, run) {
    const epochs = this.#epochs.get(run.id) ?? [];
    this.#epochs.set(run.id, epochs);
    const before = this.values.get(key);
    const settles = run.state === "complete" || run.state === "failed";
    const isNext = before ? before.id === run.id && run.epoch === before.epoch + (settles ? 0 : 1) : run.epoch === 0;
    this.#check(isNext, 1, `${key} lost a verb`);
    epochs[run.epoch] ??= run;
    this.count(`run ${run.state}`);
  }

  #currentRecord(run, node) {
    return this.#records.get(`${run.id} ${node.name} ${countIn(run, node)}`);
  }

  #wroteClaim(key, runId, nodeName, member, claim, isDurable) {
    const name = `${key} r${claim.rerun}`;
    const task = this.#tasks.get(name) ?? { outputs: [] };
    this.#tasks.set(name, task);
    const before = this.values.get(key);
    const run = this.#epochs.get(runId)[claim.epoch];
    const node = this.#graphs.get(claim.definition).byName.get(nodeName);
    this.count(`claim ${claim.state}`);
    if (before?.state === "running" && claim.state === "running") this.count("attempt taken over");
    this.#check(claim.rerun >= (before?.rerun ?? 0), 3, `${name} follows a higher count`);
    this.#check(!task.outcome || claim.state === "idle", 3, `${name} is ${claim.state} after its outcome`);
    this.#check(claim.failures <= node.retry.retries + 1, 4, `${name} had too many retries`);
    if (claim.state === "ended") {
      task.outcome = claim;
      this.#check(member === undefined || isDurable, 1, `${name} ended without a sync`);
      this.#checkOutcome(name, key, node, member, task);
    } else if (claim.state !== "idle" && member === undefined && task.definition !== claim.definition) {
      Object.assign(task, { definition: claim.definition, submittedIn: run });
      const rule = ruleByTheBook(node, (upstream) => this.#currentRecord(run, upstream)?.status);
      this.#check(
        rule === "ready" && run.state === "active",
        2,
        `${name} was submitted while ${rule}, in a run that is ${run.state}`,
      );
      this.#check(claim.rerun === countIn(run, node), 2, `${name} is not the count that its run asks for`);
    }
  }

  #checkOutcome(name, key, node, member, { outcome, outputs }) {
    if (outcome.error?.startsWith("transient")) {
      this.#check(outcome.failures === node.retry.retries + 1, 4, `${name} gave up with retries left`);
    }
    if (outcome.marked) {
      this.count("node marked");
      this.#check(outputs.length === 0 && outcome.attempt === 0, 3, `${name} was marked, and ran`);
    }
    if (outcome.status !== "succeeded" || outcome.marked) return;
    if (!node.each || member !== undefined) {
      this.#check(
        outputs.some((output) => isDeepStrictEqual(output, outcome.output)),
        4,
        `${name} has an output that no attempt gave`,
      );
      return;
    }
    const members = Array.from({ length: outcome.mapping.members }, (_, i) => this.values.get(`${key}.${i}`));
    const isSuperseded = members.some((each) => each.rerun > outcome.rerun);
    const gathered = members.map((each) => each.output);
    this.#check(
      isSuperseded || isDeepStrictEqual(outcome.output, gathered),
      2,
      `${name} is not its members' outputs in order`,
    );
    if (members.some((each) => each.rerun < outcome.rerun)) this.count("member kept");
  }

  #wroteRecord(key, record) {
    const name = `${record.run} ${record.node} ${record.rerun}`;
    const outcome = this.#tasks.get(`freshet.claims.${record.run}.${record.node} r${record.rerun}`)?.outcome;
    const output = record.part && outcome?.output ? (outcome.output[key.split(".")[2]] ?? null) : outcome?.output;
    const isCopy = outcome?.status === record.status && isDeepStrictEqual(output, record.output);
    this.#check(isCopy, 3, `${key} is not the outcome of its task`);
    this.#check((this.values.get(key)?.rerun ?? -1) < record.rerun, 3, `${key} replaced a count that is no lower`);
    if (!record.part) this.#records.set(name, { ...record, key });
  }

  /** Gives what the attempt's process calls when it ends, with its output if it has one. */
  started(attempt, process) {
    const run = this.values.get(`swale.runs.${attempt.graph}.${attempt.partition}`);
    const [, item] = attempt.params.argv;
    const key = `freshet.claims.${run.id}.${attempt.node}${item === "" ? "" : `.${item}`}`;
    const name = `${key} r${attempt.taskId.split("-r").at(-1)}`;
    const task = this.#tasks.get(name);
    this.note(`${process.role} ${process.pid} starts attempt ${attempt.number} of ${name}`);
    this.count("attempt");
    this.#check(task !== undefined, 3, `${name} started without a claim`);
    this.#check(!task?.outcome || process.wasFrozen, 3, `${name} started after its outcome`);
    const keyOwner = this.#taskOfKey.get(attempt.idempotencyKey) ?? name;
    this.#check(
      keyOwner === name && (task?.key ?? attempt.idempotencyKey) === attempt.idempotencyKey,
      4,
      `${name} has a wrong idempotency key`,
    );
    this.#taskOfKey.set(attempt.idempotencyKey, name);
    for (const other of this.#attempts) {
      if (other.key !== key) continue;
      this.count("overlap");
      this.#check(other.process.wasFrozen || process.wasFrozen, 5, `${name} overlaps another attempt`);
    }
    if (task)
      this.#checkInputs(name, attempt, Object.assign(task, { key: attempt.idempotencyKey }), run.id, item !== "");

    const { pool } = this.#graphs.get(this.values.get(key).definition).byName.get(attempt.node);
    const beside = [...this.#attempts].filter((other) => other.pool === pool && !other.process.wasFrozen).length;
    if (beside + 1 === this.#limits.get(pool)) this.count("pool full");
    this.#check(
      beside < (this.#limits.get(pool) ?? Infinity) || process.wasFrozen,
      8,
      `${name} is past its pool's limit`,
    );

    const running = { key, process, pool };
    this.#attempts.add(running);
    return (output) => {
      this.#attempts.delete(running);
      if (output) task?.outputs.push(output);
    };
  }

  #checkInputs(name, attempt, task, runId, isMember) {
    const inputs = JSON.parse(attempt.inputs.json);
    const recorded = [...this.#records.values()].filter((record) => record.run === runId);
    for (const [upstream, output] of Object.entries(inputs)) {
      const isRecorded = recorded.some(
        (record) => record.node === upstream && isDeepStrictEqual(record.output, output),
      );
      this.#check(isRecorded, 2, `${name} got an output of ${upstream} that is in no record`);
    }
    if (isMember) return;
    task.inputs ??= new Map();
    const earlier = task.inputs.get(task.definition) ?? inputs;
    task.inputs.set(task.definition, inputs);
    const node = this.#graphs.get(task.definition).byName.get(attempt.node);
    this.#check(isDeepStrictEqual(earlier, inputs), 2, `${name} got other inputs than its earlier attempt`);
    for (const upstream of node.rule === "all_succeeded" ? node.upstreams : []) {
      const expected = this.#currentRecord(task.submittedIn, upstream)?.output;
      this.#check(
        isDeepStrictEqual(inputs[upstream.name], expected),
        2,
        `${name} did not get the output of ${upstream.name}`,
      );
    }
  }

  /** Once faults have stopped and there has been time enough. */
  finish() {
    for (const { key, what, holds } of this.#promises)
      this.#check(holds(this.values.get(key)), 1, `${key} lost its ${what}`);
    for (const { key, ...record } of this.#records.values()) {
      const places = [key, `freshet.history.${record.run}.${record.node}.${record.rerun}`];
      this.#check(
        places.some((place) => isDeepStrictEqual(this.values.get(place), record)),
        1,
        `${record.run_id} is lost`,
      );
    }
    this.#check(this.isQuiet, 6, "an attempt is still running");
    for (const [key, run] of this.values) if (key.startsWith("swale.runs.")) this.#checkSettled(key, run);
  }

  #checkAssetsAgree(key, run, node) {
    const [, , graph, partition] = key.split(".");
    const own = this.values.get(`swale.tasks.${graph}.${partition}.${node.name}`);
    if (own) this.count("several assets");
    for (const asset of node.assets) {
      const copy = this.values.get(`swale.assets.${asset}.${partition}`);
      this.#check(copy?.rerun === own?.rerun, 6, `${asset} disagrees with ${node.name} in ${run.id}`);
    }
  }

  /** A handler whose rule holds was last submitted with the outcomes that it is about. */
  #checkRearmed(key, run, node) {
    const recordOf = (each) => this.#currentRecord(run, each);
    const { submittedIn, outcome } =
      this.#tasks.get(`freshet.claims.${run.id}.${node.name} r${countIn(run, node)}`) ?? {};
    if (!submittedIn || outcome?.status !== "succeeded" || outcome.marked) return;
    if (ruleByTheBook(node, (each) => recordOf(each)?.status) !== "ready") return;
    for (const upstream of node.upstreams) {
      const record = recordOf(upstream);
      if (!record || (node.rule === "one_failed" && record.status !== "failed")) continue;
      const isSeen = countIn(submittedIn, upstream) === record.rerun;
      this.#check(isSeen, 6, `${node.name} of ${key} has not run for ${record.run_id}`);
    }
  }

  #checkSettled(key, run) {
    const { nodes } = this.#graphs.get(run.definition);
    for (const node of nodes) if (node.assets.length > 1) this.#checkAssetsAgree(key, run, node);
    if (run.state === "cancelled") return;
    for (const node of nodes) if (node.rearms) this.#checkRearmed(key, run, node);
    const states = nodes.map((node) => stateByTheBook(node, (each) => this.#currentRecord(run, each)?.status));
    if (states.includes("skipped")) this.count("node skipped");
    const expected = states.includes("failed") || states.includes("cancelled") ? "failed" : "complete";
    this.#check(!states.includes("ready") && !states.includes("waiting"), 6, `${key} has work left: ${states}`);
    this.#check(run.state === expected, 6, `${key} is ${run.state}, with nodes that are ${states}`);
  }
}
