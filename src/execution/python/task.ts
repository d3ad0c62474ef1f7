// Runs one attempt in a Python runner that has nothing else to do.
import { existsSync } from "node:fs";
import { limits } from "../../core/limits.js";
import type { Cancel } from "../../core/platform.js";
import { type Attempt, type AttemptResult, type PythonTask, withTrace } from "../../core/runs/task.js";
import { systemClock } from "../../platform/clock.js";
import { lost } from "../functions/attempt-results.js";
import { transient } from "../output.js";
import { answerThrottle, callOf, inputsOf, resultOf } from "./calls.js";
import type { ProcessListener, PythonProcess } from "./process.js";
import type { EndedReport, PythonReport } from "./protocol.js";
import type { StateBucket, StateCalls } from "./state-calls.js";

export interface PythonJob {
  readonly attempt: Attempt;
  readonly task: PythonTask;
  /** An operator's output to validate with the node's schema. */
  readonly output: string | undefined;
  readonly stateBucket: StateBucket;
}

/** The inputs that each runner kept from its last task, which was a member. */
const keptInputs = new WeakMap<PythonProcess, Attempt["inputs"]>();

class RunningTask implements ProcessListener {
  readonly ended: Promise<EndedReport | AttemptResult>;
  state: Promise<StateCalls> | undefined;
  cancelTimer: Cancel | undefined;
  private finish: (ending: EndedReport | AttemptResult) => void = () => {};
  /** The result that the task gets, once it has been told to stop. */
  private stopResult: AttemptResult | undefined;

  constructor(
    private readonly runner: PythonProcess,
    private readonly attempt: Attempt,
    private readonly stateBucket: StateBucket,
  ) {
    this.ended = new Promise((resolve) => {
      this.finish = resolve;
    });
  }

  report(report: PythonReport): void {
    const { runner, attempt } = this;
    if (report.type === "variables") attempt.addVariables(report.pairs);
    else if (report.type === "started") {
      attempt.throttle.started(runner);
      this.startTimeout();
    } else if (report.type === "throttle")
      void answerThrottle(attempt, report.id, report.pool).then((answer) =>
        runner.send({ type: "answer", id: report.id, ...answer }),
      );
    else if (report.type === "used") attempt.throttle.used(report.id, runner);
    else if (report.type === "state") {
      this.state ??= import("./state-calls.js").then(
        ({ StateCalls }) => new StateCalls(this.stateBucket, attempt.graphId),
      );
      void this.state
        .then((state) => state.answer(report.request))
        .then((answer) => runner.send({ type: "answer", id: report.id, ...answer }));
    } else if (report.type === "ended") {
      // A task that was told to stop ends with its process, so that nothing of it is left.
      if (this.stopResult) void runner.close();
      else this.finish(report);
    }
  }

  output(bytes: Buffer): Promise<void> | undefined {
    this.attempt.log.write(bytes);
    return this.attempt.log.backlog();
  }

  closed(how: string): void {
    const tail = this.attempt.log.tail();
    if (this.runner.options.session.isExiting) this.finish(lost);
    else this.finish(this.stopResult ?? transient(tail ? `${how}\n${tail}` : how));
  }

  readonly abort = (): void => this.stop(lost);

  private stop(result: AttemptResult): void {
    if (!this.stopResult) this.runner.interrupt();
    this.stopResult = result;
    this.cancelTimer?.();
  }

  /** Limits the import of the function's module, which comes before the node's timeout begins. */
  limitLoading(): void {
    const late = `its module had not finished loading after ${limits.loadMs / 1000} s`;
    this.cancelTimer = systemClock.after(limits.loadMs, () => this.stop(transient(late)));
  }

  private startTimeout(): void {
    this.cancelTimer?.();
    const { params } = this.attempt;
    const timeout = "isolate" in params ? params.timeout : undefined;
    if (timeout && !this.stopResult)
      this.cancelTimer = systemClock.after(timeout.ms, () => this.stop(transient(`timed out after ${timeout.text}`)));
  }
}

/** `traceFile` is a private path for the traces of child processes. */
export async function runTask(runner: PythonProcess, job: PythonJob, traceFile: string): Promise<AttemptResult> {
  const { attempt, task, output } = job;
  const { params, signal, inputs, item } = attempt;
  if (runner.variables.size > 0) attempt.addVariables([...runner.variables]);
  runner.options.strayOutput.maskWith(attempt.mask, attempt.graph);
  const running = new RunningTask(runner, attempt, job.stateBucket);
  const hasInputs = item !== undefined && keptInputs.get(runner) === inputs;
  if (item === undefined) keptInputs.delete(runner);
  else keptInputs.set(runner, inputs);
  const hasTimeout = output === undefined && "isolate" in params && params.timeout !== undefined;
  const reportsStart = hasTimeout || (output === undefined && attempt.throttle.hasStartTurns);
  const call = { ...callOf(attempt, task, output), reportsStart, isNative: task.code.native, trace: traceFile };
  runner.listener = running;
  if (hasTimeout) running.limitLoading();
  runner.send({ type: "start", call: hasInputs ? call : { ...call, ...inputsOf(attempt) } });
  signal.addEventListener("abort", running.abort);
  const ending = await running.ended;
  signal.removeEventListener("abort", running.abort);
  running.cancelTimer?.();
  runner.listener = undefined;
  if (running.state) await (await running.state).end();
  if (!("type" in ending)) return ending;

  runner.isRetired ||= ending.isSpent === true;
  const packages = runner.installation?.versionsOf(task.code.packages ?? []);
  const file = existsSync(traceFile) ? traceFile : undefined;
  const trace =
    file || ending.lines ? (await import("./trace.js")).traceOfTask(attempt, task, ending, file, runner) : undefined;
  return withTrace(resultOf(ending.result), { accesses: [], ...trace, packages });
}
