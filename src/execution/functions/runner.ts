// One function runner, as its worker sees it: starts, times out and stops the tasks in it.

import type { Pairs } from "../../core/graph/table.js";
import { limits } from "../../core/limits.js";
import type { AttemptResult } from "../../core/runs/task.js";
import { sortUpstreams } from "../../core/templates/scope.js";
import type { Capture } from "../../definition/typescript/reach/script-hashes.js";
import { systemClock } from "../../platform/clock.js";
import { timings } from "../../platform/timings.js";
import { stampAt } from "../../platform/tracing/stamps.js";
import { ChurnMap } from "../../util/collections/churn-map.js";
import { transient } from "../output.js";
import {
  lost,
  mayEndEarly,
  type RunnerDeath,
  type RunnerJob,
  type RunnerResult,
  type RunnerTask,
  resultAfterDeath,
  resultAfterEnd,
  resultAfterFailedLoad,
} from "./attempt-results.js";
import type { BuilderCall, EndedReport, LoadCommand, LoadFailure, RunnerCommand, RunnerReport } from "./protocol.js";
import type { RunnerEvents, RunnerProcess } from "./runner-process.js";
import type { StrayOutput } from "./stray-output.js";

type LoadResult = Omit<Extract<RunnerReport, { type: "loaded" }>, "type"> | { readonly failure: LoadFailure };

export class Runner implements RunnerEvents {
  readonly loaded: Promise<LoadResult>;
  /** Whether the runner takes no more tasks. */
  isRetired = false;
  /** Called when the runner's last task has ended. */
  onIdle: (() => void) | undefined;
  /** The environment variables that the user's code has set. */
  variables: Pairs<string> = [];
  private readonly tasks = new ChurnMap<number, RunnerTask>();
  private readonly heldFiles = new Map<string, string>();
  private readonly unacked: RunnerTask[] = [];
  /** The results reported in this turn of the event loop, and (`dueResults`) in the previous turn. */
  private readonly newResults: EndedReport[] = [];
  private dueResults: EndedReport[] = [];
  private loadResult?: LoadResult;
  private finishLoading: (loaded: LoadResult) => void = () => {};
  private readonly questions: ((values: readonly (string | null)[]) => void)[] = [];
  private death?: RunnerDeath;
  private lastTaskNumber = 0;
  /** How many times a task has arrived while another was running. */
  private overlaps = 0;
  /** The last task that found the runner idle. All such tasks share one timer, which is cheaper to restart. */
  private loneTask = 0;
  private loneTimer?: NodeJS.Timeout;

  constructor(
    readonly child: RunnerProcess,
    private readonly load: LoadCommand,
    readonly strayOutput: StrayOutput,
  ) {
    child.events = this;
    void child.closed.then((how) => this.closed(how));
    child.send({ type: "load", ...load });
    const hint = "top-level code runs in every function runner, so move slow work into a node";
    const timer = setTimeout(() => {
      this.finishLoading({
        failure: { message: `it had not finished loading after ${limits.loadMs / 1000} s`, stack: "", hint },
      });
      child.kill();
    }, limits.loadMs);
    this.loaded = new Promise((resolve) => {
      this.finishLoading = (loaded) => {
        clearTimeout(timer);
        this.loadResult ??= loaded;
        this.isRetired ||= "failure" in loaded;
        resolve(loaded);
      };
    });
  }

  get taskCount(): number {
    return this.tasks.size;
  }

  /** Retires the runner if a file that it has in memory has changed, since tasks would see old content. */
  retireIfOutdated(): void {
    // Every runner gets one task done, even if tasks keep changing such a file.
    if (this.isRetired || this.heldFiles.size === 0 || (this.lastTaskNumber === 0 && !this.load.inspects)) return;
    this.isRetired = [...this.heldFiles].some(([path, stamp]) => stampAt(path) !== stamp);
    if (this.isRetired && this.tasks.size === 0) this.onIdle?.();
  }

  run(job: RunnerJob): Promise<RunnerResult> {
    return new Promise((resolve) => {
      const { signal } = job.attempt;
      const stop = (): void => this.stop(task, lost);
      const number = ++this.lastTaskNumber;
      const task: RunnerTask = {
        number,
        job,
        resolve(result) {
          signal.removeEventListener("abort", stop);
          resolve(result);
        },
        batch: undefined,
        hasStarted: false,
        overlaps: this.overlaps,
        timedOut: false,
        cancelTimer: undefined,
        stopResult: undefined,
        ignoresSignal: false,
      };
      this.tasks.set(number, task);
      if (this.tasks.size > 1) this.overlaps++;
      job.attempt.addVariables(this.variables);
      this.strayOutput.maskWith(job.attempt.mask, job.attempt.graph);
      signal.addEventListener("abort", stop);
      if (this.loadResult) this.start(task);
    });
  }

