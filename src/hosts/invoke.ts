// One call of a node's function, from its inputs to its ending. A host and `freshet/testing` share it.
import { format } from "node:util";
import type { Context, Log } from "../authoring/context.js";
import type { NodeCode } from "../authoring/draft.js";
import { TaskError } from "../model/errors.js";
import type { Ending } from "../model/task.js";
import { quote, someOf } from "../model/text.js";
import { graphState } from "../state/prefixed.js";
import { issueText } from "../state/values.js";
import { type Bucket, StoreError } from "../store/store.js";
import { isPermanent, summaryOf, wholeOf } from "./errors.js";
import type { Call, Input } from "./protocol.js";
import { InputValue, outputOf } from "./values.js";

export interface Surroundings {
  inputOf(input: Input): InputValue;
  log(text: string): void;
  /** Takes all that there is to say of what the function threw. */
  logThrown(text: string): void;
  /** The bucket that graphs keep their state in. */
  stateBucket(): Promise<Bucket>;
}

function logTo(write: (text: string) => void): Log {
  const at =
    (level: string) =>
    (...values: unknown[]): void =>
      write(`${level}${format(...values)}\n`);
  return Object.assign(at(""), { debug: at(""), info: at(""), warn: at("warning: "), error: at("error: ") });
}

function partitionOf({ partition: key, bounds }: Call): Context["partition"] {
  if (bounds)
    return {
      key,
      start: new Date(bounds.start_ms),
      end: new Date(bounds.end_ms),
      date: bounds.date,
    } as Context["partition"];
  if (key === "none") return { key };
  const get = (): never => {
    throw new TaskError(`the partition ${quote(key)} is not a time of this graph, so it has no start, end or date`);
  };
  return Object.defineProperties({ key }, { start: { get }, end: { get }, date: { get } });
}

export function failureOf(thrown: unknown, prefix = ""): Ending {
  if (thrown instanceof TaskError) return { kind: "failed", error: thrown.message, cause: "final" };
  return { kind: "failed", error: prefix + summaryOf(thrown), cause: isPermanent(thrown) ? "final" : "transient" };
}

export class Invocation {
  /** Each is made when it is first asked for, since most functions ask for none. */
  private aborting: AbortController | undefined;
  private ending: AbortController | undefined;
  private state: Context["state"] | undefined;
  private isOver = false;

  constructor(
    private readonly call: Call,
    private readonly surroundings: Surroundings,
  ) {}

  /** With the reasons that `AbortSignal.timeout` and `abort` give. */
  abort(timeout?: string): void {
    const [message, name] = timeout
      ? [`timed out after ${timeout}`, "TimeoutError"]
      : ["the task was stopped", "AbortError"];
    this.aborting ??= new AbortController();
    this.aborting.abort(new DOMException(message, name));
  }

  /** Never rejects. */
  async run(code: NodeCode | undefined): Promise<Ending> {
    const { output } = this.call;
    try {
      if (!(output === undefined ? code?.body : code?.schema)) {
        throw new TaskError(
          "its script did not make this node when it was loaded again; a script must build the same graph each time",
        );
      }
      const result =
        output === undefined
          ? await code?.body?.call(undefined, this.context())
          : new InputValue(output).read("output");
      const checked = code?.schema ? await code.schema["~standard"].validate(result) : { value: result };
      if (!("issues" in checked) || !checked.issues) return { kind: "succeeded", output: outputOf(checked.value) };
      throw new TaskError(
        `its output does not fit the schema: ${someOf(checked.issues.map((issue) => issueText(issue, "output")))}`,
      );
    } catch (thrown) {
      if (!(thrown instanceof TaskError) && !this.aborting?.signal.aborted)
        this.surroundings.logThrown(wholeOf(thrown));
      return failureOf(thrown);
    } finally {
      this.abandon();
    }
  }

  /** Ends its watches and locks, and refuses its later calls of `state`. */
  abandon(): void {
    this.isOver = true;
    this.ending?.abort(new StoreError("its task has ended; await each call before the function returns"));
  }

  private context(): Context {
    const { call, surroundings } = this;
    const inputs = call.inputs.map(([node, input]) => [node, surroundings.inputOf(input).read("inputs", node)]);
    const self = this;
    let log: Log | undefined;
    return {
      partition: partitionOf(call),
      inputs: Object.freeze(Object.fromEntries(inputs)),
      item: (call.item === undefined ? undefined : surroundings.inputOf(call.item).read("item")) as undefined,
      attempt: call.attempt,
      taskId: call.taskId,
      idempotencyKey: call.idempotencyKey,
      get signal() {
        self.aborting ??= new AbortController();
        return self.aborting.signal;
      },
      get log() {
        log ??= logTo(surroundings.log);
        return log;
      },
      get state() {
        self.ending ??= new AbortController();
        if (self.isOver) self.abandon();
        self.state ??= graphState(surroundings.stateBucket, call.graph, self.ending.signal);
        return self.state;
      },
    };
  }
}
