import type { Control } from "../../control/control.js";
import { Planner } from "../../control/plan.js";
import type { Graph } from "../../model/graph.js";
import { shownPartition } from "../../model/keyed.js";
import { checkSelection } from "../../model/remake.js";
import { plural } from "../../model/text.js";
import { openRecords } from "../../records/records.js";
import { onlyGraph, placesOf } from "../../runtime/runtime.js";
import { MemoryStore } from "../../store/memory/store.js";
import { NoStoreError } from "../../store/store.js";
import { systemWorld } from "../../system/world.js";
import { chosen } from "../choice.js";
import { loadReporting, withRuntime } from "../loading.js";
import { acceptLine, chooseRuns, type RunOptions, runAgain } from "../run/options.js";
import { type Exit, storeOf, withStore } from "../session.js";
import { type Column, printTable } from "../table.js";
import { terminal } from "../terminal.js";

interface Row {
  readonly partition: string;
  readonly node: string;
  readonly reason: string;
}

const columns: Column<Row>[] = [
  { title: "PARTITION", cell: (row) => shownPartition(row.partition) },
  { title: "NODE", cell: (row) => row.node },
  { title: "REASON", cell: (row) => row.reason },
];

async function show(control: Control, file: string, graph: Graph, options: RunOptions): Promise<Exit> {
  const partitions = await chooseRuns(control, graph, options);
  const rows: Row[] = [];
  let [tasks, runs, hasNewCode] = [0, 0, false];
  for await (const [partition, plan] of new Planner(control, graph, placesOf(file)).planEach(partitions, options)) {
    [tasks, runs] = [tasks + plan.size, runs + Math.sign(plan.size)];
    for (const [{ name: node }, { reason, isOfCode = false }] of plan) {
      hasNewCode ||= isOfCode;
      if (options.json) terminal.json({ partition, node, reason });
      else rows.push({ partition, node, reason });
    }
  }
  if (options.json) return 0;
  if (tasks === 0)
    terminal.note(
      `${graph.name} is up to date ${partitions.length === 1 ? `for ${shownPartition(partitions[0] ?? "")}` : `in all ${partitions.length} partitions`}`,
    );
  else {
    printTable(columns, rows);
    const flags = options.all ? ["--all"] : ["--stale", ...(options.rerun ?? []).flatMap((node) => ["--rerun", node])];
    const spared = graph.nodes.some(({ cutoff }) => cutoff) ? ", unless a cutoff spares some" : "";
    terminal.note(
      `${plural(tasks, "node")} to make in ${plural(runs, "run")}${spared}:\n  ${runAgain(file, partitions, options, ...flags)}`,
    );
    if (hasNewCode)
      terminal.note(
        `If the change of code alters no result, keep them instead:\n  ${acceptLine(file, partitions, options)}`,
      );
  }
  return 0;
}

export async function planCommand(file: string, flags: RunOptions): Promise<Exit> {
  const { definitions } = await withRuntime(storeOf(flags), (runtime) =>
    loadReporting(runtime, file, { ...flags, warnings: false }),
  );
  if (definitions.length === 0) return 1;
  const { graph } = onlyGraph(file, definitions, "--graph NAME");
  const options = { ...flags, ...chosen(graph, flags) };
  checkSelection(graph, options);
  try {
    return await withStore(options, false, (control) => show(control, file, graph, options));
  } catch (error) {
    if (!(error instanceof NoStoreError)) throw error;
    const world = systemWorld();
    return show({ records: openRecords(new MemoryStore(world.clock)), world }, file, graph, options);
  }
}
