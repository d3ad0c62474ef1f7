import { type AcceptedNode, accept, countResults } from "../../control/accept.js";
import type { Control } from "../../control/control.js";
import { publishedPlaces } from "../../control/places.js";
import { publishedDefinition } from "../../control/published.js";
import type { Definition } from "../../definition/definition.js";
import { present } from "../../model/errors.js";
import { namePattern } from "../../model/graph.js";
import { shownPartition } from "../../model/keyed.js";
import type { Places } from "../../model/records.js";
import { checkSelection } from "../../model/remake.js";
import { plural } from "../../model/text.js";
import { onlyGraph, placesOf } from "../../runtime/runtime.js";
import { kindOf } from "../../system/folders.js";
import { chosen } from "../choice.js";
import { loadReporting, withRuntime } from "../loading.js";
import { chooseRuns, type RunOptions } from "../run/options.js";
import { type Exit, storeOf, withStore } from "../session.js";
import { type Column, printTable } from "../table.js";
import { terminal } from "../terminal.js";

interface AcceptOptions extends RunOptions {
  readonly dryRun?: boolean;
}

const results = { accepted: "accepted", cleared: "up to date again", stale: "still stale" };

const columns: Column<AcceptedNode>[] = [
  { title: "PARTITION", cell: (row) => shownPartition(row.partition) },
  { title: "NODE", cell: (row) => row.node },
  { title: "RESULT", cell: (row) => results[row.result] },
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
  control: Control,
  definition: Pick<Definition, "graph" | "hash">,
  places: Places,
  flags: AcceptOptions,
): Promise<Exit> {
  const { graph } = definition;
  const options = { ...flags, ...chosen(graph, flags) };
  checkSelection(graph, options);
  const partitions = await chooseRuns(control, graph, options);
  const rows = await accept(control, { ...options, definition, places, partitions });
  if (options.json) for (const row of rows) terminal.json(row);
  else {
    if (rows.length > 0) printTable(columns, rows);
    terminal.note(summaryOf(rows, Boolean(options.dryRun)));
  }
  return 0;
}

export async function acceptCommand(file: string, flags: AcceptOptions): Promise<Exit> {
  if (namePattern.test(file) && kindOf(file) !== "file") {
    return withStore(flags, false, async (control) => {
      const definition = await publishedDefinition(control, file);
      const places = await publishedPlaces(control, definition.graph, definition.hash);
      return acceptIn(control, definition, present(places, "a published graph's folders"), flags);
    });
  }
  const { definitions } = await withRuntime(storeOf(flags), (runtime) =>
    loadReporting(runtime, file, { ...flags, warnings: false }),
  );
  if (definitions.length === 0) return 1;
  const definition = onlyGraph(file, definitions, "--graph NAME");
  return withStore(flags, false, (control) => acceptIn(control, definition, placesOf(file), flags));
}