  /** Returns the stack trace of each builder call. */
  locate(graph: number, calls: readonly BuilderCall[]): Promise<readonly (string | null)[]> {
    return this.ask({ type: "locate", graph, calls });
  }

  readonly capture: Capture = (graph, wanted) => this.ask({ type: "capture", graph, wanted });

  report(report: RunnerReport): void {
    if (report.type === "ack") this.startAcked();
    else if (report.type === "ended") this.endSoon(report);
    else if (report.type === "throttle" || report.type === "used") this.throttle(report);
    else if (report.type === "variables") this.addVariables(report.pairs);
    else if (report.type === "holds") for (const file of report.files) this.heldFiles.set(...file);
    else if (report.type === "failed") this.finishLoading({ failure: report.failure });
    else if (report.type === "answer") this.questions.shift()?.(report.values);
    else if (report.type === "exiting") this.die(report, () => void this.child.close());
    else if (report.type === "broke") {
      this.isRetired = true;
      const task = this.tasks.get(report.task);
      if (task) this.stop(task, report.result);
    } else {
      this.finishLoading(report);
      for (const task of this.tasks.values()) this.start(task);
    }
  }

  output(number: number | undefined, bytes: Buffer): void {
    const [only] = number === undefined && this.tasks.size === 1 ? this.tasks.values() : [];
    const task = number === undefined ? only : this.tasks.get(number);
    if (task && !(task.ignoresSignal && mayEndEarly(task))) task.job.attempt.log.write(bytes);
    // Every runner executes the top-level code, but only the first one's output is shown.
    else if (this.loadResult || this.load.inspects) this.strayOutput.write(bytes);
  }

  /** Sends a question. The answer is empty if the runner dies first. */
  private ask(command: RunnerCommand): Promise<readonly (string | null)[]> {
    return new Promise((resolve) => {
      this.questions.push(resolve);
      this.child.send(command);
      void this.child.closed.then(() => resolve([]));
    });
  }

  private throttle(report: Extract<RunnerReport, { type: "throttle" | "used" }>): void {
    const { task, call } = report;
    const attempt = this.tasks.get(task)?.job.attempt;
    if (report.type === "throttle")
      void attempt?.throttle
        .take(call, report.pool, attempt.log)
        .then((error) => this.child.send({ type: "turn", task, call, error }));
    else if (call === 0) attempt?.throttle.started(this);
    else attempt?.throttle.used(call, this);
  }

  private addVariables(pairs: Pairs<string>): void {
    this.variables = [...new Map([...this.variables, ...pairs])];
    for (const { job } of this.tasks.values()) job.attempt.addVariables(pairs);
  }

  private closed(how: string): void {
    this.isRetired = true;
    this.finishLoading({ failure: { message: `as it loaded, ${how}`, stack: "" } });
    this.flushResults();
    this.strayOutput.flush();
    const tasks = this.tasks.values();
    const started = tasks.filter(({ hasStarted }) => hasStarted).length;
    const { loadResult, death = { why: how } } = this;
    for (const task of tasks) {
      if (!this.death && this.child.session.isExiting) this.end(task, task.stopResult ?? lost);
      else if (loadResult && "failure" in loadResult)
        this.end(task, resultAfterFailedLoad(task, this.load.file, loadResult.failure));
      else this.end(task, resultAfterDeath(task, death, started));
    }
  }

  /** Ends a task one turn of the event loop later, so that output which bypassed `console` arrives first. */
  private endSoon(ended: EndedReport): void {
    if (this.newResults.push(ended) > 1) return;
    setImmediate(() => {
      this.dueResults = this.dueResults.concat(this.newResults.splice(0));
      setImmediate(() => this.endAll(this.dueResults));
    });
  }

  private flushResults(): void {
    this.endAll(this.dueResults);
    this.endAll(this.newResults);
  }

  private endAll(results: EndedReport[]): void {
    for (const ended of results.splice(0)) {
      const task = this.tasks.get(ended.task);
      if (task) this.end(task, resultAfterEnd(task, ended, task.overlaps !== this.overlaps));
    }
  }

