// Runs a script's graph on the real engine with a store in memory, for `runGraph` and `run_graph`. The test's own
// process calls the functions.

import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type AssetSource, type Graph, hasParts, nodeNamed } from "../core/graph/graph.js";
import { checkVars, type Vars } from "../core/graph/vars.js";
import { keyOfItem } from "../core/partitions/key-list.js";
import { partitionKeyHint, partitionKeyOf, timeOf, withKey } from "../core/partitions/partition-keys.js";
import { noRateError } from "../core/pools/rate.js";
import { storeKeys } from "../core/records/store-keys.js";
import { succeededWithData } from "../core/runs/kept-outcomes.js";
import type { Execute } from "../core/runs/task.js";
import { partitionIn } from "../core/schedules/timeline.js";
import type { Definition } from "../definition/definition.js";
import { validateWithQueries } from "../definition/script/queries.js";
import { type ScriptDocument, type ScriptNode, scriptDefinition, validateScript } from "../definition/script/script.js";
import { wordingOf } from "../definition/script/wording.js";
import { Engine } from "../engine/engine.js";
import { queueRunAlerts } from "../features/alerts/queue.js";
import { prepareRun } from "../features/runs/submit.js";
import { systemClock } from "../platform/clock.js";
import { processLocation } from "../platform/processes.js";
import { systemPlatform } from "../platform/system-platform.js";
import { graphsState } from "../state/validate.js";
import type { Bucket } from "../storage/contract/records.js";
import { MemoryStore } from "../storage/memory/store.js";
import { openRecords } from "../storage/records/records.js";
import { fullOutput } from "../storage/records/trimmed-records.js";
import { FolderTables } from "../storage/tables/folder.js";
import { UserError } from "../util/errors.js";
import { canonicalJson, type Json, jsonNull, memberMap } from "../util/json/text.js";
import { clauses } from "../util/text.js";
import { Runtime } from "./runtime.js";
import { withSharedSources } from "./test-batches.js";

export interface TestRun {
  readonly document: ScriptDocument;
  /** `graph.dir`. */
  readonly folder: string;
  readonly partition: string | undefined;
  /** The JSON of the object whose `id` is the run's partition key. */
  readonly partitionItem: string | undefined;
  readonly vars: Vars | undefined;
  /** For each stubbed node or source, whether the stub is its whole output or replaces its function. */
  readonly stubs: ReadonlyMap<string, "output" | "function">;
  /** Returns what runs the attempts. It leaves operators to the runtime. */
  executor(runtime: Runtime, state: Bucket, graph: Graph): Execute;
  /** Gets the outputs while the files of their tables still exist. */
  readOutputs?(outputs: TestOutcome["outputs"], tablesFolder: string): void | Promise<void>;
}

export interface TestOutcome {
  readonly status: string;
  readonly outputs: readonly (readonly [name: string, output: Json])[];
  readonly skipped: readonly string[];
  readonly errors: Readonly<Record<string, string>>;
}

const slots = 16;

function validated(document: ScriptDocument): Graph {
  const { graph, errors } = validateScript(document);
  if (errors.length === 0) return graph;
  const lines = errors.map(({ message, hint }) => clauses(message, hint?.()));
  throw new UserError(`the graph has errors:\n  ${lines.join("\n  ")}`);
}

/** Replaces bodies with stubs, and keeps the edges. A stub value is the whole output, so `each`, `batch` and `schema` go. */
function withStubs(document: ScriptDocument, stubs: TestRun["stubs"]): ScriptDocument {
  const graph = validated(document);
  const { key } = wordingOf(document.language);
  for (const name of stubs.keys()) if (!graph.sources.some((source) => source.name === name)) nodeNamed(graph, name);
  // No other graph exists to materialize a source, so it becomes an asset that returns its stub.
  const isAbsent = ({ name, isOptional }: AssetSource): boolean => isOptional && !stubs.has(name);
  const sources = graph.sources
    .filter((source) => !isAbsent(source))
    .map(({ name }): ScriptNode => {
      const example = document.language ? `run_graph stubs={"${name}": …}` : `runGraph stubs: { ${name}: … }`;
      if (!stubs.has(name)) throw new UserError(`the source ${name} needs a value: give ${example}`);
      return { kind: "asset", name, options: {}, body: undefined };
    });
  const nodes = [...sources, ...document.nodes].map((node) => {
    const given: Record<string, unknown> = { ...(node.options as object), [key("retry_delay")]: "0s" };
    const stub = stubs.get(node.name as string);
    if (!stub) return { ...node, options: given };
    const { cwd, writes, [key("skip_on")]: skipOn, ...options } = given;
    // The edges of a query come from its text.
    if (node.facts) options.consumes = [options.consumes ?? [], node.facts.tables.map(([name]) => name)].flat();
    if (stub === "function") return { ...node, body: "function", options };
    const { each = [], schema, after = [], batch, [key("partition_by")]: by, ...rest } = options;
    return { ...node, body: "function", options: { ...rest, after: [after, each].flat() } };
  });
  // An optional source without a stub stays a source, and never comes.
  const absent = graph.sources.filter(isAbsent).map(({ name }) => ({ name, options: { optional: true } }));
  const { trigger, refresh, debounce, ...options } = document.graph as Record<string, unknown>;
  const pools = graph.pools?.flatMap(({ pool, limit }) => (limit === undefined ? [] : [[pool, { limit }]]));
  return { ...document, graph: { ...options, pools: Object.fromEntries(pools ?? []) }, nodes, sources: absent };
}

