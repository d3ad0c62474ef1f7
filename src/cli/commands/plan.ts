import { hasQueries } from "../../core/graph/graph.js";
import { shownPartition } from "../../core/partitions/partition-keys.js";
import { checkSelection } from "../../core/runs/selection.js";
import type { Definition } from "../../definition/definition.js";
import { unbranchableMessage } from "../../features/branches/refusal.js";
import type { AppContext } from "../../features/context.js";
import { poolWarnings } from "../../features/pools/agreement.js";
import { rateNotes } from "../../features/pools/least-time.js";
import { bind } from "../../features/renames/bind.js";
import { pendingRenameOf, withGraphNames } from "../../features/renames/graph-naming.js";
import { messagesOf, suggestRenames } from "../../features/renames/suggestions.js";
import { type Plan, Planner } from "../../features/staleness/planner.js";
import { systemPlatform } from "../../platform/system-platform.js";
import { dirsOf, type Runtime } from "../../runtime/runtime.js";
import { NoStoreError } from "../../storage/contract/errors.js";
import { MemoryStore } from "../../storage/memory/store.js";
import { openRecords } from "../../storage/records/records.js";
import { plural } from "../../util/text.js";
import { defineCommand, type ExitCode } from "../command.js";
import { loadGraphWith, printDiagnostics, withRuntime } from "../load-graphs.js";
import { flagWords } from "../options.js";
import { type Column, printTable } from "../output/table.js";
import { terminal } from "../output/terminal.js";
import { chooseRuns, noteAccept, planUsage, type RunFlags, runLine } from "../run/options.js";
import { resolveChoice } from "../selection.js";
import { storeOf, withStore } from "../store.js";

type Row = Record<"partition" | "node" | "reason", string>;

const columns: Column<Row>[] = [{ title: "PARTITION", cell: (row) => shownPartition(row.partition) }, "node", "reason"];

async function printPlan(
  opened: AppContext,
  file: string,
  given: Definition,
  options: RunFlags,
  runtime: Runtime,
): Promise<ExitCode> {
  const app = await withGraphNames(opened, [given.graph], { warn: (warning) => terminal.warn(warning) });
  const from = pendingRenameOf(app, given.graph.name);
  if (from !== undefined) terminal.note(`running or publishing this file renames ${from} to ${given.graph.name}`);
  const { definition, warnings } = await bind(app, given, { isPreview: true });
  for (const warning of warnings) terminal.warn(warning);
  const { graph } = definition;
  for (const warning of await poolWarnings(app.records, graph)) terminal.warn(warning);
  const partitions = await chooseRuns(app, graph, options);
  const planner = new Planner(app, graph, dirsOf(file));
  const isAcross = options.upstream || options.downstream;
  const rows: Row[] = [];
  let [runs, hasNewCode] = [0, false];
  let last: Plan | undefined;
  for await (const [partition, plan] of planner.planEach(isAcross ? [] : partitions, options)) {
    [runs, last] = [runs + Math.sign(plan.size), plan];
    for (const [{ name: node }, { reason, isOfCode = false }] of plan) {
      hasNewCode ||= isOfCode;
      rows.push({ partition, node, reason });
    }
  }
  if (hasQueries(graph)) {
    // The sources' columns may change when what is upstream runs.
    const partition = options.upstream ? undefined : partitions.at(-1);
    // With these flags, a plan does not say which tables are up to date.
    const plan = options.only || options.all || options.rerun ? undefined : last;
    const { checkQueriesIn } = await import("../check-queries.js");
    const faults = await checkQueriesIn(runtime, definition, { planner, partition, plan }, options);
    printDiagnostics(file, { definitions: [], faults, readWarnings: [] });
    if (faults.length > 0) return 1;
  }
  const suggestions = await suggestRenames(app, graph, partitions[0]);
  const suggest = (): void => {
    for (const message of messagesOf(suggestions)) terminal.warn(message);
  };
  const lines = new Map(suggestions.map(({ node, line }) => [node?.name, line]));
  const lineFor = (node: string): string | undefined => lines.get(node) ?? lines.get(undefined);
  if (isAcross) {
    const { printCrossGraphPlan } = await import("../run/cross-graph-plan.js");
    await printCrossGraphPlan(app, file, definition, partitions, options, lineFor);
    suggest();
    return 0;
  }
  const refusal =
    app.records.branch && unbranchableMessage([[graph, rows.flatMap(({ node }) => graph.byName.get(node) ?? [])]]);
  if (refusal) terminal.warn(refusal);
  if (options.json) {
    for (const row of rows) terminal.json({ ...row, suggestion: lineFor(row.node) });
    return 0;
  }
  if (rows.length === 0) {
    terminal.note(
      `${graph.name} is up to date ${partitions.length === 1 ? `for ${shownPartition(partitions[0] ?? "")}` : `in all ${partitions.length} partitions`}`,
    );
    if (graph.sources.some(({ isOwn }) => !isOwn))
      terminal.note("that takes its sources as they are; add --upstream to check them too");
  } else {
    printTable(columns, rows);
    const flags = options.all ? ["--all"] : flagWords({ stale: true, rerun: options.rerun });
    const cutoffNote = graph.nodes.some((node) => planner.mayCutOff(node)) ? ", unless a cutoff skips some" : "";
    terminal.note(
      `${plural(rows.length, "node")} to run in ${plural(runs, "run")}${cutoffNote}:\n  ${runLine(file, partitions, options, ...flags)}`,
    );
    for (const note of await rateNotes(app.records, graph, rows)) terminal.note(note);
    if (hasNewCode) noteAccept(file, partitions, options);
    suggest();
  }
  return 0;
}

async function planFile(runtime: Runtime, file: string, flags: RunFlags): Promise<ExitCode> {
  const definition = await loadGraphWith(runtime, file, flags);
  if (!definition) return 1;
  const options = { ...flags, ...resolveChoice(definition.graph, flags) };
  checkSelection(definition.graph, options);
  try {
    return await withStore(options, (app) => printPlan(app, file, definition, options, runtime), {
      missingBranch: "empty",
    });
  } catch (error) {
    if (!(error instanceof NoStoreError)) throw error;
    const platform = systemPlatform();
    const app = { records: openRecords(new MemoryStore(platform.clock)), platform };
    return printPlan(app, file, definition, options, runtime);
  }
}

export default defineCommand({
  examples: ["graph.toml --from 2026-09-01 --to latest", "graph.toml --upstream --downstream"],
  usage: planUsage,
  run: (file, flags) => withRuntime(storeOf(flags), (runtime) => planFile(runtime, file, flags)),
});
