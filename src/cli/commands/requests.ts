// `rerun` and `cancel`.

import type { Control } from "../../control/control.js";
import { nameRun } from "../../control/find.js";
import { rerun } from "../../control/rerun.js";
import type { Receipt } from "../../control/verb.js";
import { cancelAndWindUp } from "../../engine/wind-up.js";
import { keys } from "../../model/keys.js";

import type { RunName } from "../../model/records.js";

import { type Exit, noteIfUnserved, noteLatest, type StoreOptions, withStore } from "../session.js";
import { shortHash } from "../table.js";
import { terminal } from "../terminal.js";

async function noteWhatIsNext(control: Control, name: RunName, options: StoreOptions): Promise<void> {
  const run = (await control.records.runs.get(keys.run(name)))?.value;
  if (run?.state !== "active") return;
  const { definition, requested_at_ms } = run;
  const published = (await control.records.graphs.get(keys.graph(name.graph)))?.value;
  if (published && published.definition !== definition && published.adopted_at_ms > requested_at_ms) {
    const hashes = `${shortHash(definition)}, though ${shortHash(published.definition)} is published`;
    terminal.note(`the run keeps its definition ${hashes}; "run FILE --rerun NODE" moves it to a file's`);
  }
  await noteIfUnserved(control, { ref: name, run }, options);
}

function request(
  graph: string,
  partition: string,
  options: StoreOptions,
  verb: (control: Control, name: RunName) => Promise<Receipt>,
): Promise<Exit> {
  return withStore(options, false, async (control) => {
    const name = await nameRun(control, graph, partition);
    noteLatest(partition, name);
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
  return request(graph, partition, options, cancelAndWindUp);
}
