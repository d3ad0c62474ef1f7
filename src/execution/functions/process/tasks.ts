// Runs tasks inside a runner, and attributes each line of output and each crash to its task.

import { branchVariable } from "../../../core/branches/names.js";
import { withTrace } from "../../../core/runs/task.js";
import { countRunnerJob } from "../../../platform/heap.js";
import { graphsState } from "../../../state/validate.js";
import type { Bucket } from "../../../storage/contract/records.js";
import { forBranch, openStore, type StoreAddress } from "../../../storage/location.js";
import type { Store } from "../../../storage/store.js";
import { ChurnMap } from "../../../util/collections/churn-map.js";
import { present } from "../../../util/errors.js";
import { type GraphDraft, type NodeCode, nodeCodeOf } from "../draft.js";
import { errorDetails } from "../errors.js";
import { Invocation, thrownResult } from "../invoke.js";
import type { EndedReport, FunctionCall, Input } from "../protocol.js";
import type { ThrottleLink } from "../throttle-calls.js";
import { InputValue } from "../values.js";
import type { FileTracer } from "./file-tracer.js";
import { report, taskContext, writeLog } from "./reports.js";

interface Running {
  readonly invocation: Invocation;
  readonly busyBeforeMs: number;
  busyUntilAbortMs: number | undefined;
  /** Receives the answer to each call of `throttle` that waits, by its number. */
  turns?: Map<number, (error: string | undefined) => void>;
}

export class RunnerTasks {
  readonly values = new Map<number, InputValue>();
  private readonly graphs: ReadonlyMap<unknown, ReadonlyMap<unknown, NodeCode>>;
  private readonly running = new ChurnMap<number, Running>();
  /** Results that wait for the end of the turn, by when a function's unhandled rejections have surfaced. */
  private ended = new Map<number, EndedReport>();
  /** The event loop's busy time when the latest batch arrived. */
  private busyMs = 0;
  private opened?: Promise<Store>;

  constructor(
    drafts: readonly GraphDraft[],
    private readonly store: StoreAddress | undefined,
    private readonly files: FileTracer,
  ) {
    this.graphs = new Map(
      drafts.map((draft) => [(draft.options as { name?: unknown } | undefined)?.name, nodeCodeOf(draft)]),
    );
  }

  beginBatch(): void {
    this.busyMs = performance.eventLoopUtilization().active;
  }

  start(task: number, call: FunctionCall): void {
    countRunnerJob();
    const log = (text: string): void => writeLog(task, text);
    const invocation = new Invocation(call, {
      inputOf: this.inputValue,
      stateBucket: this.stateBucket,
      log,
      logThrown: log,
      throttleLink: () => this.throttleLink(task),
    });
    const running: Running = { invocation, busyBeforeMs: this.busyMs, busyUntilAbortMs: undefined };
    this.running.set(task, running);
    const code = this.graphs.get(call.graph)?.get(call.node);
    void taskContext
      .run(task, () => invocation.run(code))
      .then((result) => {
        const tracing = this.files.take(task, call);
        return tracing ? tracing.then((trace) => withTrace(result, trace)) : result;
      })
      .then((result) => {
        if (this.ended.size === 0) setImmediate(() => this.flush());
        this.running.take(task);
        this.ended.set(task, { type: "ended", task, result, busyMs: running.busyUntilAbortMs });
      });
  }

  abort(task: number, timeout: string | undefined): void {
    const running = this.running.get(task);
    if (!running) return;
    running.busyUntilAbortMs = this.busyMs - running.busyBeforeMs;
    taskContext.run(task, () => running.invocation.abort(timeout));
  }

  abandon(task: number): void {
    taskContext.run(task, () => this.running.get(task)?.invocation.abandon());
  }

  giveTurn(task: number, call: number, error: string | undefined): void {
    const turns = this.running.get(task)?.turns;
    turns?.get(call)?.(error);
    turns?.delete(call);
  }

  isRunning(task: number): boolean {
    return this.running.get(task) !== undefined;
  }

  get count(): number {
    return this.running.size + this.ended.size;
  }

  /** Fails a task with an uncaught error. Returns false if the task's result was already reported. */
  fail(task: number, thrown: unknown, kind: string): boolean {
    const ended = this.ended.get(task);
    if (!ended && !this.running.get(task)) return false;
    writeLog(task, `${kind}: ${errorDetails(thrown)}`);
    const result = thrownResult(thrown, `${kind}: `);
    if (!ended) report({ type: "broke", task, result });
    else if (ended.result.kind === "succeeded") this.ended.set(task, { ...ended, result });
    return true;
  }

  /** Reports the waiting results, except that of a task which is about to be blamed for a crash. */
  flush(except?: number): void {
    if (except !== undefined) this.ended.delete(except);
    report(...this.ended.values());
    this.ended = new Map();
  }

  private throttleLink(task: number): ThrottleLink {
    return {
      take: (call, pool) =>
        new Promise((resolve) => {
          const running = this.running.get(task);
          if (!running) return;
          running.turns ??= new Map();
          running.turns.set(call, resolve);
          report({ type: "throttle", task, call, pool });
        }),
      used: (call) => this.isRunning(task) && report({ type: "used", task, call }),
    };
  }

  private readonly inputValue = (input: Input): InputValue =>
    typeof input === "string" ? new InputValue(input) : present(this.values.get(input), "a large input");

  /** Opens the store outside any task's context, because it outlives the task that asks first. */
  private readonly stateBucket = async (taskId: string): Promise<Bucket> => {
    this.opened ??= taskContext.run(0, () => openStore(present(this.store, "a runner's store"), { create: false }));
    const store = await this.opened.catch((error) => {
      this.opened = undefined;
      throw error;
    });
    const own = await forBranch(store, process.env[branchVariable], taskId);
    return taskContext.run(0, () => own.bucket(graphsState.bucket, "expiring"));
  };
}
