// One call of a node's function, from its inputs to its result. Runners and `freshet/testing` both use it.

import { format, inspect } from "node:util";
import { branchAsVar, branchVariable } from "../../core/branches/names.js";
import type { Vars } from "../../core/graph/vars.js";
import { partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import { safePartition } from "../../core/runs/ids.js";
import type { AttemptResult } from "../../core/runs/task.js";
import type { StagedTable } from "../../core/tables/description.js";
import { issueText } from "../../state/codec.js";
import { graphState } from "../../state/graph-state.js";
import { StoreError } from "../../storage/contract/errors.js";
import type { Bucket } from "../../storage/contract/records.js";
import { TaskError } from "../../util/errors.js";
import { type Json, jsonNull } from "../../util/json/text.js";
import { quote, someOf } from "../../util/text.js";
import { retryLaterResult } from "../retry-later.js";
import type { Context, Log } from "./context.js";
import type { NodeCode } from "./draft.js";
import { errorDetails, errorSummary, isPermanent, retryLaterText } from "./errors.js";
import type { FunctionCall, Input } from "./protocol.js";
import type { TableContent } from "./tables/table.js";
import { reportUsed, ThrottleCalls, type ThrottleLink } from "./throttle-calls.js";
import { encodeOutput, InputValue } from "./values.js";

interface InvocationServices {
  inputOf(input: Input): InputValue;
  log(text: string): void;
  /** Receives the full description of an error that the function threw. */
  logThrown(text: string): void;
  /** Returns the bucket that holds the graphs' State, as a task has it. */
  stateBucket(taskId: string): Promise<Bucket>;
  throttleLink(): ThrottleLink;
}

function logTo(write: (text: string) => void): Log {
  const at =
    (level: string) =>
    (...values: unknown[]): void =>
      write(`${level}${format(...values)}\n`);
  return Object.assign(at(""), { debug: at(""), info: at(""), warn: at("warning: "), error: at("error: ") });
}

function partitionOf({ partition: key, partitionItem, bounds }: FunctionCall): Context["partition"] {
  const by = partitionKeyOf(key);
  const item = partitionItem && new InputValue(partitionItem).read("partition.item");
  const names = by === undefined ? { key } : { key: safePartition(key), by, item };
  if (bounds) return { ...names, start: new Date(bounds.start_ms), end: new Date(bounds.end_ms), date: bounds.date };
  if (timeOf(key) === "none") return names;
  const get = (): never => {
    throw new TaskError(`the partition ${quote(key)} is not a time of this graph, so it has no start, end or date`);
  };
  return Object.defineProperties(names, { start: { get }, end: { get }, date: { get } });
}

function rangeOf(call: FunctionCall): Context["partition"] {
  const get = (): never => {
    throw new TaskError("a batch has no partition.date; use partition.start and partition.end, or partitions");
  };
  return Object.defineProperty(partitionOf(call), "date", { get, enumerable: false });
}

const noVars = Object.freeze({});

/** Returns the run's vars, and adds the name of each one that is read to `used`. */
function watchedVars({ vars }: FunctionCall, used: Set<string>): Context["vars"] {
  if (!vars) return noVars;
  const watched = {};
  for (const [name, value] of Object.entries(vars)) {
    const own = structuredClone(value);
    Object.defineProperty(watched, name, { enumerable: true, get: () => used.add(name) && own });
  }
  return Object.freeze(Object.defineProperty(watched, inspect.custom, { value: () => ({ ...watched }) }));
}

export function thrownResult(thrown: unknown, prefix = ""): AttemptResult {
  if (thrown instanceof TaskError) return { kind: "failed", error: thrown.message, cause: "final" };
  const after = retryLaterText(thrown);
  if (after !== undefined) return retryLaterResult(after, prefix + errorSummary(thrown), Date.now());
  return { kind: "failed", error: prefix + errorSummary(thrown), cause: isPermanent(thrown) ? "final" : "transient" };
}

export class Invocation {
  // These four are created on first use, because most functions need none of them.
  private aborting?: AbortController;
  private stateLifetime?: AbortController;
  private state?: Context["state"];
  private throttling?: ThrottleCalls;
  private isOver = false;
  private usedVars?: Set<string>;
  /** The reason given to `skip`. The task skips even if the function catches what `skip` throws. */
  private skips?: string;

  constructor(
    private readonly call: FunctionCall,
    private readonly services: InvocationServices,
  ) {}

  /** Aborts the function's signal, with the same reasons as `AbortSignal.timeout` and `abort`. */
  abort(timeout?: string): void {
    const [message, name] = timeout
      ? [`timed out after ${timeout}`, "TimeoutError"]
      : ["the task was stopped", "AbortError"];
    this.aborting ??= new AbortController();
    this.aborting.abort(new DOMException(message, name));
  }

  /** Calls the function and validates its output. Never rejects. */
  async run(code: NodeCode | undefined): Promise<AttemptResult> {
    const { output } = this.call;
    try {
      if (!(output === undefined ? code?.body : code?.schema)) {
        throw new TaskError(
          "its script did not define this node when it was loaded again; a script must build the same graph each time",
        );
      }
      if (this.call.hasStartTurns) reportUsed(this.services.throttleLink(), 0);
      const result =
        output === undefined
          ? await code?.body?.call(undefined, this.context())
          : new InputValue(output).read("output");
      if (this.skips !== undefined) return this.succeeded(jsonNull);
      this.throttling?.checkAwaited();
      const checked = code?.schema ? await code.schema["~standard"].validate(result) : { value: result };
      if (!("issues" in checked) || !checked.issues) {
        const tables: TableContent[] = [];
        const text = encodeOutput(checked.value, tables);
        return tables.length === 0 ? this.succeeded(text) : await this.withTables(text, tables);
      }
      throw new TaskError(
        `its output does not fit the schema: ${someOf(checked.issues.map((issue) => issueText(issue, "output")))}`,
      );
    } catch (thrown) {
      if (this.skips !== undefined) return this.succeeded(jsonNull);
      if (!(thrown instanceof TaskError) && !this.aborting?.signal.aborted)
        this.services.logThrown(errorDetails(thrown));
      return thrownResult(thrown);
    } finally {
      this.abandon();
    }
  }

  /** Ends the function's watches and locks, and refuses its later calls of `state`. */
  abandon(): void {
    this.isOver = true;
    this.throttling?.end();
    this.stateLifetime?.abort(new StoreError("its task has ended; await each call before the function returns"));
  }

  /** Writes the result's tables. A generator of rows runs only now, and may still use its context. */
  private async withTables(output: Json, contents: readonly TableContent[]): Promise<AttemptResult> {
    this.aborting ??= new AbortController();
    const { stageTables } = await import("./tables/stage.js");
    const tables = await stageTables(contents, this.call, this.aborting.signal);
    return this.skips === undefined ? this.succeeded(output, tables) : this.succeeded(jsonNull);
  }

  private succeeded(output: Json, tables?: readonly StagedTable[]): AttemptResult {
    return { kind: "succeeded", output, tables, skips: this.skips, usedVars: this.usedVars && [...this.usedVars] };
  }

  private context(): Context {
    const { call, services } = this;
    const inputs = Object.fromEntries(
      call.inputs.map(([node, input]) => [node, services.inputOf(input).read("inputs", node)]),
    );
    const parts = call.parts?.flatMap(([asset, node]) =>
      Object.hasOwn(inputs, node) ? [[asset, (inputs[node] as Vars | null)?.[asset] ?? null]] : [],
    );
    this.usedVars = call.vars && new Set();
    const self = this;
    let log: Log | undefined;
    const partition = call.partitions ? rangeOf(call) : partitionOf(call);
    return {
      partition,
      partitions: call.partitions?.map((each) => partitionOf({ ...call, ...each })) ?? [partition],
      vars: this.usedVars ? watchedVars(call, this.usedVars) : noVars,
      skip(reason = "it had nothing to do") {
        self.skips = String(reason);
        throw new TaskError("the task has skipped; rethrow this error, or return");
      },
      inputs: Object.freeze(parts ? { ...inputs, ...Object.fromEntries(parts) } : inputs),
      item: (call.item === undefined ? undefined : services.inputOf(call.item).read("item")) as undefined,
      attempt: call.attempt,
      taskId: call.taskId,
      idempotencyKey: call.idempotencyKey,
      get branch() {
        const branch = process.env[branchVariable];
        if (branch !== undefined) self.usedVars = (self.usedVars ?? new Set<string>()).add(branchAsVar);
        return branch;
      },
      get signal() {
        self.aborting ??= new AbortController();
        return self.aborting.signal;
      },
      get throttle() {
        self.aborting ??= new AbortController();
        self.throttling ??= new ThrottleCalls(services.throttleLink(), self.aborting.signal);
        return self.throttling.throttle;
      },
      get log() {
        log ??= logTo(services.log);
        return log;
      },
      get state() {
        self.stateLifetime ??= new AbortController();
        if (self.isOver) self.abandon();
        self.state ??= graphState(() => services.stateBucket(call.taskId), call.graphId, self.stateLifetime.signal);
        return self.state;
      },
    };
  }
}
