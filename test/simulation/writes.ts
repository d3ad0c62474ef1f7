// The invariants that are checked for each write.

import { isDeepStrictEqual } from "node:util";
import { expectedReadiness } from "./oracle.js";
import { checkCancelled, checkLastGood, checkRestored, checkUnreached } from "./results.js";
import { countIn, WriteHistory } from "./write-history.js";

export class Writes {
  history = new WriteHistory();

  constructor(checker) {
    this.checker = checker;
    this.check = checker.check.bind(checker);
    this.count = checker.count.bind(checker);
  }

  wrote(key, value, isDurable) {
    const [space, family, id, node, member] = key.split(".");
    if (space === "swale") this.check(isDurable, 1, `${key} was not synced`);
    if (space !== "swale" && space !== "freshet") return;
    if (family === "runs") this.#wroteRun(key, value);
    else if (family === "epochs") this.#wroteEpoch(id, Number(node), value);
    else if (family === "claims") this.#wroteClaim(key, id, node, member, value, isDurable);
    else if (family === "assets" || family === "tasks") this.#wroteRecord(key, value);
    const runId = ["claims", "history", "epochs"].includes(family) ? id : value.run;
    this.history.late[this.history.runs.get(runId)?.hasExpired ? "add" : "delete"](key);
    this.history.values.set(key, value);
  }

  deleted(key) {
    const { values, runs } = this.history;
    const [, family, id] = key.split(".");
    const runId = ["claims", "history"].includes(family) ? id : values.get(key)?.run;
    const mayBePruned =
      family === "history" && (this.history.isReplaced(values.get(key)) || this.history.isReplacedPart(key));
    if (mayBePruned && !runs.get(runId).hasExpired) checkUnreached(this, key);
    if (values.delete(key) && runId)
      this.check(runs.get(runId).hasExpired || mayBePruned, 1, `${key} went, and its run has not expired`);
  }

