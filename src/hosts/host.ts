// One function runner, as its worker sees it: starts, times out and stops the tasks in it.

import type { Capture } from "../definition/script-code.js";
import { BusyMap } from "../model/busy-map.js";
import { limits } from "../model/limits.js";
import type { Pairs } from "../model/params.js";
import { byName } from "../model/scope.js";
import type { Ending } from "../model/task.js";
import { transient } from "../operators/output.js";
import { systemClock } from "../system/clock.js";
import { stampAt } from "../system/tracing/stamps.js";
import type { ChildEvents, HostChild } from "./child.js";
import type { BuilderCall, Ended, Load, LoadFailure, Report } from "./protocol.js";
import type { Strays } from "./strays.js";
import {
  type Death,
  type Displaced,
  type Job,
  lost,
  mayLeave,
  type Task,
  verdictOnDeath,
  verdictOnEnding,
  verdictOnLoading,
} from "./verdicts.js";

export type Loaded = Omit<Extract<Report, { type: "loaded" }>, "type"> | { readonly failure: LoadFailure };

/** How long a function may take to end after its signal aborts, and how long a runner may take to answer. */
const graceMs = 2000;
/** Extra time for an idle runner to answer, since code that an earlier task left behind may be computing. */
const idleAnswerMs = 8000;

export class Host implements ChildEvents {
  readonly loaded: Promise<Loaded>;
  /** A retired runner takes no more tasks. */
  isRetired = false;
  /** Called when the runner's last task has ended. */
  onIdle: (() => void) | undefined;
  /** The environment variables that the script has set. */
  variables: Pairs<string> = [];
  private readonly tasks = new BusyMap<number, Task>();
  private readonly held = new Map<string, string>();
  private readonly unheard: Task[] = [];
  /** The results reported in this turn of the event loop, and (`dueResults`) in the previous turn. */
  private readonly newEndings: Ended[] = [];
  private dueEndings: Ended[] = [];
  private outcome: Loaded | undefined;
  private finishLoading: (loaded: Loaded) => void = () => {};
  private onLocated: ((stacks: readonly string[]) => void) | undefined;
  private onCaptured: ((values: readonly (string | null)[]) => void) | undefined;
  private death: Death | undefined;
  private numbers = 0;
  /** How many times a task has arrived while another was running. */
  private crowdings = 0;

  constructor(
    readonly child: HostChild,
    private readonly load: Load,
    readonly strays: Strays,
  ) {
    child.events = this;
    void child.closed.then((how) => this.closed(how));
    child.send({ type: "load", ...load });
    const hint = "top-level code runs in every host, so move slow work into a node";
    const timer = setTimeout(() => {
      this.finishLoading({
        failure: { message: `it had not finished loading after ${limits.loadMs / 1000} s`, stack: "", hint },
      });
      child.kill();
    }, limits.loadMs);
    this.loaded = new Promise((resolve) => {
      this.finishLoading = (loaded) => {
        clearTimeout(timer);
        this.outcome ??= loaded;
        this.isRetired ||= "failure" in loaded;
        resolve(loaded);
      };
    });
  }

  get size(): number {
    return this.tasks.size;
  }

  /** Retires the runner if a file that the script holds in memory has changed, since tasks would see old content. */
  retireIfOutdated(): void {
    // A script whose tasks keep changing such a file must still get one task done.
    if (this.isRetired || this.held.size === 0 || (this.numbers === 0 && !this.load.inspects)) return;
    this.isRetired = [...this.held].some(([path, stamp]) => stampAt(path) !== stamp);
    if (this.isRetired && this.tasks.size === 0) this.onIdle?.();
  }

