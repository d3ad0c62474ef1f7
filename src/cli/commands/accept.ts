import { namePattern } from "../../core/graph/graph.js";
import { shownPartition } from "../../core/partitions/partition-keys.js";
import type { Directories } from "../../core/records/records.js";
import { checkSelection } from "../../core/runs/selection.js";
import type { Definition } from "../../definition/definition.js";
import type { AppContext } from "../../features/context.js";
import { publishedDirs } from "../../features/publishing/directories.js";
import { publishedDefinition } from "../../features/publishing/published.js";
import { type AcceptedNode, accept, countResults } from "../../features/staleness/accept.js";
import { pathKind } from "../../platform/folders.js";
import { dirsOf, onlyGraph } from "../../runtime/runtime.js";
import { present } from "../../util/errors.js";
import { plural } from "../../util/text.js";
import { loadAndReport, withRuntime } from "../load-graphs.js";
import { type Column, printTable } from "../output/table.js";
import { terminal } from "../output/terminal.js";
import { chooseRuns, type RunFlags } from "../run/options.js";
import { resolveChoice } from "../selection.js";
import { type ExitCode, storeOf, withStore } from "../store.js";

interface AcceptOptions extends RunFlags {
  readonly dryRun?: boolean;
}

const resultLabels = { accepted: "accepted", cleared: "up to date again", stale: "still stale" };

const columns: Column<AcceptedNode>[] = [
  { title: "PARTITION", cell: (row) => shownPartition(row.partition) },
  { title: "NODE", cell: (row) => row.node },
  { title: "RESULT", cell: (row) => resultLabels[row.result] },
  { title: "REASON", cell: (row) => row.reason },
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
  flags: AcceptOptions,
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

export async function acceptCommand(file: string, flags: AcceptOptions): Promise<ExitCode> {
  if (namePattern.test(file) && pathKind(file) !== "file") {
    return withStore(flags, false, async (app) => {
      const definition = await publishedDefinition(app, file);
      const dirs = await publishedDirs(app, definition.graph, definition.hash);
      return acceptIn(app, definition, present(dirs, "a published graph's folders"), flags);
    });
  }
  const { definitions } = await withRuntime(storeOf(flags), (runtime) =>
    loadAndReport(runtime, file, { ...flags, warnings: false }),
  );
  if (definitions.length === 0) return 1;
  const definition = onlyGraph(file, definitions, "--graph NAME");
  return withStore(flags, false, (app) => acceptIn(app, definition, dirsOf(file), flags));
}
