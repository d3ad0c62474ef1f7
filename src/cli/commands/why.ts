import { existsSync } from "node:fs";
import { withUpstreams } from "../../core/graph/graph.js";
import type { RunName } from "../../core/records/records.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import type { Definition } from "../../definition/definition.js";
import type { AppContext } from "../../features/context.js";
import type { Finding } from "../../features/explain/explanation.js";
import { explainNode } from "../../features/explain/why.js";
import { bind } from "../../features/renames/bind.js";
import { messagesOf, type RenameSuggestion, suggestNodeRenames } from "../../features/renames/suggestions.js";
import { resolveRunName } from "../../features/runs/find.js";
import { describeLastGood } from "../../features/runs/last-good.js";
import {
  type CurrentDefinition,
  commandsForFile,
  currentPublished,
} from "../../features/staleness/current-definition.js";
import { dirsOf } from "../../runtime/runtime.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { memoize } from "../../util/collections/memoize.js";
import { UserError } from "../../util/errors.js";
import { someOf } from "../../util/text.js";
import { defineCommand, nodeUsage } from "../command.js";
import { withRuntime } from "../load-graphs.js";
import { branchOption } from "../options.js";
import { errorWithLog } from "../output/error-log.js";
import { styleOf } from "../output/table.js";
import { indent, oneLine, terminal } from "../output/terminal.js";
import { noteLatest, type StoreOptions, storeOf, suggestion, withStore } from "../store.js";

type Load = (file: string) => Promise<Definition[] | undefined>;

const tryLoad = (file: string, flags: StoreOptions): ReturnType<Load> =>
  withRuntime(storeOf(flags), (runtime) => runtime.load(file)).catch((error) => {
    if (!(error instanceof UserError)) throw error;
    // A CI job or a colleague may have run it, from a checkout that this machine never had.
    if (!existsSync(file))
      return void terminal.note(`the run's file ${file} is not here, so it is not checked for edits`);
    return void terminal.note(`cannot load the run's file to check what is stale: ${error.message}`);
  });

/** Returns the run's current definition: from the file that `run` last used for it, or else the published one. */
async function definitionForRun(app: AppContext, name: RunName, load: Load): Promise<CurrentDefinition | undefined> {
  const run = (await app.records.runs.get(storeKeys.run(name)))?.value;
  if (run?.file !== undefined) {
    const { file, work = process.cwd() } = run;
    const definitions = await load(file);
    const found = definitions?.find(({ graph }) => graph.name === name.graph);
    const bound = found && (await bind(app, found, { isPreview: true }).catch(ignoreUnreadable));
    if (bound) {
      const { graph, hash } = bound.definition;
      return { graph, hash, dirs: { ...dirsOf(file), work }, ...commandsForFile(name, run, graph) };
    }
  }
  return currentPublished(app, name);
}

/** Returns the `renamed_from` lines that the node or an upstream may lack, if that would explain its state. */
async function renamesBehind(
  app: AppContext,
  { state, node, ...name }: Finding,
  load: Load,
): Promise<RenameSuggestion[]> {
  const graph = ["succeeded", "stale", "missing"].includes(state) && (await definitionForRun(app, name, load))?.graph;
  if (!graph) return [];
  const asked = graph.byName.get(node);
  const relevant = withUpstreams(asked ? [asked] : []);
  const all = await suggestNodeRenames(app, graph, name.partition);
  return all.filter((each) => each.old === node || (state !== "succeeded" && each.node && relevant.has(each.node)));
}

function printNode({ node, state, reason, log, last_good }: Finding, margin: string, where = ""): void {
  const { headline, lines } = errorWithLog(reason, log);
  terminal.print(`${margin}${terminal.paint(styleOf(state), node)}${where} ${headline}`);
  for (const line of lines) terminal.print(`${margin}  ${line}`);
  if (last_good) terminal.print(`${margin}  last good result: ${describeLastGood(last_good)}`);
}

export default defineCommand({
  examples: ["sales latest report"],
  usage: () => nodeUsage().addOption(branchOption()),
  run: (graph, partition, node, flags) =>
    withStore(flags, async (app) => {
      const name = await resolveRunName(app, graph, partition);
      const load = memoize((file: string) => tryLoad(file, flags));
      const explanation = await explainNode(app, name, node, (each) => definitionForRun(app, each, load));
      const renames = await renamesBehind(app, explanation, load);
      noteLatest(partition, explanation);
      // Any other command would act on production.
      const fixes = explanation.mend.filter(([verb]) => flags.branch === undefined || verb === "run");
      const mend = fixes.map((words) => suggestion(flags, words));
      const accept = flags.branch ? undefined : explanation.accept && suggestion(flags, explanation.accept);
      if (flags.json) return terminal.json({ ...explanation, mend, accept, suggestion: renames[0]?.line });
      printNode(explanation, "");
      // The reason of a stale node already names its cause.
      for (const cause of explanation.state === "stale" ? [] : explanation.causes) {
        const through = cause.through.length > 0 ? `, through ${someOf(cause.through, 6)}` : "";
        terminal.print(terminal.paint("dim", `because${through}:`));
        printNode(cause, "  ", runLabel(cause) === runLabel(explanation) ? "" : ` of ${runLabel(cause)}`);
      }
      for (const message of messagesOf(renames)) terminal.print(`Note: ${message}`);
      if (mend.length > 0) terminal.print(`To fix it:\n${indent(mend.map(oneLine).join("\n"), "  ")}`);
      if (accept)
        terminal.print(`If the code change does not affect results, accept it instead:\n  ${oneLine(accept)}`);
    }),
});
