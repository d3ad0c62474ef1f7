// Implements `runGraph`: runs a graph on the real engine, and calls its functions in this process.

import { codeOf, type Draft, documentOf, draftOf, type NodeCode } from "../authoring/draft.js";
import { prepareRun } from "../control/prepare-run.js";
import { checkScript, scriptDefinition } from "../definition/script.js";
import { Foreground } from "../engine/foreground.js";
import { Invocation } from "../hosts/invoke.js";
import { InputValue } from "../hosts/values.js";
import { UserError } from "../model/errors.js";
import { type Graph, hasParts, nodeNamed } from "../model/graph.js";
import { parseValue } from "../model/json-value.js";
import { isDone } from "../model/kept.js";
import { keyOf, withKey } from "../model/keyed.js";
import { byName } from "../model/scope.js";
import type { Attempt, Ending, Execute } from "../model/task.js";
import { clauses } from "../model/text.js";
import { partitionIn } from "../model/timeline.js";
import { checkVars, type Vars } from "../model/vars.js";
import { withDeadline } from "../operators/deadline.js";
import { transient } from "../operators/output.js";
import { wholeOutput } from "../records/outputs.js";
import { openRecords } from "../records/records.js";
import { Runtime } from "../runtime/runtime.js";
import { checkOptions, graphsState } from "../state/checks.js";
import { MemoryStore } from "../store/memory/store.js";
import type { Store } from "../store/store.js";
import { systemClock } from "../system/clock.js";
import { whereabouts } from "../system/processes.js";
import { systemWorld } from "../system/world.js";

interface Options {
  readonly partition?: string | undefined;
  readonly stubs?: object | undefined;
  readonly vars?: object | undefined;
}

const slots = 16;
/** The time that a function gets to react to its signal. One that ignores it cannot be stopped in this process. */
const graceMs = 100;

function checked(draft: Draft): { graph: Graph; text: string } {
  const text = documentOf(draft);
  const { graph, errors } = checkScript(JSON.parse(text));
  if (errors.length === 0) return { graph, text };
  const lines = errors.map(({ message, hint }) => clauses(message, hint?.()));
  throw new UserError(`the graph has faults:\n  ${lines.join("\n  ")}`);
}

/** Replaces bodies with stubs, and keeps the edges. A stub value is the whole output, so `each` and `schema` go. */
function withStubs(draft: Draft, graph: Graph, stubs: object): Draft {
  const isSource = (name: string): boolean => graph.sources.some((source) => source.name === name);
  const byName = new Map(
    Object.entries(stubs).map(([name, stub]) => [isSource(name) ? name : nodeNamed(graph, name).name, stub]),
  );
  // No other graph exists to materialize a source, so it becomes an asset that returns its stub.
  const sources = graph.sources.map(({ name }) => {
    if (!byName.has(name)) throw new UserError(`the source ${name} needs a value: give runGraph stubs: { ${name}: … }`);
    return { kind: "asset" as const, name, options: {}, body: undefined, site: undefined };
  });
  const nodes = [...sources, ...draft.nodes].map((node) => {
    const { cwd, each, schema, writes, skipOn, after = [], ...options } = node.options as Record<string, unknown>;
    const unhurried = { ...options, retryDelay: "0s" };
    if (!byName.has(node.name as string))
      return { ...node, options: { ...unhurried, cwd, each, schema, writes, skipOn, after } };
    const stub = byName.get(node.name as string);
    if (typeof stub === "function") return { ...node, body: stub, options: { ...unhurried, each, schema, after } };
    return { ...node, body: () => stub, options: { ...unhurried, after: [after, each ?? []].flat() } };
  });
  return {
    ...draft,
    options: { ...(draft.options as object), trigger: undefined, refresh: undefined },
    nodes,
    sources: [],
  };
}

