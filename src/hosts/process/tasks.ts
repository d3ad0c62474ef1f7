// The tasks that run in a host, and whose doing each line of output and each crash is.
import { AsyncLocalStorage } from "node:async_hooks";
import { codeOf, type Draft, type NodeCode } from "../../authoring/draft.js";
import { present } from "../../model/errors.js";
import type { Ending } from "../../model/task.js";
import { graphsState } from "../../state/checks.js";
import { openStore, type StoreAddress } from "../../store/location.js";
import type { Bucket } from "../../store/store.js";
import { wholeOf } from "../errors.js";
import { failureOf, Invocation } from "../invoke.js";
import type { Call, Input, Report } from "../protocol.js";
import { InputValue } from "../values.js";
import { report, writeLog } from "./reports.js";

/** The number of the task on whose behalf code is running. */
export const currentTask = new AsyncLocalStorage<number>();

export class Tasks {
  readonly values = new Map<number, InputValue>();
  private readonly graphs: ReadonlyMap<unknown, ReadonlyMap<unknown, NodeCode>>;
  private readonly running = new Map<number, Invocation>();
  /** Reported at the end of the turn, by when a rejection that a function left behind has come to light. */
  private readonly ended = new Map<number, Ending>();
  private bucket: Promise<Bucket> | undefined;

  constructor(
    drafts: readonly Draft[],
    private readonly store: StoreAddress | undefined,
  ) {
    this.graphs = new Map(
      drafts.map((draft) => [(draft.options as { name?: unknown } | undefined)?.name, codeOf(draft)]),
    );
  }

  start(task: number, call: Call): void {
    const log = (text: string): void => writeLog(task, text);
    const invocation = new Invocation(call, {
      inputOf: this.inputValue,
      stateBucket: this.stateBucket,
      log,
      logThrown: log,
    });
    this.running.set(task, invocation);
    const code = this.graphs.get(call.graph)?.get(call.node);
    void currentTask
      .run(task, () => invocation.run(code))
      .then((ending) => {
        if (this.ended.size === 0) setImmediate(() => this.flush());
        this.running.delete(task);
        this.ended.set(task, ending);
      });
  }

  abort(task: number, timeout: string | undefined): void {
    currentTask.run(task, () => this.running.get(task)?.abort(timeout));
  }

  isUnfinished(task: number): boolean {
    return this.running.has(task) || this.ended.has(task);
  }

  /** For an error that nothing caught. False if the task is over, and cannot be failed any more. */
  fail(task: number, thrown: unknown, kind: string): boolean {
    if (!this.isUnfinished(task)) return false;
    writeLog(task, `${kind}: ${wholeOf(thrown)}`);
    const ending = failureOf(thrown, `${kind}: `);
    if (this.running.has(task)) report({ type: "broke", task, ending });
    else if (this.ended.get(task)?.kind === "succeeded") this.ended.set(task, ending);
    return true;
  }

  /** `except` is a task that has not ended as it seemed to. */
  flush(except?: number): void {
    if (except !== undefined) this.ended.delete(except);
    report(...Array.from(this.ended, ([task, ending]): Report => ({ type: "ended", task, ending })));
    this.ended.clear();
  }

  private readonly inputValue = (input: Input): InputValue =>
    typeof input === "string" ? new InputValue(input) : present(this.values.get(input), "a large input");

  /** Opened outside any task, since it outlives the one that asked first. */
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