  run(job: Job): Promise<Ending | Displaced> {
    return new Promise((resolve) => {
      const { signal } = job.attempt;
      const stop = (): void => this.stop(task, lost);
      const settle = (result: Ending | Displaced): void => {
        signal.removeEventListener("abort", stop);
        resolve(result);
      };
      const number = ++this.numbers;
      const task: Task = {
        number,
        job,
        settle,
        batch: undefined,
        hasStarted: false,
        crowdings: this.crowdings,
        isLate: false,
        cancelTimer: undefined,
        fate: undefined,
        ignoresSignal: false,
      };
      this.tasks.set(number, task);
      if (this.tasks.size > 1) this.crowdings++;
      job.attempt.addVariables(this.variables);
      this.strays.maskWith(job.attempt.mask);
      signal.addEventListener("abort", stop);
      if (this.outcome) this.start(task);
    });
  }

  /** Returns the stack trace of each builder call. */
  locate(graph: number, calls: readonly BuilderCall[]): Promise<readonly string[]> {
    return new Promise((resolve) => {
      this.onLocated = resolve;
      this.child.send({ type: "locate", graph, calls });
      void this.child.closed.then(() => resolve([]));
    });
  }

  readonly capture: Capture = (graph, asked) =>
    new Promise((resolve) => {
      this.onCaptured = resolve;
      this.child.send({ type: "capture", graph, asked });
      void this.child.closed.then(() => resolve([]));
    });

  report(report: Report): void {
    if (report.type === "heard") this.noteHeard();
    else if (report.type === "ended") this.endSoon(report);
    else if (report.type === "variables") this.noteVariables(report.pairs);
    else if (report.type === "holds") for (const file of report.files) this.held.set(...file);
    else if (report.type === "failed") this.finishLoading({ failure: report.failure });
    else if (report.type === "captured") this.onCaptured?.(report.values);
    else if (report.type === "located") this.onLocated?.(report.stacks);
    else if (report.type === "exiting") this.die(report, () => void this.child.close());
    else if (report.type === "broke") {
      this.isRetired = true;
      const task = this.tasks.get(report.task);
      if (task) this.stop(task, report.ending);
    } else {
      this.finishLoading(report);
      for (const task of this.tasks.values()) this.start(task);
    }
  }

  output(number: number | undefined, bytes: Buffer): void {
    const [only] = number === undefined && this.tasks.size === 1 ? this.tasks.values() : [];
    const task = number === undefined ? only : this.tasks.get(number);
    if (task && !(task.ignoresSignal && mayLeave(task))) task.job.attempt.log.write(bytes);
    // Every runner executes the top-level code, but only the first one's output is shown.
    else if (this.outcome || this.load.inspects) this.strays.write(bytes);
  }

  private noteVariables(pairs: Pairs<string>): void {
    this.variables = [...new Map([...this.variables, ...pairs])];
    for (const { job } of this.tasks.values()) job.attempt.addVariables(pairs);
  }

  private closed(how: string): void {
    this.isRetired = true;
    this.finishLoading({ failure: { message: `as it loaded, ${how}`, stack: "" } });
    this.flushEndings();
    this.strays.flush();
    const tasks = this.tasks.values();
    const started = tasks.filter(({ hasStarted }) => hasStarted).length;
    const { outcome, death = { task: undefined, why: how } } = this;
    for (const task of tasks) {
      if (!this.death && this.child.session.isGoing) this.end(task, task.fate ?? lost);
      else if (outcome && "failure" in outcome) this.end(task, verdictOnLoading(task, this.load.file, outcome.failure));
      else this.end(task, verdictOnDeath(task, death, started));
    }
  }

  /** Ends a task one turn of the event loop later, so that output which bypassed `console` arrives first. */
  private endSoon(ended: Ended): void {
    if (this.newEndings.push(ended) > 1) return;
    setImmediate(() => {
      this.dueEndings = this.dueEndings.concat(this.newEndings.splice(0));
      setImmediate(() => this.endAll(this.dueEndings));
    });
  }

  private flushEndings(): void {
    this.endAll(this.dueEndings);
    this.endAll(this.newEndings);
  }

  private endAll(endings: Ended[]): void {
    for (const ended of endings.splice(0)) {
      const task = this.tasks.get(ended.task);
      if (task) this.end(task, verdictOnEnding(task, ended, task.crowdings !== this.crowdings));
    }
  }

