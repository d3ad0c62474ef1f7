// Loads graph files and executes tasks. The launcher, runners and operators each start when first needed.
import { dirname, resolve } from "node:path";
import { callsFunction } from "../core/graph/operators.js";
import type { Environment } from "../core/platform.js";
import type { Directories } from "../core/records/records.js";
import { type Attempt, type AttemptResult, withTrace } from "../core/runs/task.js";
import type { TableWorker } from "../core/tables/ports.js";
import { type Definition, isScript } from "../definition/definition.js";
import { readGraphFile } from "../definition/load/file.js";
import type { ParseQueries } from "../definition/sql/loading.js";
import type { EngineOptions } from "../engine/engine.js";
import type { RunnerPool } from "../execution/functions/runner-pool.js";
import { Launcher } from "../execution/launcher/launcher.js";
import type { Operators } from "../execution/operators/operators.js";
import type { PythonPool } from "../execution/python/pool.js";
import type { SqlClient } from "../execution/sql/client.js";
import { mayHaveQueries } from "../execution/sql/spawn.js";
import type { WebhookRequest, WebhookResult } from "../features/alerts/message.js";
import type { WebhookClient } from "../features/alerts/webhook.js";
import type { LineageReporter } from "../features/lineage/openlineage.js";
import { systemClock } from "../platform/clock.js";
import { version } from "../platform/version.js";
import type { Bucket } from "../storage/contract/records.js";
import type { StoreAddress } from "../storage/location.js";
import { inheritableEnv } from "../storage/nats-address.js";
import { UsageError } from "../util/errors.js";
import { clauses, didYouMean, quote, someOf } from "../util/text.js";

export interface RuntimeOptions {
  readonly env: Environment;
  /** The store that tasks use. Absent where no task will run. */
  readonly store?: StoreAddress;
  /** The graphs' State, for Python functions, where the store has no address. */
  readonly state?: Bucket;
  /** Lets tasks inherit the credentials of a NATS store. */
  readonly sharesCredentials?: boolean;
  /** Receives what a graph's code prints outside any task, with secrets masked. */
  readonly onStray: (text: string) => void;
  /** Defaults to `onStray`. */
  readonly onWarning?: (message: string) => void;
}

export function dirsOf(file: string): Directories {
  return { dir: dirname(resolve(file)), work: process.cwd() };
}

/** Returns the definition called `name`, or all of them without a name. @throws UsageError */
export function graphsNamed(file: string, definitions: readonly Definition[], name: string | undefined): Definition[] {
  const picked = definitions.filter(({ graph }) => graph.name === (name ?? graph.name));
  if (picked.length > 0 || name === undefined) return picked;
  const names = definitions.map(({ graph }) => graph.name);
  throw new UsageError(
    clauses(`${file} has no graph ${quote(name)}`, didYouMean(name, names) ?? `it has ${someOf(names, 8)}`),
  );
}

/** Returns the only definition. @throws UsageError if there are several; `how` tells the user how to pick one. */
export function onlyGraph(file: string, definitions: readonly Definition[], how: string): Definition {
  const [first, second] = definitions;
  if (first && !second) return first;
  const names = definitions.map(({ graph }) => graph.name);
  throw new UsageError(`${file} has the graphs ${someOf(names, 8)}; pick one with ${how}`);
}

/** Returns the result of a node's schema, with what the node's body has used. */
function afterBody(body: Extract<AttemptResult, { kind: "succeeded" }>, checked: AttemptResult): AttemptResult {
  return withTrace(
    checked.kind === "succeeded" ? { ...checked, usedVars: body.usedVars, tables: body.tables } : checked,
    body.trace,
  );
}

export class Runtime {
  private startedLauncher?: Launcher;
  private runners?: Promise<RunnerPool>;
  private pythonRunners?: Promise<PythonPool>;
  private operators?: Promise<Operators>;
  private sql?: Promise<SqlClient>;
  private webhooks?: Promise<WebhookClient>;
  private lineage?: Promise<LineageReporter | undefined>;

  constructor(private readonly options: RuntimeOptions) {}

  launcher(): Launcher {
    const { env, store, sharesCredentials } = this.options;
    const shared = sharesCredentials && store?.kind === "nats" ? store : undefined;
    // Only the tasks of a branch get its name. A graph that could read it while it loads would differ when promoted.
    const { FRESHET_BRANCH: _, ...own } = env;
    // FRESHET_STORE is replaced, because its own value may hold a password.
    this.startedLauncher ??= new Launcher({
      ...inheritableEnv(own, shared),
      ...(store && { FRESHET_STORE: store.location }),
    });
    return this.startedLauncher;
  }

  /** Loads a graph file with its shipped files. @throws DefinitionError with all of the file's diagnostics. */
  async load(file: string): Promise<Definition[]> {
    const withFiles = async (definition: Definition) =>
      definition.graph.files.length > 0
        ? (await import("../definition/shipping.js")).attachShippedFiles(file, definition)
        : definition;
    const definitions: Definition[] = [];
    for (const definition of await this.read(file)) definitions.push(await this.withPython(file, definition));
    return Promise.all(definitions.map(withFiles));
  }