function executor(code: ReadonlyMap<unknown, NodeCode>, store: Store, runtime: Runtime): Execute {
  const bucket = store.bucket(graphsState.bucket, "expiring");

  /** The parsed inputs, which the members of a node share. */
  const parsed = new WeakMap<Attempt["inputs"], Map<string, InputValue>>();

  function parsedOnce({ inputs }: Attempt, text: string): InputValue {
    const values = parsed.get(inputs) ?? new Map<string, InputValue>();
    const value = values.get(text) ?? new InputValue(text);
    parsed.set(inputs, values.set(text, value));
    return value;
  }

  async function invoke(attempt: Attempt, output?: string): Promise<Ending> {
    const { params, signal } = attempt;
    const inputs = byName(attempt.inputs.upstreams).flatMap((each) =>
      each.output ? [[each.node, each.output] as const] : [],
    );
    const invocation = new Invocation(
      { ...attempt, attempt: attempt.number, inputs, output },
      {
        inputOf: (text) => (text === attempt.item ? new InputValue(text) : parsedOnce(attempt, String(text))),
        log: (text) => console.log(text.trimEnd()),
        // Tests often expect failures, and the result holds the error anyway.
        logThrown: () => {},
        stateBucket: async () => bucket,
      },
    );
    const timeout = params.operator === "function" ? params.timeout : undefined;
    const running = invocation.run(code.get(attempt.node));
    const ending = await withDeadline(systemClock, timeout?.ms ?? Infinity, signal, () => running);
    if (ending !== "timeout") return ending;
    invocation.abort(timeout?.text);
    await withDeadline(systemClock, graceMs, signal, () => running);
    invocation.abandon();
    return transient(`timed out after ${timeout?.text}`);
  }

  return async (attempt) => {
    if (attempt.params.operator === "function") return invoke(attempt);
    const ending = await runtime.execute({ ...attempt, script: undefined });
    return attempt.script && ending.kind === "succeeded" && ending.skips === undefined
      ? invoke(attempt, ending.output)
      : ending;
  };
}

function keyed({ keying, name }: Graph, partition: string): string {
  if (!keying || keyOf(partition) !== undefined) return partition;
  if ("listed" in keying) return withKey(partition, keying.listed[0]);
  throw new UserError(
    `${name} takes its keys from another graph, so give runGraph a partition such as "${partition}=KEY"`,
  );
}

export async function runInMemory(given: unknown, options: Options = {}): Promise<object> {
  const original = draftOf(given);
  if (!original) throw new UserError("runGraph takes one graph, as graph(…) gives it");
  checkOptions("runGraph's options", options, { partition: "string", stubs: "object", vars: "object" });
  const draft = withStubs(original, checked(original).graph, options.stubs ?? {});
  const { graph, text } = checked(draft);
  const definition = { ...scriptDefinition(text, graph, "memory"), warnings: async () => [] };
  const partition = keyed(graph, partitionIn(graph, options.partition ?? "latest", Date.now()));
  const vars = checkVars(graph, options.vars as Vars | undefined);

  const store = new MemoryStore(systemClock);
  const control = { records: openRecords(store), world: systemWorld() };
  const runtime = new Runtime({ env: control.world.env, onStray() {} });
  const stopping = new AbortController();
  try {
    await control.records.definitions.put(definition);
    const engine = await Foreground.start({
      ...control,
      places: { dir: process.cwd(), work: process.cwd() },
      execute: executor(codeOf(draft), store, runtime),
      slots: { each: slots, pools: {} },
      present: whereabouts,
      onFault: (fault) => stopping.abort(fault),
    });
    const prepare = async (): Promise<void> => void (await prepareRun(control, { definition, partition, vars }));
    const view = await engine.serveAndStop({ graph: graph.name, partition }, prepare, stopping.signal);
    const records = graph.nodes.flatMap((node) => view.currentRecordOf(node) ?? []);
    const succeeded = records.filter(isDone);
    const outputs = succeeded.map(async (record) => {
      const [node, output] = [nodeNamed(graph, record.node), parseValue(await wholeOutput(control.records, record))];
      return [
        [node.name, output],
        ...(hasParts(node) ? node.assets.map((asset) => [asset, (output as Vars)[asset]]) : []),
      ];
    });
    return {
      status: view.run.state,
      outputs: Object.fromEntries((await Promise.all(outputs)).flat()),
      skipped: graph.nodes.filter((node) => view.stateOf(node) === "skipped").map(({ name }) => name),
      errors: Object.fromEntries(records.flatMap(({ node, error }) => (error === undefined ? [] : [[node, error]]))),
    };
  } finally {
    await Promise.all([runtime.close(), store.close()]);
  }
}
