// Implements `runGraph`: runs a graph on the real engine, and calls its functions in this process.

import type { Vars } from "../../core/graph/vars.js";
import type { Attempt, AttemptResult, Execute } from "../../core/runs/task.js";
import type { StoredTable } from "../../core/tables/description.js";
import { sortUpstreams } from "../../core/templates/scope.js";
import { withDeadline } from "../../execution/deadline.js";
import { draftOf, draftToJson, type NodeCode, nodeCodeOf } from "../../execution/functions/draft.js";
import { Invocation } from "../../execution/functions/invoke.js";
import { holdTable } from "../../execution/functions/tables/held.js";
import { withTables } from "../../execution/functions/tables/table.js";
import { InputValue } from "../../execution/functions/values.js";
import { transient } from "../../execution/output.js";
import { systemClock } from "../../platform/clock.js";
import type { Runtime } from "../../runtime/runtime.js";
import { runInMemory } from "../../runtime/test-run.js";
import { checkOptions } from "../../state/validate.js";
import type { Bucket } from "../../storage/contract/records.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { memoize } from "../../util/collections/memoize.js";
import { UserError } from "../../util/errors.js";
import { parseValue } from "../../util/json/values.js";

interface Options {
  readonly partition?: string | undefined;
  readonly partitionItem?: object | undefined;
  readonly stubs?: object | undefined;
  readonly vars?: object | undefined;
}

/** The time that a function gets to react to its signal. One that ignores it cannot be stopped in this process. */
const graceMs = 100;

function executor(code: ReadonlyMap<unknown, NodeCode>, bucket: Bucket, runtime: Runtime): Execute {
  const parse = (text: string) => new InputValue(text);
  /** The members of a node share their inputs, so each is parsed once. */
  const parsers = new WeakMap<Attempt["inputs"], typeof parse>();

  async function invoke(attempt: Attempt, output?: string): Promise<AttemptResult> {
    const { params, signal } = attempt;
    const inputs = sortUpstreams(attempt.inputs.upstreams).flatMap((each) =>
      each.output ? [[each.node, each.output] as const] : [],
    );
    const parseInput = getOrCreate(parsers, attempt.inputs, () => memoize(parse));
    const invocation = new Invocation(
      { ...attempt, attempt: attempt.number, inputs, output },
      {
        inputOf: (text) => (text === attempt.item ? parse(text) : parseInput(String(text))),
        log: (text) => console.log(text.trimEnd()),
        // Tests often expect failures, and the result has the error anyway.
        logThrown: () => {},
        stateBucket: async () => bucket,
        throttleLink: () => ({
          take: (call, pool) => attempt.throttle.take(call, pool, attempt.log),
          used: (call) => attempt.throttle.used(call),
        }),
      },
    );
    const timeout = params.operator === "function" ? params.timeout : undefined;
    const running = invocation.run(code.get(attempt.node));
    const result = await withDeadline(systemClock, timeout?.ms ?? Infinity, signal, () => running);
    if (result !== "timeout") return result;
    invocation.abort(timeout?.text);
    await withDeadline(systemClock, graceMs, signal, () => running);
    invocation.abandon();
    return transient(`timed out after ${timeout?.text}`);
  }

  return async (attempt) => {
    if (attempt.params.operator === "function") return invoke(attempt);
    const result = await runtime.execute({ ...attempt, script: undefined });
    if (!attempt.script || result.kind !== "succeeded" || result.skips !== undefined) return result;
    const checked = await invoke(attempt, result.output);
    return checked.kind === "succeeded" ? { ...checked, tables: result.tables } : checked;
  };
}

export async function runDraft(given: unknown, options: Options = {}): Promise<object> {
  const draft = draftOf(given);
  if (!draft) throw new UserError("runGraph takes one graph, as graph(…) gives it");
  checkOptions("runGraph's options", options, {
    partition: "string",
    partitionItem: "object",
    stubs: "object",
    vars: "object",
  });
  const code = nodeCodeOf(draft);
  const stubs = new Map<string, "output" | "function">();
  for (const [name, stub] of Object.entries(options.stubs ?? {})) {
    const isFunction = typeof stub === "function";
    stubs.set(name, isFunction ? "function" : "output");
    code.set(
      name,
      isFunction ? { body: stub, schema: code.get(name)?.schema } : { body: () => stub, schema: undefined },
    );
  }
  let outputs = {};
  const outcome = await runInMemory({
    document: JSON.parse(draftToJson(draft)),
    folder: process.cwd(),
    partition: options.partition,
    partitionItem: options.partitionItem && JSON.stringify(options.partitionItem),
    vars: options.vars as Vars | undefined,
    stubs,
    executor: (runtime, state) => executor(code, state, runtime),
    readOutputs(texts, folder) {
      const hold = (table: StoredTable) => holdTable(table, folder);
      outputs = Object.fromEntries(texts.map(([name, text]) => [name, withTables(parseValue(text), hold)]));
    },
  });
  return { ...outcome, outputs };
}
