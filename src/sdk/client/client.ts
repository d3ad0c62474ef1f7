// The client that `open` returns. Like the CLI, it is a thin layer over the features' operations.

import { setMaxListeners } from "node:events";
import { resolve } from "node:path";
import { nodeNamed } from "../../core/graph/graph.js";
import { checkVars, refuseSecretsIn } from "../../core/graph/vars.js";
import { limits } from "../../core/limits.js";
import { slotsFrom } from "../../core/records/records.js";
import { checkSelection } from "../../core/runs/selection.js";
import { partitionIn } from "../../core/schedules/timeline.js";
import type { AppContext } from "../../features/context.js";
import { graphStatuses } from "../../features/graphs/status.js";
import { withGraphNames } from "../../features/renames/graph-naming.js";
import { admitRuns } from "../../features/runs/admit.js";
import { cancelAndFinalize } from "../../features/runs/cancel.js";
import { findRun, resolveRunName } from "../../features/runs/find.js";
import { outputOf } from "../../features/runs/history.js";
import type { Receipt } from "../../features/runs/operation.js";
import { rerun } from "../../features/runs/rerun.js";
import { partitionSummaries } from "../../features/runs/run-lists.js";
import { start } from "../../features/runs/start.js";
import { runStatus, statusOf } from "../../features/runs/status.js";
import { prepareRun } from "../../features/runs/submit.js";
import { Planner } from "../../features/staleness/planner.js";
import { platformFor } from "../../runtime/platform.js";
import { dirsOf, graphsNamed, onlyGraph, Runtime } from "../../runtime/runtime.js";
import { startEngine } from "../../runtime/start.js";
import { checkNatsOptions } from "../../state/declaration.js";
import { onAbort } from "../../state/signals.js";
import { checkKind, checkOptions } from "../../state/validate.js";
import { locateProgramStore, type StoreAddress } from "../../storage/location.js";
import { withPresentNames } from "../../storage/records/names.js";
import { UserError } from "../../util/errors.js";
import { ClientStore } from "./client-store.js";
import { outputWithTables } from "./output-tables.js";
import type { Client, OpenOptions, RunOptions, RunStatus } from "./types.js";

const runsListed = 20;

function checkRunOptions(file: string, options: RunOptions): void {
  checkKind("the file's path", file, "string");
  checkOptions("run's options", options, {
    partition: "string",
    graph: "string",
    only: "any",
    rerun: "any",
    stale: "boolean",
    retryFailed: "boolean",
    all: "boolean",
    takeAssets: "boolean",
    force: "boolean",
    concurrency: "number",
    pools: "object",
    vars: "object",
    signal: "object",
  });
  for (const list of ["only", "rerun"] as const) {
    if (!Array.isArray(options[list] ?? []))
      throw new UserError(`${list} in run's options must be an array of nodes' names`);
  }
  for (const slots of [options.concurrency ?? 1, ...Object.values(options.pools ?? {})]) {
    if (Number.isInteger(slots) && slots >= 1 && slots <= limits.slots) continue;
    throw new UserError(`a pool has from 1 to ${limits.slots} slots, not ${slots}`);
  }
}

async function run(
  shared: AppContext,
  store: StoreAddress,
  file: string,
  options: RunOptions,
  closed: AbortSignal,
): Promise<RunStatus> {
  checkRunOptions(file, options);
  // A new platform, so that the run sees the current environment variables. Open tables have a folder each, so they are shared.
  const opened = { ...shared, platform: { ...platformFor(store), openTables: shared.platform.openTables } };
  const stopping = new AbortController();
  const onError = (reason: unknown): void => stopping.abort(reason);
  const listeners = [onAbort(options.signal, onError), onAbort(closed, onError)];
  const runtime = new Runtime({ env: { ...process.env }, store, onStray: (text) => void process.stderr.write(text) });
  try {
    stopping.signal.throwIfAborted();
    const stopped = new Promise<never>((_, reject) => onAbort(stopping.signal, reject));
    const definitions = await Promise.race([runtime.load(file), stopped]);
    const given = onlyGraph(file, graphsNamed(file, definitions, options.graph), "the option graph");
    const { graph } = given;
    checkSelection(graph, options);
    refuseSecretsIn(checkVars(graph, options.vars), graph.secrets, { ...process.env });
    const typed = partitionIn(graph, options.partition ?? "latest", Date.now());
    if (graph.keying && !typed.includes("="))
      throw new UserError(
        `${graph.name} has keys, and run executes only one of them; give a partition such as ${typed}=KEY`,
      );
    stopping.signal.throwIfAborted();
    const dirs = dirsOf(file);
    const app = await withGraphNames(opened, [graph], { by: "run", force: options.force });
    const { definition, partitions } = await admitRuns(app, given, dirs, [typed], options);
    const [partition = typed] = partitions;
    const slots = slotsFrom(options.concurrency, options.pools ?? {});
    const engine = await startEngine(runtime, { ...app, role: "run", slots, onError });
    const request = { ...options, definition, partition, file: resolve(file), work: dirs.work };
    let wasActive = false;
    const prepare = async (): Promise<void> => {
      wasActive =
        (await prepareRun(app, { ...request, planner: new Planner(app, definition.graph, dirs) })).run.state ===
        "active";
    };
    const view = await engine.serveAndStop({ graph: graph.name, partition }, { dirs, prepare }, stopping.signal);
    // The run may have kept a definition from before a rename.
    const isRenamed = (await withPresentNames(app.records, view.graph)) !== view.graph;
    const status = await (isRenamed ? statusOf(app, view.ref) : runStatus(app, view));
    // The caller must not take the earlier results for those that it asked for.
    return wasActive && view.run.restored ? { ...status, state: "cancelled" } : status;
  } finally {
    for (const remove of listeners) remove();
    await runtime.close();
  }
}

