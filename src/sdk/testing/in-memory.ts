// Implements `runGraph`: runs a graph on the real engine, and calls its functions in this process.

import { type Graph, hasParts, nodeNamed } from "../../core/graph/graph.js";
import { checkVars, type Vars } from "../../core/graph/vars.js";
import { partitionKeyOf, withKey } from "../../core/partitions/partition-keys.js";
import { succeededWithData } from "../../core/runs/kept-outcomes.js";
import type { Attempt, AttemptResult, Execute } from "../../core/runs/task.js";
import { partitionIn } from "../../core/schedules/timeline.js";
import { sortUpstreams } from "../../core/templates/scope.js";
import { scriptDefinition, validateScript } from "../../definition/typescript/script.js";
import { Engine } from "../../engine/engine.js";
import { withDeadline } from "../../execution/deadline.js";
import { draftOf, draftToJson, type GraphDraft, type NodeCode, nodeCodeOf } from "../../execution/functions/draft.js";
import { Invocation } from "../../execution/functions/invoke.js";
import { InputValue } from "../../execution/functions/values.js";
import { transient } from "../../execution/output.js";
import { queueRunAlerts } from "../../features/alerts/queue.js";
import { prepareRun } from "../../features/runs/submit.js";
import { systemClock } from "../../platform/clock.js";
import { processLocation } from "../../platform/processes.js";
import { systemPlatform } from "../../platform/system-platform.js";
import { Runtime } from "../../runtime/runtime.js";
import { checkOptions, graphsState } from "../../state/validate.js";
import { MemoryStore } from "../../storage/memory/store.js";
import { openRecords } from "../../storage/records/records.js";
import { fullOutput } from "../../storage/records/trimmed-records.js";
import type { Store } from "../../storage/store.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { memoize } from "../../util/collections/memoize.js";
import { UserError } from "../../util/errors.js";
import { parseValue } from "../../util/json/values.js";
import { clauses } from "../../util/text.js";

interface Options {
  readonly partition?: string | undefined;
  readonly stubs?: object | undefined;
  readonly vars?: object | undefined;
}

const slots = 16;
/** The time that a function gets to react to its signal. One that ignores it cannot be stopped in this process. */
const graceMs = 100;

function validate(draft: GraphDraft): { graph: Graph; text: string } {
  const text = draftToJson(draft);
  const { graph, errors } = validateScript(JSON.parse(text));
  if (errors.length === 0) return { graph, text };
  const lines = errors.map(({ message, hint }) => clauses(message, hint?.()));
  throw new UserError(`the graph has errors:\n  ${lines.join("\n  ")}`);
}

/** Replaces bodies with stubs, and keeps the edges. A stub value is the whole output, so `each` and `schema` go. */
function withStubs(draft: GraphDraft, graph: Graph, stubs: object): GraphDraft {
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
    const withoutDelay = { ...options, retryDelay: "0s" };
    if (!byName.has(node.name as string))
      return { ...node, options: { ...withoutDelay, cwd, each, schema, writes, skipOn, after } };
    const stub = byName.get(node.name as string);
    if (typeof stub === "function") return { ...node, body: stub, options: { ...withoutDelay, each, schema, after } };
    return { ...node, body: () => stub, options: { ...withoutDelay, after: [after, each ?? []].flat() } };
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
    return attempt.script && result.kind === "succeeded" && result.skips === undefined
      ? invoke(attempt, result.output)
      : result;
  };
}

function withDefaultKey({ keying, name }: Graph, partition: string): string {
  if (!keying || partitionKeyOf(partition) !== undefined) return partition;
  if ("listed" in keying) return withKey(partition, keying.listed[0]);
  throw new UserError(
    `${name} takes its keys from another graph, so give runGraph a partition such as "${partition}=KEY"`,
  );
}

export async function runInMemory(given: unknown, options: Options = {}): Promise<object> {
  const original = draftOf(given);
  if (!original) throw new UserError("runGraph takes one graph, as graph(…) gives it");
  checkOptions("runGraph's options", options, { partition: "string", stubs: "object", vars: "object" });
  const draft = withStubs(original, validate(original).graph, options.stubs ?? {});
  const { graph, text } = validate(draft);
  const definition = { ...scriptDefinition(text, graph, "memory"), warnings: async () => [] };
  const partition = withDefaultKey(graph, partitionIn(graph, options.partition ?? "latest", Date.now()));
  const vars = checkVars(graph, options.vars as Vars | undefined);

  const store = new MemoryStore(systemClock);
  const app = { records: openRecords(store), platform: systemPlatform() };
  const runtime = new Runtime({ env: app.platform.env, onStray() {} });
  const stopping = new AbortController();
  try {
    await app.records.definitions.put(definition);
    const engine = await Engine.start({
      ...app,
      role: "run",
      execute: executor(nodeCodeOf(draft), store, runtime),
      slots: { each: slots, pools: {} },
      locate: processLocation,
      queueAlerts: queueRunAlerts,
      onError: (error) => stopping.abort(error),
    });
    const dirs = { dir: process.cwd(), work: process.cwd() };
    const prepare = () => prepareRun(app, { definition, partition, vars });
    const view = await engine.serveAndStop({ graph: graph.name, partition }, { dirs, prepare }, stopping.signal);
    const records = graph.nodes.flatMap((node) => view.currentRecordOf(node) ?? []);
    const succeeded = records.filter(succeededWithData);
    const outputs = succeeded.map(async (record) => {
      const [node, output] = [nodeNamed(graph, record.node), parseValue(await fullOutput(app.records, record))];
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
