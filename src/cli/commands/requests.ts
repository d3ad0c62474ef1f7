// `rerun` and `cancel`.
import { cancel } from "../../control/cancel.js";
import type { Control } from "../../control/control.js";
import { nameRun } from "../../control/find.js";
import { rerun } from "../../control/rerun.js";
import type { Receipt } from "../../control/verb.js";
import { keys, runLabel } from "../../model/keys.js";
import { compactKey } from "../../model/partition.js";
import type { RunName } from "../../model/records.js";
import { isServed } from "../../records/lease.js";
import { type Exit, resumeCommandLine, type StoreOptions, withStore } from "../session.js";
import { shortHash } from "../table.js";
import { terminal } from "../terminal.js";

async function noteWhatIsNext({ records, world }: Control, name: RunName, options: StoreOptions): Promise<void> {
  const run = (await records.runs.get(keys.run(name)))?.value;
  if (run?.state !== "active") return;
  const published = (await records.graphs.get(keys.graph(name.graph)))?.value;
  if (published && published.definition !== run.definition && published.adopted_at_ms > run.requested_at_ms) {
    const hashes = `${shortHash(run.definition)}, though ${shortHash(published.definition)} is published`;
    terminal.note(`the run keeps its definition ${hashes}; "run FILE --rerun NODE" moves it to a file's`);
  }
  if (await isServed(records, world, name)) return;
  terminal.note(`no process is serving ${runLabel(name)}, so it waits for: ${resumeCommandLine(options, name, run)}`);
}

function request(
  graph: string,
  partition: string,
  options: StoreOptions,
  verb: (control: Control, name: RunName) => Promise<Receipt>,
): Promise<Exit> {
  compactKey(partition);
  return withStore(options, false, async (control) => {
    const name = await nameRun(control, graph, partition);
    const { id, outcome } = await verb(control, name);
    if (options.json) terminal.json({ request: id, ...name, outcome });
    if (outcome.kind === "refused") {
      terminal.error(`request ${id}: refused, ${outcome.reason}`);
      return 1;
    }
    if (!options.json)
      terminal.print(`request ${id}: ${outcome.kind === "rerun" ? `submitted ${outcome.run_id}` : outcome.kind}`);
    await noteWhatIsNext(control, name, options);
    return 0;
  });
}

export function rerunCommand(graph: string, partition: string, node: string, options: StoreOptions): Promise<Exit> {
  return request(graph, partition, options, (control, name) => rerun(control, name, node));
}

export function cancelCommand(graph: string, partition: string, options: StoreOptions): Promise<Exit> {
  return request(graph, partition, options, cancel);
}