  /** Adds the code of the nodes with the operator `python`, unless a definition has it. @throws DefinitionError */
  async withPython(file: string, definition: Definition): Promise<Definition> {
    const { python, nodes } = definition.graph;
    if (python || !nodes.some(({ params }) => params.operator === "python")) return definition;
    const [{ withPythonFunctions }, pool] = await Promise.all([
      import("../execution/python/inspect.js"),
      this.openPythonRunners(),
    ]);
    return withPythonFunctions(file, definition, dirsOf(file), pool);
  }

  private async read(file: string): Promise<Definition[]> {
    const bytes = readGraphFile(file);
    const { parseQueries } = this;
    if (!isScript(file))
      return [await (await import("../definition/toml/parse.js")).parseDefinition(file, bytes, { parseQueries })];
    const source = Buffer.from(bytes).toString();
    // DuckDB starts while the script loads.
    if (mayHaveQueries(source)) void this.openSql().then((sql) => sql.start(process.cwd()));
    this.launcher();
    if (file.endsWith(".py")) {
      const [{ loadPythonGraphs }, pool] = await Promise.all([
        import("../execution/python/graph-file.js"),
        this.openPythonRunners(),
      ]);
      return loadPythonGraphs(file, source, dirsOf(file), pool, parseQueries);
    }
    const [{ inspectScript }, runners] = await Promise.all([
      import("../execution/functions/inspect.js"),
      this.openRunners(),
    ]);
    return inspectScript(file, dirsOf(file), runners, this.options.env, parseQueries);
  }

  readonly parseQueries: ParseQueries = async (texts) => (await this.openSql()).parse(texts, process.cwd());

  readonly tableWorker: TableWorker = {
    seal: async (...request) => (await this.openSql()).seal(...request),
    split: async (...request) => (await this.openSql()).split(...request),
    merge: async (...request) => (await this.openSql()).merge(...request),
  };

  readonly execute = async (attempt: Attempt): Promise<AttemptResult> => {
    const { script, python, params } = attempt;
    if (script && params.operator === "function") return (await this.openRunners()).run(attempt, script);
    const isPythonCall = python && callsFunction(params);
    const result = await (isPythonCall
      ? (await this.openPythonRunners()).run(attempt, python)
      : params.operator === "sql"
        ? (await import("../execution/sql/operator.js")).runSql(
            { ...attempt, params },
            await this.openSql(),
            systemClock,
          )
        : (await this.openOperators()).execute(attempt));
    if (result.kind !== "succeeded" || result.skips !== undefined) return result;
    // A schema in another process than the body's.
    if (script) return afterBody(result, await (await this.openRunners()).run(attempt, script, result.output));
    if (!python || isPythonCall) return result;
    return afterBody(result, await (await this.openPythonRunners()).run(attempt, python, result.output));
  };

  readonly post = async (post: WebhookRequest): Promise<WebhookResult> => {
    this.webhooks ??= import("../features/alerts/webhook.js").then(
      ({ WebhookClient }) => new WebhookClient(systemClock, this.options.env),
    );
    return (await this.webhooks).post(post);
  };

  /** Returns the run observer that sends lineage events, if a collector is configured. */
  async observer(): Promise<EngineOptions["observer"]> {
    const { env, onStray, onWarning = (message) => onStray(`warning: ${message}\n`) } = this.options;
    if (!env.OPENLINEAGE_URL) return undefined;
    this.lineage ??= import("../features/lineage/openlineage.js").then(({ openLineage }) =>
      openLineage(env, version, this.post, onWarning),
    );
    return (await this.lineage)?.listener;
  }

  /** Waits until the lineage events so far are sent, or the collector has stopped taking them. */
  async sendLineage(): Promise<void> {
    await (await this.lineage)?.flush();
  }

  async close(): Promise<void> {
    await (await this.lineage)?.close();
    await (await this.webhooks)?.close();
    await (await this.operators)?.close();
    await Promise.all([(await this.runners)?.close(), (await this.pythonRunners)?.close()]);
    await Promise.all([(await this.sql)?.close(), this.startedLauncher?.close()]);
  }

  openSql(): Promise<SqlClient> {
    this.sql ??= import("../execution/sql/client.js").then(
      ({ SqlClient }) => new SqlClient(inheritableEnv(this.options.env, undefined)),
    );
    return this.sql;
  }

  private openRunners(): Promise<RunnerPool> {
    const { store, onStray } = this.options;
    this.runners ??= import("../execution/functions/runner-pool.js").then(
      ({ RunnerPool }) => new RunnerPool({ launcher: this.launcher(), store, onStray }),
    );
    return this.runners;
  }

  private openPythonRunners(): Promise<PythonPool> {
    const { store, state, onStray } = this.options;
    this.pythonRunners ??= import("../execution/python/pool.js").then(
      ({ PythonPool }) => new PythonPool({ launcher: this.launcher(), store, state, onStray }),
    );
    return this.pythonRunners;
  }

  private openOperators(): Promise<Operators> {
    const { store, env } = this.options;
    this.operators ??= import("../execution/operators/operators.js").then(({ createOperators }) =>
      createOperators({ launcher: this.launcher(), clock: systemClock, store: store?.location ?? "" }, env),
    );
    return this.operators;
  }
}
