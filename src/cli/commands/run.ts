import type { Graph } from "../../core/graph/graph.js";
import { checkSelection } from "../../core/runs/selection.js";
import { wasPublished, workingDaemon } from "../../engine/coordination/lease-holders.js";
import type { AppContext } from "../../features/context.js";
import { withGraphNames } from "../../features/renames/graph-naming.js";
import { admitRuns } from "../../features/runs/admit.js";
import { dirsOf, type Runtime } from "../../runtime/runtime.js";
import { clauses, didYouMean, quote, someOf } from "../../util/text.js";
import { defineCommand, type ExitCode, type FlagsOf } from "../command.js";
import { loadGraphWith, withRuntime } from "../load-graphs.js";
import { concurrencyOption, poolOption, shareCredentialsOption, slotsOf, takeAssetsOption } from "../options.js";
import { askYesNo, canAsk } from "../output/confirm.js";
import { noteIfProvisional } from "../output/schedule-notes.js";
import { terminal } from "../output/terminal.js";
import { advise } from "../run/advice.js";
import { Interruption } from "../run/interruption.js";
import { choosePartitions, planUsage, resumeLine, runLine } from "../run/options.js";
import { interruptedRuns } from "../run/resume.js";
import { type Job, runAll } from "../run/run-partitions.js";
import { resolveChoice } from "../selection.js";
import { noteRename, storeOf, withStore } from "../store.js";

const usage = () =>
  planUsage()
    .addOption(concurrencyOption())
    .addOption(poolOption(1))
    .addOption(shareCredentialsOption())
    .addOption(takeAssetsOption())
    .option("--force", "run this file even if a daemon serves a different published version of the graph");
type Flags = FlagsOf<typeof usage>;

/** Refuses unknown nodes, and warns about unknown pools. */
function checkNames(graph: Graph, { pool, ...selection }: Flags): void {
  checkSelection(graph, selection);
  if (!pool) return;
  const pools = [...new Set(graph.nodes.flatMap((node) => node.pools))];
  for (const name of pool.keys()) {
    if (pools.includes(name)) continue;
    const hint = didYouMean(name, pools) ?? `its pools are ${someOf(pools, 8)}`;
    terminal.warn(clauses(`--pool has no effect: no node of ${graph.name} is in the pool ${quote(name)}`, hint));
  }
}

async function runDefinition(opened: AppContext, runtime: Runtime, asked: Job): Promise<ExitCode> {
  const { file } = asked;
  let given = asked.options;
  const app = await withGraphNames(opened, [asked.definition.graph], {
    ...given,
    by: "run",
    warn: (warning) => terminal.warn(warning),
  });
  const confirm = async (problem: string): Promise<boolean> => {
    if (!canAsk(given)) return false;
    terminal.warn(problem);
    given = { ...given, force: await askYesNo("Run it anyway?") };
    return Boolean(given.force);
  };
  let interruption: Interruption | undefined;
  const across = given.upstream || given.downstream ? await import("../run/cross-graph-run.js") : undefined;
  if (across && given.upstream && (await across.hasStaleKeyLists(app, asked))) {
    const { definition, warnings } = await admitRuns(app, asked.definition, dirsOf(file), [], {
      ...given,
      key: undefined,
      confirm,
    });
    for (const warning of warnings) terminal.warn(warning);
    interruption = new Interruption();
    const exit = await across.runKeyLists(app, runtime, { ...asked, definition, options: given }, interruption);
    if (exit) return exit;
  }
  const { definition, partitions, warnings } = await admitRuns(app, asked.definition, dirsOf(file), asked.partitions, {
    ...given,
    confirm,
  });
  for (const warning of warnings) terminal.warn(warning);
  noteRename(app, definition.graph.name);
  noteIfProvisional(definition.graph, partitions, Date.now());
  if (app.records.branch) {
    const { admitToBranch } = await import("../../features/branches/admit.js");
    await admitToBranch(app, definition, dirsOf(file), across ? [] : partitions, given);
  }
  const { options, showedRetry } = await advise(app, file, definition, partitions, given);

  interruption ??= new Interruption();
  const job = { ...asked, definition, partitions, options };
  if (across) return across.runAcrossGraphs(app, runtime, job, interruption);
  const { states, blockedReason, reached } = await runAll(app, runtime, job, interruption);
  if (interruption.errors.length > 0) throw interruption.errors[0];
  if (blockedReason) terminal.error(blockedReason);
  else if (states.length < partitions.length) {
    const { records, platform } = app;
    const daemonContinues =
      (await workingDaemon(records, platform)) && (await wasPublished(records, definition.graph.name, definition.hash));
    const daemon = daemonContinues
      ? ' The daemon continues the work that had begun, unless you "freshet cancel" it.'
      : "";
    if (!interruption.isQuiet)
      terminal.note(`interrupted.${daemon} To resume:\n  ${resumeLine(file, partitions, reached, options)}`);
    return 130;
  }
  if (states.every((state) => state === "complete")) return 0;
  if (!showedRetry) {
    const when = states.includes("failed") ? "After fixing it, rerun what failed or has changed" : "To run the rest";
    terminal.printStderr(`${when}:\n  ${runLine(file, partitions, options, "--stale")}`);
  }
  return 1;
}

export default defineCommand({
  details:
    "An existing run keeps its results and the definition that it started with. " +
    "--stale, --retry-failed, --rerun and --all switch it to the file's current definition.",
  examples: [
    "graph.toml --partition 2026-09-15 --stale",
    "graph.toml --from 2026-09-01 --to 2026-09-15 --concurrency 8",
    "graph.toml --partition 2026-09-15 --stale --upstream",
  ],
  usage,
  run(file, flags) {
    const use = async (runtime: Runtime): Promise<ExitCode> => {
      // Start the launcher first, so that it boots while the graph loads.
      runtime.launcher();
      const loaded = await loadGraphWith(runtime, file, flags);
      const found = loaded ? { definition: loaded, partitions: undefined } : await interruptedRuns(file, flags);
      if (!found) return 1;
      const { definition } = found;
      const options = {
        ...flags,
        ...(flags.branch && { stale: true as const }),
        ...resolveChoice(definition.graph, flags),
      };
      checkNames(definition.graph, options);
      const partitions = found.partitions ?? choosePartitions(definition.graph, options, Date.now());
      const job = { file, definition, partitions, options, slots: slotsOf(flags) };
      return withStore(flags, (app) => runDefinition(app, runtime, job), { create: true, missingBranch: "create" });
    };
    return withRuntime(storeOf(flags), use, { sharesCredentials: flags.shareCredentials });
  },
});