/** Keeps rates and a server's wish from delaying a test. `throttle` still refuses a pool that has no rate. */
function withoutWaits(execute: Execute, { pools = [] }: Graph): Execute {
  const rated = pools.flatMap(({ pool, rate }) => (rate === undefined ? [] : pool));
  const take = async (_: number, pool: string) => (rated.includes(pool) ? undefined : noRateError(pool, rated));
  return async (attempt) => {
    const result = await execute({ ...attempt, throttle: { hasStartTurns: false, started() {}, used() {}, take } });
    return result.kind === "failed" ? { ...result, retryAfterMs: undefined } : result;
  };
}

function withDefaultKey({ keying, name }: Graph, partition: string, item: Json | undefined): string {
  if (item !== undefined) {
    const key = keyOfItem(item);
    if (!keying) throw new UserError(`${name} has no partition keys, so its runs have no item`);
    if (key === undefined) throw new UserError(`the partition's item has no valid "id"; ${partitionKeyHint}`);
    if (key === (partitionKeyOf(partition) ?? key)) return withKey(timeOf(partition), key);
    throw new UserError(`the partition ${partition} has another key than its item, whose "id" is ${key}`);
  }
  if (!keying || partitionKeyOf(partition) !== undefined) return partition;
  if ("listed" in keying) return withKey(partition, keying.listed[0]);
  throw new UserError(`${name} takes its keys from another graph, so give a partition such as "${partition}=KEY"`);
}

/** @throws UserError if the graph is invalid. */
export async function runInMemory(test: TestRun): Promise<TestOutcome> {
  const store = new MemoryStore(systemClock);
  const openTables = async () => new FolderTables(tables, true);
  const app = { records: openRecords(store), platform: { ...systemPlatform(), openTables } };
  const state = store.bucket(graphsState.bucket, "expiring");
  const runtime = new Runtime({ env: app.platform.env, state, onStray() {} });
  const stopping = new AbortController();
  const file = `${test.folder}/the graph`;
  const tables = join(tmpdir(), `freshet-tables-${randomUUID()}`);
  try {
    const given = (await validateWithQueries(file, test.document, runtime.parseQueries)).document;
    const document = withStubs(given, test.stubs);
    const [graph, written] = [validated(document), validated(given)];
    const item = test.partitionItem === undefined ? undefined : canonicalJson(test.partitionItem);
    const partition = withDefaultKey(graph, partitionIn(graph, test.partition ?? "latest", Date.now()), item);
    const vars = checkVars(graph, test.vars);
    await app.records.tables.put(storeKeys.tables, { location: tables, id: "test" });
    const bundle = document.language ? undefined : "memory";
    const own: Definition = { ...scriptDefinition(JSON.stringify(document), graph, bundle), warnings: async () => [] };
    // A Python test calls every Python function itself.
    const definition = document.language ? own : await runtime.withPython(file, own);
    await app.records.definitions.put(definition);
    const engine = await Engine.start({
      ...app,
      role: "run",
      execute: withoutWaits(withSharedSources(test.executor(runtime, state, graph), written), written),
      tableWorker: runtime.tableWorker,
      slots: { each: slots, pools: {}, isDefault: true },
      locate: processLocation,
      queueAlerts: queueRunAlerts,
      onError: (error) => stopping.abort(error),
    });
    const dirs = { dir: test.folder, work: process.cwd() };
    const prepare = () => prepareRun(app, { definition, partition, item, vars });
    const view = await engine.serveAndStop({ graph: graph.name, partition }, { dirs, prepare }, stopping.signal);
    const records = graph.nodes.flatMap((node) => view.currentRecordOf(node) ?? []);
    const outputs = records.filter(succeededWithData).map(async (record) => {
      const [node, output] = [nodeNamed(graph, record.node), await fullOutput(app.records, record)];
      const parts = hasParts(node) ? memberMap(output) : undefined;
      const ofAssets = parts ? node.assets.map((asset) => [asset, parts.get(asset) ?? jsonNull] as const) : [];
      return [[node.name, output] as const, ...ofAssets];
    });
    const texts = (await Promise.all(outputs)).flat();
    await test.readOutputs?.(texts, tables);
    return {
      status: view.run.state,
      outputs: texts,
      skipped: graph.nodes.filter((node) => view.stateOf(node) === "skipped").map(({ name }) => name),
      errors: Object.fromEntries(records.flatMap(({ node, error }) => (error === undefined ? [] : [[node, error]]))),
    };
  } finally {
    await Promise.all([runtime.close(), store.close()]);
    await rm(tables, { recursive: true, force: true });
  }
}
