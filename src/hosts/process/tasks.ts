// Runs tasks inside a runner, and attributes each line of output and each crash to its task.

import { AsyncLocalStorage } from "node:async_hooks";
import { codeOf, type Draft, type NodeCode } from "../../authoring/draft.js";
import { BusyMap } from "../../model/busy-map.js";
import { present } from "../../model/errors.js";
import { withTrace } from "../../model/task.js";
import { graphsState } from "../../state/checks.js";
import { openStore, type StoreAddress } from "../../store/location.js";
import type { Bucket } from "../../store/store.js";
import { tightenHeapForASpell } from "../../system/heap.js";
import { wholeOf } from "../errors.js";
import { failureOf, Invocation } from "../invoke.js";
import type { Call, Ended, Input } from "../protocol.js";
import { InputValue } from "../values.js";
import type { Files } from "./files.js";
import { report, writeLog } from "./reports.js";

/** The number of the task on whose behalf code is running. */
export const currentTask = new AsyncLocalStorage<number>();

/** A runner that gets this many tasks has small ones, so most of its garbage is freshet's. */
const manyTasks = 5000;

interface Running {
  readonly invocation: Invocation;
  readonly busyBeforeMs: number;
  busyUntilAbortMs: number | undefined;
}

export class Tasks {
  readonly values = new Map<number, InputValue>();
  private readonly graphs: ReadonlyMap<unknown, ReadonlyMap<unknown, NodeCode>>;
  private readonly running = new BusyMap<number, Running>();
  /** Results wait here until the end of the turn, by when a function's unhandled rejections have surfaced. */
  private ended = new Map<number, Ended>();
  /** The event loop's busy time when the latest batch arrived. */
  private busyMs = 0;
  private started = 0;
  private bucket: Promise<Bucket> | undefined;

  constructor(
    drafts: readonly Draft[],
    private readonly store: StoreAddress | undefined,
    private readonly files: Files,
  ) {
    this.graphs = new Map(
      drafts.map((draft) => [(draft.options as { name?: unknown } | undefined)?.name, codeOf(draft)]),
    );
  }

  beginBatch(): void {
    this.busyMs = performance.eventLoopUtilization().active;
  }

  start(task: number, call: Call): void {
    if (++this.started % manyTasks === 0) tightenHeapForASpell();
    const log = (text: string): void => writeLog(task, text);
    const invocation = new Invocation(call, {
      inputOf: this.inputValue,
      stateBucket: this.stateBucket,
      log,
      logThrown: log,
    });
    const running: Running = { invocation, busyBeforeMs: this.busyMs, busyUntilAbortMs: undefined };
    this.running.set(task, running);
    const code = this.graphs.get(call.graph)?.get(call.node);
    void currentTask
      .run(task, () => invocation.run(code))
      .then((ending) => {
        const tracing = this.files.take(task, call);
        return tracing ? tracing.then((trace) => withTrace(ending, trace)) : ending;
      })
      .then((ending) => {
        if (this.ended.size === 0) setImmediate(() => this.flush());
        this.running.take(task);
        this.ended.set(task, { type: "ended", task, ending, busyMs: running.busyUntilAbortMs });
      });
  }

  abort(task: number, timeout: string | undefined): void {
    const running = this.running.get(task);
    if (!running) return;
    running.busyUntilAbortMs = this.busyMs - running.busyBeforeMs;
    currentTask.run(task, () => running.invocation.abort(timeout));
  }

  abandon(task: number): void {
    currentTask.run(task, () => this.running.get(task)?.invocation.abandon());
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
    writeLog(task, `${kind}: ${wholeOf(thrown)}`);
    const ending = failureOf(thrown, `${kind}: `);
    if (!ended) report({ type: "broke", task, ending });
    else if (ended.ending.kind === "succeeded") this.ended.set(task, { ...ended, ending });
    return true;
  }

  /** Reports the waiting results, except that of a task which is about to be blamed for a crash. */
  flush(except?: number): void {
    if (except !== undefined) this.ended.delete(except);
    report(...this.ended.values());
    this.ended = new Map();
  }

  private readonly inputValue = (input: Input): InputValue =>
    typeof input === "string" ? new InputValue(input) : present(this.values.get(input), "a large input");

  /** Opens the State bucket outside any task's context, because it outlives the task that asks first. */
  private readonly stateBucket = (): Promise<Bucket> => {
    this.bucket ??= currentTask
      .run(0, () => openStore(present(this.store, "a host's store"), { create: false }))
      .then((store) => store.bucket(graphsState.bucket, "expiring"));
    this.bucket.catch(() => {
      this.bucket = undefined;
    });
    return this.bucket;
  };
}
