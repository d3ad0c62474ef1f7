// Checks the columns of a graph's queries, for `validate` and `plan`.

import type { Selection } from "../core/runs/selection.js";
import type { Definition } from "../definition/definition.js";
import type { Diagnostic } from "../definition/diagnostics.js";
import { checkColumns } from "../features/queries/columns.js";
import { type StoredColumns, storedColumns } from "../features/queries/stored-columns.js";
import { bind } from "../features/renames/bind.js";
import { withGraphNames } from "../features/renames/graph-naming.js";
import { newestRuns } from "../features/runs/find.js";
import { type Plan, Planner } from "../features/staleness/planner.js";
import { dirsOf, type Runtime } from "../runtime/runtime.js";
import { type StoreOptions, withStoreIfAny } from "./store.js";

const runsSearched = 100;

async function faultsOf(
  runtime: Runtime,
  { graph, locate }: Definition,
  stored?: StoredColumns,
): Promise<readonly Diagnostic[]> {
  const sql = await runtime.openSql();
  const findings = await checkColumns(graph, (request) => sql.request("bind", request, process.cwd()), stored);
  return (findings.length > 0 && (await locate?.(findings))) || [];
}

/** Checks a definition that is bound to a store, with the tables of one partition. */
export async function checkQueriesIn(
  runtime: Runtime,
  definition: Definition,
  { planner, partition, plan }: { planner: Planner; partition: string | undefined; plan?: Plan },
  selection: Selection = {},
): Promise<readonly Diagnostic[]> {
  const stored = partition === undefined ? undefined : await storedColumns(planner, partition, selection, plan);
  const faults = await faultsOf(runtime, definition, stored);
  if (faults.length === 0 || partition === undefined) return faults;
  // One bad delivery, such as an empty file, is no fault of the graph's. So a run that went well decides instead.
  const { app, graph } = planner;
  if ((await app.records.getRun({ graph: graph.name, partition }))?.state !== "failed") return faults;
  const good = (await newestRuns(app, graph.name, runsSearched)).find(({ run }) => run.state === "complete");
  return good ? faultsOf(runtime, definition, await storedColumns(planner, good.partition, selection)) : faults;
}

/** Checks a file's definition with the tables of its newest run, if there is a store. */
export async function checkQueries(
  runtime: Runtime,
  file: string,
  given: Definition,
  options: StoreOptions,
): Promise<readonly Diagnostic[]> {
  return withStoreIfAny(options, async (opened) => {
    if (!opened) return faultsOf(runtime, given);
    const app = await withGraphNames(opened, [given.graph], { warn() {} });
    const { definition } = await bind(app, given, { isPreview: true });
    const [newest] = await newestRuns(app, given.graph.name, 1);
    const planner = new Planner(app, definition.graph, dirsOf(file));
    return checkQueriesIn(runtime, definition, { planner, partition: newest?.partition });
  });
}
