import { namePattern } from "../../core/graph/graph.js";
import { shownPartition } from "../../core/partitions/partition-keys.js";
import type { Directories } from "../../core/records/records.js";
import { checkSelection } from "../../core/runs/selection.js";
import type { Definition } from "../../definition/definition.js";
import type { AppContext } from "../../features/context.js";
import { publishedDefinition, publishedDirs } from "../../features/publishing/published.js";
import { bind } from "../../features/renames/bind.js";
import { withGraphNames } from "../../features/renames/graph-naming.js";
import { type AcceptedNode, accept, countResults } from "../../features/staleness/accept.js";
import { pathKind } from "../../platform/folders.js";
import { dirsOf } from "../../runtime/runtime.js";
import { present } from "../../util/errors.js";
import { plural } from "../../util/text.js";
import { defineCommand, type ExitCode, type FlagsOf } from "../command.js";
import { loadGraph } from "../load-graphs.js";
import { type Column, printTable } from "../output/table.js";
import { terminal } from "../output/terminal.js";
import { chooseRuns, rangeUsage } from "../run/options.js";
import { resolveChoice } from "../selection.js";
import { noteRename, storeOf, withStore } from "../store.js";

const usage = () =>
  rangeUsage("accept", "a graph file, or the name of a published graph").option(
    "--dry-run",
    "list what would be accepted, and change nothing",
  );
type Flags = FlagsOf<typeof usage>;

const resultLabels = { accepted: "accepted", cleared: "up to date again", stale: "still stale" };

const columns: Column<AcceptedNode>[] = [
  { title: "PARTITION", cell: (row) => shownPartition(row.partition) },
  "node",
  { title: "RESULT", cell: (row) => resultLabels[row.result] },
  "reason",
];

function summaryOf(rows: readonly AcceptedNode[], dryRun: boolean): string {
  const { accepted, cleared, stale } = countResults(rows);
  if (rows.length === 0) return "there is nothing to accept: these partitions have no stale result";
  const done = `${dryRun ? "would accept" : "accepted"} ${plural(accepted, "result")}`;
  const also = cleared > 0 ? `, which ${dryRun ? "would bring" : "brings"} ${cleared} more up to date` : "";
  const left = `. ${plural(stale, "result")} ${stale === 1 ? "stays" : "stay"} stale, since only a change of code can be accepted`;
  return done + also + (stale > 0 ? left : "");
}

async function acceptIn(
  app: AppContext,
  definition: Pick<Definition, "graph" | "hash">,
  dirs: Directories,
  flags: Flags,
): Promise<ExitCode> {
  const { graph } = definition;
  const options = { ...flags, ...resolveChoice(graph, flags) };
  checkSelection(graph, options);
  const partitions = await chooseRuns(app, graph, options);
  const rows = await accept(app, { ...options, definition, dirs, partitions });
  if (options.json) for (const row of rows) terminal.json(row);
  else {
    if (rows.length > 0) printTable(columns, rows);
    terminal.note(summaryOf(rows, Boolean(options.dryRun)));
  }
  return 0;
}

/** Binds a file's definition, and records its renames unless this is a dry run. */
async function bindFile(app: AppContext, given: Definition, flags: Flags): Promise<Definition> {
  const { graph } = given;
  checkSelection(graph, { ...flags, ...resolveChoice(graph, flags) });
  for (;;) {
    const { definition, warnings, record } = await bind(app, given, { isPreview: flags.dryRun });
    if (!flags.dryRun) await app.records.definitions.put(definition);
    if (!flags.dryRun && !(await record())) continue;
    for (const warning of warnings) terminal.warn(warning);
    if (!flags.dryRun) noteRename(app, graph.name);
    return definition;
  }
}

export default defineCommand({
  details: "Use this after a change that cannot affect results, such as a refactoring. Nothing is rerun.",
  examples: ["graph.toml --from 2026-01-01 --to latest --dry-run"],
  usage,
  async run(file, flags) {
    if (namePattern.test(file) && pathKind(file) !== "file") {
      return withStore(flags, async (app) => {
        const definition = await publishedDefinition(app, file);
        const dirs = await publishedDirs(app, definition.graph, definition.hash);
        return acceptIn(app, definition, present(dirs, "a published graph's folders"), flags);
      });
    }
    const definition = await loadGraph(file, flags, storeOf(flags));
    if (!definition) return 1;
    return withStore(flags, async (opened) => {
      const app = await withGraphNames(opened, [definition.graph], { by: flags.dryRun ? undefined : "accept" });
      return acceptIn(app, await bindFile(app, definition, flags), dirsOf(file), flags);
    });
  },
});
