// The client that `open` returns. Like the CLI, it is a thin layer over the features' operations.

import { setMaxListeners } from "node:events";
import { resolve } from "node:path";
import { admit } from "../control/admit.js";
import type { Control } from "../control/control.js";
import { findRun, nameRun } from "../control/find.js";
import { graphStatuses } from "../control/graph-status.js";
import { outputOf } from "../control/history.js";
import { Planner } from "../control/plan.js";
import { prepareRun } from "../control/prepare-run.js";
import { rerun } from "../control/rerun.js";
import { partitionSummaries } from "../control/run-lists.js";
import { start } from "../control/start.js";
import { runStatus, statusOf } from "../control/status.js";
import type { Receipt } from "../control/verb.js";
import { cancelAndWindUp } from "../engine/wind-up.js";
import { UserError } from "../model/errors.js";
import { nodeNamed } from "../model/graph.js";
import { parseValue } from "../model/json-value.js";
import { limits } from "../model/limits.js";
import { checkSelection } from "../model/remake.js";
import { partitionIn } from "../model/timeline.js";
import { checkVars, refuseSecretsIn } from "../model/vars.js";
import { openRecords, recordsBucket } from "../records/records.js";
import { checkWhole } from "../records/restoring.js";
import { startForeground } from "../runtime/foreground.js";
import { graphsNamed, onlyGraph, placesOf, Runtime } from "../runtime/runtime.js";
import { worldFor } from "../runtime/world.js";
import { checkKind, checkOptions } from "../state/checks.js";
import { checkNatsOptions } from "../state/declaration.js";
import { onAbort } from "../state/signals.js";
import { locateProgramStore, openStore, type StoreAddress } from "../store/location.js";
import type { Client, OpenOptions, RunOptions, RunStatus } from "./client-types.js";

const runsListed = 20;

function checkRunOptions(file: string, options: RunOptions): void {
  checkKind("the file's path", file, "string");
  const flags = {
    stale: "boolean",
    retryFailed: "boolean",
    all: "boolean",
    takeAssets: "boolean",
    force: "boolean",
  } as const;
  const names = { partition: "string", graph: "string", only: "any", rerun: "any" } as const;
  checkOptions("run's options", options, {
    ...names,
    ...flags,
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
  shared: Control,
  store: StoreAddress,
  file: string,
  options: RunOptions,
  closed: AbortSignal,
): Promise<RunStatus> {
  checkRunOptions(file, options);
  // A new platform, so that the run sees the current environment variables.
  const control = { ...shared, world: worldFor(store) };
  const stopping = new AbortController();
  const onFault = (reason: unknown): void => stopping.abort(reason);
  const listeners = [onAbort(options.signal, onFault), onAbort(closed, onFault)];
  const runtime = new Runtime({ env: { ...process.env }, store, onStray: (text) => void process.stderr.write(text) });
  try {
    stopping.signal.throwIfAborted();
    const stopped = new Promise<never>((_, reject) => onAbort(stopping.signal, reject));
    const definitions = await Promise.race([runtime.load(file), stopped]);
    const definition = onlyGraph(file, graphsNamed(file, definitions, options.graph), "the option graph");
    const { graph } = definition;
    checkSelection(graph, options);
    refuseSecretsIn(checkVars(graph, options.vars), graph.secrets, { ...process.env });
    const typed = partitionIn(graph, options.partition ?? "latest", Date.now());
    if (graph.keying && !typed.includes("="))
      throw new UserError(`${graph.name} has keys, and run makes one run; give a partition such as ${typed}=KEY`);
    stopping.signal.throwIfAborted();
    const places = placesOf(file);
    const [partition = typed] = (await admit(control, definition, places, [typed], options)).partitions;
    const slots = { each: options.concurrency ?? limits.defaultSlots, pools: options.pools ?? {} };
    const engine = await startForeground(control, runtime, { places, slots, onFault });
    const request = { ...options, definition, partition, file: resolve(file), work: places.work };
    const prepare = async (): Promise<void> =>
      void (await prepareRun(control, { ...request, planner: new Planner(control, graph, places) }));
    const view = await engine.serveAndStop({ graph: graph.name, partition }, prepare, stopping.signal);
    return await runStatus(control, view);
  } finally {
    for (const remove of listeners) remove();
    await runtime.close();
  }
}

function granted({ outcome }: Receipt): Receipt["outcome"] {
  if (outcome.kind === "refused") throw new UserError(outcome.reason);
  return outcome;
}

export async function openClient(options: OpenOptions = {}): Promise<Client> {
  checkOptions("open's options", options, { store: "string", nats: "object" });
  checkNatsOptions(options.nats);
  const address = locateProgramStore(options.store, options.nats);
  const store = await openStore(address, { create: true, mainBucket: recordsBucket, keepsReserve: true });
  const control = { records: openRecords(store), world: worldFor(address) };
  await checkWhole(control.records).catch((error) => store.close().then(() => Promise.reject(error)));
  const closing = new AbortController();
  // Each run adds a listener.
  setMaxListeners(0, closing.signal);
  const calls = new Set<Promise<unknown>>();

  /** Runs `work` after checking that `names` are strings. `close` waits for the work to finish. */
  async function call<T>(names: Readonly<Record<string, unknown>>, work: () => Promise<T>): Promise<T> {
    closing.signal.throwIfAborted();
    for (const [what, name] of Object.entries(names)) checkKind(`the ${what}`, name, "string");
    const working = work();
    calls.add(working);
    return working.finally(() => calls.delete(working));
  }

  function status(graph?: string, partition?: string): Promise<unknown> {
    if (graph === undefined) return call({}, () => graphStatuses(control));
    if (partition === undefined)
      return call({ graph }, () => partitionSummaries(control, graph, undefined, runsListed));
    return call({ graph, partition }, async () => statusOf(control, await nameRun(control, graph, partition)));
  }

  return {
    run: (file, runOptions = {}) => call({}, () => run(control, address, file, runOptions, closing.signal)),
    start: (graph, given = "latest", startOptions) =>
      call({ graph }, async () => {
        const partitions = [given].flat();
        checkOptions("start's options", startOptions, { stale: "boolean", vars: "object" });
        for (const partition of partitions) checkKind("a partition", partition, "string");
        const outcome = granted(await start(control, graph, partitions, startOptions));
        return outcome.kind === "started" ? [...outcome.partitions] : [];
      }),
    rerun: (graph, partition, node, rerunOptions) =>
      call({ graph, partition, node }, async () => {
        checkOptions("rerun's options", rerunOptions, { latest: "boolean", vars: "object" });
        const outcome = granted(await rerun(control, await nameRun(control, graph, partition), node, rerunOptions));
        return outcome.kind === "rerun" ? outcome.run_id : "";
      }),
    cancel: (graph, partition) =>
      call(
        { graph, partition },
        async () => void granted(await cancelAndWindUp(control, await nameRun(control, graph, partition))),
      ),
    status: status as Client["status"],
    output: <T>(graph: string, partition: string, node: string, which?: { readonly rerun?: number | undefined }) =>
      call({ graph, partition, node }, async () => {
        checkOptions("output's options", which, { rerun: "number" });
        const view = await findRun(control, graph, partition);
        return parseValue((await outputOf(control, view, nodeNamed(view.graph, node), which?.rerun)).output) as T;
      }),
    async close() {
      closing.abort(new UserError("the client was closed; a run that it was making can be resumed"));
      await Promise.allSettled(calls);
      await store.close();
    },
  };
}