  #wroteRun(key, run) {
    const { values, runs, ticks } = this.history;
    const before = values.get(key);
    const known = runs.get(run.id) ?? { key, epochs: [], finishedIn: new Map() };
    runs.set(run.id, known);
    const isOperation = run.state === "active" || run.state === "cancelled";
    const isNext =
      before && before.state !== "expired"
        ? before.id === run.id && run.epoch === before.epoch + (isOperation ? 1 : 0)
        : known.epochs.length === 0;
    this.check(isNext, 1, `${key} lost an operation`);
    known.epochs[run.epoch] ??= run;
    if (run.state === "complete" || run.state === "failed") known.finishedIn.set(run.epoch, run);
    if (run.restored) this.count("run restored");
    known.hasExpired = run.state === "expired";
    this.check(!known.hasExpired || before.state !== "active", 1, `${key} expired while it was active`);
    this.count(before?.state === "expired" ? "run replaced" : `run ${run.state}`);
    if (run.fired_at_ms === undefined || (run.fired_at_ms === before?.fired_at_ms && run.id === before.id)) return;
    this.check(run.fired_at_ms > (before?.fired_at_ms ?? 0), 7, `${key} had a tick out of turn`);
    ticks.add(`${run.id} ${run.epoch}`);
  }

  #wroteEpoch(runId, epoch, { kind }) {
    const { runs, ticks } = this.history;
    this.count(`epoch of ${kind}`);
    if (kind !== "firing") return;
    this.check(runs.has(runId), 1, `a tick was recorded for the run ${runId}, which is not stored`);
    const { key } = runs.get(runId) ?? {};
    if (!key) return;
    const isFirstRun = [...runs].find(([, run]) => run.key === key)[0] === runId;
    this.check((epoch === 0 && isFirstRun) || ticks.has(`${runId} ${epoch}`), 7, `${key} had a tick twice`);
  }

  #wroteClaim(key, runId, nodeId, member, claim, isDurable) {
    const { history } = this;
    const name = `${key} r${claim.rerun}`;
    const task = history.tasks.get(name) ?? {};
    history.tasks.set(name, task);
    const before = history.values.get(key);
    const { epochs, hasExpired } = history.runs.get(runId);
    // What a slow process writes under an expired run is garbage, and must start nothing.
    if (hasExpired) return this.count("write after expiry");
    if (
      member !== undefined &&
      isDeepStrictEqual({ ...before, epoch: claim.epoch }, claim) &&
      claim.state !== "running"
    )
      return this.count("offer withdrawn");
    const whole = `freshet.claims.${runId}.${nodeId} r${claim.rerun}`;
    if (claim.state === "running") {
      history.begun.add(whole);
      this.check(claim.rerun === 0 || isDurable, 10, `${name} began without a sync`);
      this.check(!history.tasks.get(whole)?.outcome?.restored, 10, `${name} began after its result was restored`);
    }
    const run = epochs[claim.epoch];
    const node = this.checker.graphs.get(claim.definition).byId.get(nodeId);
    this.count(`claim ${claim.state}${claim.for ? ` for ${claim.for}` : ""}`);
    if (before?.state === "running" && claim.state === "running") this.count("attempt taken over");
    if (
      before?.state === "running" &&
      before.rerun === claim.rerun &&
      claim.state === "queued" &&
      claim.attempt === 0 &&
      // A later epoch queues a lost task afresh, and notes that it had begun.
      !(claim.interrupted && claim.epoch > before.epoch)
    ) {
      this.count("early claim given back");
      this.check(
        claim.rerun === 0 && !this.checker.attempts.hasStarted(name),
        10,
        `${name} was given back after it began`,
      );
    }
    this.check(claim.rerun >= (before?.rerun ?? 0), 3, `${name} follows a higher count`);
    this.check(!task.outcome || claim.state === "idle", 3, `${name} is ${claim.state} after its outcome`);
    this.check(claim.failures <= node.retry.retries + 1, 4, `${name} had too many retries`);
    if (claim.state === "ended") {
      task.outcome = claim;
      this.check(member === undefined || isDurable, 1, `${name} ended without a sync`);
      this.#checkOutcome(name, key, runId, node, member, claim);
    } else if (claim.state !== "idle" && member === undefined && task.definition !== claim.definition) {
      Object.assign(task, { definition: claim.definition, submittedIn: run });
      const rule = expectedReadiness(node, history.statusIn(run));
      const isDue = rule === "ready" && run.state === "active";
      this.check(isDue, 2, `${name} was submitted while ${rule}, in a run that is ${run.state}`);
      this.check(claim.rerun === countIn(run, node), 2, `${name} is not the count that its run asks for`);
    }
  }

  #checkOutcome(name, key, runId, node, member, outcome) {
    const outputs = this.checker.attempts.outputsOf(name);
    const isIn = (values) => values.some((value) => isDeepStrictEqual(value, outcome.output));
    if (outcome.restored) {
      this.count("outcome restored");
      return checkRestored(this, name, runId, node, outcome);
    }
    if (outcome.status === "cancelled" && member === undefined) checkCancelled(this, name, runId, node, outcome);
    if (outcome.reused) {
      this.count("outcome reused");
      const earlier = this.history.recordsOf(runId).filter((record) => record.node === node.id);
      return this.check(isIn(earlier.map(({ output }) => output)), 3, `${name} reuses an output that it never had`);
    }
    if (outcome.error?.startsWith("transient"))
      this.check(outcome.failures === node.retry.retries + 1, 4, `${name} gave up with retries left`);
    if (outcome.marked) {
      this.count("node marked");
      return this.check(outputs.length === 0 && outcome.attempt === 0, 3, `${name} was marked, and ran`);
    }
    if (outcome.status !== "succeeded" || outcome.skipped) return;
    if (!node.each || member !== undefined)
      return this.check(isIn(outputs), 4, `${name} has an output that no attempt gave`);
    const members = Array.from({ length: outcome.mapping.members }, (_, i) => this.history.values.get(`${key}.${i}`));
    const isSuperseded = members.some((each) => each?.rerun > outcome.rerun);
    const gathered = members.map((each) => each?.output);
    this.check(isSuperseded || isIn([gathered]), 2, `${name} is not its members' outputs in order`);
    if (members.some((each) => each?.rerun < outcome.rerun)) this.count("member kept");
  }

  #wroteRecord(key, record) {
    const { values, tasks, records, runs } = this.history;
    const before = values.get(key);
    const outcome = tasks.get(`freshet.claims.${record.run}.${record.node} r${record.rerun}`)?.outcome;
    if (runs.get(record.run).hasExpired) {
      this.count("write after expiry");
      return this.check(!before || runs.get(before.run).hasExpired, 1, `${key} was replaced by an expired run's`);
    }
    const output = record.part && outcome?.output ? (outcome.output[key.split(".")[2]] ?? null) : outcome?.output;
    const isCopy = outcome?.status === record.status && isDeepStrictEqual(output, record.output);
    this.check(isCopy, 3, `${key} is not the outcome of its task`);
    const isSameTask = before?.run === record.run && before.node === record.node;
    this.check(!isSameTask || before.rerun < record.rerun, 3, `${key} replaced a count that is no lower`);
    checkLastGood(this, key, record);
    if (!record.part) records.set(`${record.run} ${record.node} ${record.rerun}`, { ...record, key });
  }
}
