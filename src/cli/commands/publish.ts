import { type Graph, usesGraphDir } from "../../core/graph/graph.js";
import { parseVars } from "../../core/graph/vars.js";
import { type Definition, withVars } from "../../definition/definition.js";
import { heldDownWarnings } from "../../features/pools/agreement.js";
import { sourceWarnings } from "../../features/publishing/followed-assets.js";
import { checkPublishable, publish } from "../../features/publishing/publish.js";
import { bind } from "../../features/renames/bind.js";
import { withGraphNames } from "../../features/renames/graph-naming.js";
import { dirsOf } from "../../runtime/runtime.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { defineCommand, type ExitCode, type FlagsOf, storeUsage } from "../command.js";
import { duplicateGraphError, loadGraphs } from "../load-graphs.js";
import { fileHelp, forceHelp, graphOption, takeAssetsOption, varOption } from "../options.js";
import { noteSchedule } from "../output/schedule-notes.js";
import { oneLine, terminal } from "../output/terminal.js";
import { noteRename, storeOf, withStore } from "../store.js";

const usage = () =>
  storeUsage()
    .argument("<file...>", fileHelp)
    .addOption(graphOption())
    .addOption(varOption("override the default of a variable"))
    .addOption(takeAssetsOption())
    .option("--force", forceHelp);
type Flags = FlagsOf<typeof usage>;

/** Applies the `--var` values that this graph declares. A variable that no graph declares is an error. */
function withGivenVars(all: readonly Definition[], definition: Definition, typed: Flags["var"]): Definition {
  const has = ({ graph }: Definition, name: string): boolean => Object.hasOwn(graph.vars ?? {}, name);
  const own = [...(typed ?? [])].filter(([name]) => has(definition, name) || !all.some((each) => has(each, name)));
  return withVars(definition, parseVars(definition.graph, new Map(own.sort()), process.env));
}

async function publishFiles(files: readonly string[], flags: Flags): Promise<ExitCode> {
  const address = storeOf(flags);
  const byGraph = new Map<string, { file: string; definition: Definition }>();
  let hasErrors = false;
  for (const file of files) {
    const { definitions } = await loadGraphs(file, { ...flags, warnings: true }, address);
    hasErrors ||= definitions.length === 0;
    for (const definition of definitions) {
      const duplicate = byGraph.get(definition.graph.name);
      if (duplicate && duplicate.definition.hash !== definition.hash)
        throw duplicateGraphError(duplicate.file, file, definition.graph.name);
      byGraph.set(definition.graph.name, { file, definition });
    }
  }
  if (hasErrors) return 1;
  const all = Array.from(byGraph.values(), ({ definition }) => definition);
  for (const each of byGraph.values()) each.definition = withGivenVars(all, each.definition, flags.var);

  const { takeAssets = false, force = false } = flags;
  return withStore(
    flags,
    async (opened) => {
      const graphs = all.map(({ graph }) => graph);
      const app = await withGraphNames(opened, graphs, {
        by: "publish",
        force,
        warn: (warning) => terminal.warn(warning),
      });
      const together: Graph[] = [];
      const renaming = new Set<string>();
      for (const given of all) {
        const { definition, warnings, renamesAssets } = await bind(app, given, { takeAssets, together: graphs });
        if (renamesAssets) renaming.add(given.graph.name);
        together.push(definition.graph);
        for (const warning of warnings) terminal.warn(warning);
      }
      for (const graph of together) await checkPublishable(app, graph, { takeAssets, force, together });
      // A graph that renames assets goes first, so that the others find those by their new names.
      const inOrder = [...byGraph].sort(([a], [b]) => Number(renaming.has(b)) - Number(renaming.has(a)));
      for (const [graph, { file, definition }] of inOrder) {
        const [before, dirs] = [await app.records.getGraph(graph), dirsOf(file)];
        const changed = await publish(app, definition, dirs, { takeAssets, force, together });
        noteRename(app, graph);
        const earlier =
          changed && before
            ? (await app.records.definitions.get(before.definition).catch(ignoreUnreadable))?.vars
            : undefined;
        for (const [name, value] of Object.entries(earlier ?? {})) {
          const [was, now] = [value, definition.graph.vars?.[name]].map((each) => JSON.stringify(each));
          if (now !== undefined && now !== was)
            terminal.note(oneLine(`the variable ${name} of ${graph} is now ${now}, and no longer ${was}`));
        }
        if (before && before.work !== dirs.work)
          terminal.note(`the tasks of ${graph} now run in ${dirs.work}, and no longer in ${before.work}`);
        const hash = (await app.records.getGraph(graph))?.definition;
        const outcome = changed ? "published" : "unchanged";
        if (flags.json) terminal.json({ graph, outcome, definition: hash });
        else terminal.print(`${graph}: ${outcome} ${hash}`);
        const who = app.records.store.queue ? "each worker" : "each machine that runs it";
        if (app.records.kind !== "folder" && !definition.graph.shipped && definition.graph.nodes.some(usesGraphDir))
          terminal.note(`${graph} uses graph.dir and ships no "files", so ${who} needs the folder ${dirs.dir}`);
        if (byGraph.size === 1 && process.stderr.isTTY) await noteSchedule(app, graph, flags);
      }
      const warnings: string[] = [];
      for (const { definition } of byGraph.values())
        warnings.push(
          ...(await sourceWarnings(app, definition.graph)),
          ...(await heldDownWarnings(app.records, definition.graph)),
        );
      for (const warning of new Set(warnings)) terminal.warn(warning);
      return 0;
    },
    { create: true },
  );
}

export default defineCommand({
  examples: ["graph.toml"],
  usage,
  run: publishFiles,
});