  private start(task: RunnerTask): void {
    const { child } = this;
    const { graphId, node, partition, bounds, vars, number: attempt, taskId, idempotencyKey, item } = task.job.attempt;
    const graph = task.job.attempt.script?.graph ?? task.job.attempt.graph;
    const { output } = task.job;
    const upstreams = output === undefined ? task.job.attempt.inputs.upstreams : [];
    const inputs = sortUpstreams(upstreams).flatMap((each) =>
      each.output ? [[each.node, child.share(each.output)] as const] : [],
    );
    const parts = task.job.attempt.parts.length > 0 ? task.job.attempt.parts : undefined;
    const call = {
      graph,
      graphId,
      node,
      partition,
      partitionItem: task.job.attempt.partitionItem,
      bounds,
      partitions: task.job.attempt.partitions,
      vars,
      parts,
      attempt,
      taskId,
      idempotencyKey,
      inputs,
      item,
      tableStart: task.job.attempt.tableStart,
      hasStartTurns: task.job.attempt.throttle.hasStartTurns || undefined,
      output,
    };
    task.batch = child.send({ type: "start", task: task.number, call });
    this.unacked.push(task);
    // The task's timeout has not started yet, so only a timer ends the wait for a process that spins.
    const { number, job } = task;
    if (job.timeout)
      task.cancelTimer = systemClock.after(job.timeout.ms + timings.runnerGraceMs, () => this.checkStarted(number));
    else if (this.tasks.size === 1) {
      this.loneTask = number;
      this.loneTimer?.refresh();
      const waitMs = timings.idleRunnerMs + timings.runnerGraceMs;
      this.loneTimer ??= setTimeout(() => this.checkStarted(this.loneTask), waitMs).unref();
    }
  }

  /** Kills the process if it has not begun a task. `setImmediate` lets an answer that is in the pipe be read first. */
  private checkStarted(number: number): void {
    setImmediate(() => this.tasks.get(number)?.hasStarted === false && this.dieStuck());
  }

  /** Starts the timeouts of the tasks that the runner has just acknowledged. */
  private startAcked(): void {
    const waiting = this.unacked.findIndex(({ batch = 0 }) => batch > this.child.batchesAcked);
    for (const task of this.unacked.splice(0, waiting === -1 ? Infinity : waiting)) {
      const { timeout } = task.job;
      task.hasStarted = true;
      if (task.stopResult) continue;
      task.cancelTimer?.();
      if (!timeout) continue;
      const stop = (): void => this.stop(task, transient(`timed out after ${timeout.text}`), timeout.text);
      task.cancelTimer = systemClock.after(timeout.ms, stop);
    }
  }

  private stop(task: RunnerTask, stopResult: AttemptResult, timeout?: string): void {
    const wasStopping = task.stopResult !== undefined;
    if (!wasStopping || stopResult === lost) [task.stopResult, task.timedOut] = [stopResult, timeout !== undefined];
    if (task.batch === undefined) this.end(task, stopResult);
    else if (!wasStopping) this.expectAnswer(task, this.child.send({ type: "abort", task: task.number, timeout }));
  }

  /** Checks repeatedly that the runner answers, until a task that was told to stop has ended. */
  private expectAnswer(task: RunnerTask, batch: number): void {
    task.cancelTimer?.();
    const check = (): void => {
      this.flushResults();
      if (!this.tasks.get(task.number)) return;
      if (this.child.batchesAcked < batch) {
        this.dieStuck();
        return;
      }
      if (!task.ignoresSignal)
        task.job.attempt.log.write(
          "[freshet: the function ignores its signal, so its process is ended once no other task needs it]\n",
        );
      task.ignoresSignal = this.isRetired = true;
      if (this.reap()) return;
      if (mayEndEarly(task)) task.resolve(task.stopResult as AttemptResult);
      this.expectAnswer(task, this.child.send({ type: "abandon", task: task.number }));
    };
    // `setImmediate` lets an answer that is already in the pipe be read first.
    task.cancelTimer = systemClock.after(timings.runnerGraceMs, () => setImmediate(check));
  }

  private end(task: RunnerTask, result: RunnerResult): void {
    task.cancelTimer?.();
    this.tasks.take(task.number);
    task.resolve(result);
    if (this.tasks.size === 0) this.onIdle?.();
    else if (this.isRetired) this.reap();
  }

  /** Kills the process and returns true, if all of its remaining tasks ignore their signals. */
  private reap(): boolean {
    for (const { ignoresSignal } of this.tasks.values()) if (!ignoresSignal) return false;
    this.die({ why: "its process was ended" });
    return true;
  }

  private dieStuck(): void {
    this.die({ why: "its process stopped answering", isStuck: true });
  }

  private die(death: RunnerDeath, end = (): void => this.child.kill()): void {
    this.isRetired = true;
    if (this.death) return;
    this.death = death;
    end();
  }
}