  private start(task: Task): void {
    const { child } = this;
    const { graph, node, partition, bounds, vars, number: attempt, taskId, idempotencyKey, item } = task.job.attempt;
    const { output } = task.job;
    const upstreams = output === undefined ? task.job.attempt.inputs.upstreams : [];
    const inputs = byName(upstreams).flatMap((each) =>
      each.output ? [[each.node, child.share(each.output)] as const] : [],
    );
    const parts = task.job.attempt.parts.length > 0 ? task.job.attempt.parts : undefined;
    const call = { graph, node, partition, bounds, vars, parts, attempt, taskId, idempotencyKey, inputs, item, output };
    task.batch = child.send({ type: "start", task: task.number, call });
    this.unheard.push(task);
    // The task's timeout has not started yet, so only this timer ends the wait for a process that spins.
    const waitMs = task.job.timeout?.ms ?? (this.tasks.size === 1 ? idleAnswerMs : undefined);
    if (waitMs === undefined) return;
    const check = (): void => void (task.hasStarted || this.dieStuck());
    task.cancelTimer = systemClock.after(waitMs + graceMs, () => setImmediate(check));
  }

  /** Starts the timeouts of the tasks that the runner has just acknowledged. */
  private noteHeard(): void {
    const waiting = this.unheard.findIndex(({ batch = 0 }) => batch > this.child.batchesHeard);
    for (const task of this.unheard.splice(0, waiting === -1 ? Infinity : waiting)) {
      const { timeout } = task.job;
      task.hasStarted = true;
      if (task.fate) continue;
      task.cancelTimer?.();
      if (!timeout) continue;
      const stop = (): void => this.stop(task, transient(`timed out after ${timeout.text}`), timeout.text);
      task.cancelTimer = systemClock.after(timeout.ms, stop);
    }
  }

  private stop(task: Task, fate: Ending, timeout?: string): void {
    const wasStopping = task.fate !== undefined;
    if (!wasStopping || fate === lost) [task.fate, task.isLate] = [fate, timeout !== undefined];
    if (task.batch === undefined) this.end(task, fate);
    else if (!wasStopping) this.expectAnswer(task, this.child.send({ type: "abort", task: task.number, timeout }));
  }

  /** Checks repeatedly that the runner answers, until a task that was told to stop has ended. */
  private expectAnswer(task: Task, batch: number): void {
    task.cancelTimer?.();
    const check = (): void => {
      this.flushEndings();
      if (!this.tasks.get(task.number)) return;
      if (this.child.batchesHeard < batch) {
        this.dieStuck();
        return;
      }
      if (!task.ignoresSignal)
        task.job.attempt.log.write(
          "[freshet: the function ignores its signal, so its process is ended once no other task needs it]\n",
        );
      task.ignoresSignal = this.isRetired = true;
      if (this.reap()) return;
      if (mayLeave(task)) task.settle(task.fate as Ending);
      this.expectAnswer(task, this.child.send({ type: "abandon", task: task.number }));
    };
    // `setImmediate` lets an answer that is already in the pipe be read first.
    task.cancelTimer = systemClock.after(graceMs, () => setImmediate(check));
  }

  private end(task: Task, result: Ending | Displaced): void {
    task.cancelTimer?.();
    this.tasks.take(task.number);
    task.settle(result);
    if (this.tasks.size === 0) this.onIdle?.();
    else if (this.isRetired) this.reap();
  }

  /** Kills the process and returns true, if all of its remaining tasks ignore their signals. */
  private reap(): boolean {
    for (const { ignoresSignal } of this.tasks.values()) if (!ignoresSignal) return false;
    this.die({ task: undefined, why: "its process was ended" });
    return true;
  }

  private dieStuck(): void {
    this.die({ task: undefined, why: "its process stopped answering", isStuck: true });
  }

  private die(death: Death, end = (): void => this.child.kill()): void {
    this.isRetired = true;
    if (this.death) return;
    this.death = death;
    end();
  }
}