function outcomeOrThrow({ outcome }: Receipt): Receipt["outcome"] {
  if (outcome.kind === "refused") throw new UserError(outcome.reason);
  return outcome;
}

export async function openClient(options: OpenOptions = {}): Promise<Client> {
  checkOptions("open's options", options, { store: "string", nats: "object" });
  checkNatsOptions(options.nats);
  const address = locateProgramStore(options.store, options.nats);
  const closing = new AbortController();
  const store = new ClientStore(address, closing.signal);
  await store.connect();
  // Each run adds a listener.
  setMaxListeners(0, closing.signal);
  const calls = new Set<Promise<unknown>>();

  /** Runs `work` after checking that `names` are strings. `close` waits for the work to finish. */
  async function call<T>(
    access: "read" | "write",
    names: Readonly<Record<string, unknown>>,
    work: (app: AppContext) => Promise<T>,
  ): Promise<T> {
    closing.signal.throwIfAborted();
    for (const [what, name] of Object.entries(names)) checkKind(`the ${what}`, name, "string");
    const working = store.use(access, work);
    calls.add(working);
    return working.finally(() => calls.delete(working));
  }

  function status(graph?: string, partition?: string): Promise<unknown> {
    if (graph === undefined) return call("read", {}, (app) => graphStatuses(app));
    if (partition === undefined)
      return call("read", { graph }, (app) => partitionSummaries(app, graph, undefined, runsListed));
    return call("read", { graph, partition }, async (app) =>
      statusOf(app, await resolveRunName(app, graph, partition)),
    );
  }

  return {
    run: (file, runOptions = {}) => call("write", {}, (app) => run(app, address, file, runOptions, closing.signal)),
    start: (graph, given = "latest", startOptions) =>
      call("write", { graph }, async (app) => {
        const partitions = [given].flat();
        checkOptions("start's options", startOptions, { stale: "boolean", vars: "object" });
        for (const partition of partitions) checkKind("a partition", partition, "string");
        const outcome = outcomeOrThrow(await start(app, graph, partitions, startOptions));
        return outcome.kind === "started" ? [...outcome.partitions] : [];
      }),
    rerun: (graph, partition, node, rerunOptions) =>
      call("write", { graph, partition, node }, async (app) => {
        checkOptions("rerun's options", rerunOptions, { latest: "boolean", vars: "object" });
        const outcome = outcomeOrThrow(
          await rerun(app, await resolveRunName(app, graph, partition), node, rerunOptions),
        );
        return outcome.kind === "rerun" ? outcome.run_id : "";
      }),
    cancel: (graph, partition) =>
      call(
        "write",
        { graph, partition },
        async (app) => void outcomeOrThrow(await cancelAndFinalize(app, await resolveRunName(app, graph, partition))),
      ),
    status: status as Client["status"],
    output: <T>(graph: string, partition: string, node: string, which?: { readonly rerun?: number | undefined }) =>
      call("read", { graph, partition, node }, async (app) => {
        checkOptions("output's options", which, { rerun: "number" });
        const view = await findRun(app, graph, partition);
        const { output } = await outputOf(app, view, nodeNamed(view.graph, node), which?.rerun);
        return (await outputWithTables(app, node, output)) as T;
      }),
    async close() {
      closing.abort(new UserError("the client was closed; its unfinished runs can be resumed"));
      await Promise.allSettled(calls);
      await store.close();
    },
  };
}
