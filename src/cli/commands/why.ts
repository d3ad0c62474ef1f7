import type { Control } from "../../control/control.js";
import type { Finding } from "../../control/explanation.js";
import { nameRun } from "../../control/find.js";
import { publishedToday, type Today, wordsForFile } from "../../control/today.js";
import { explainNode } from "../../control/why.js";
import type { Definition } from "../../definition/definition.js";
import { UserError } from "../../model/errors.js";
import { keys, runLabel } from "../../model/keys.js";
import type { RunName } from "../../model/records.js";
import { someOf } from "../../model/text.js";
import { placesOf } from "../../runtime/runtime.js";
import { withLog } from "../error-log.js";
import { withRuntime } from "../loading.js";
import { type Exit, noteLatest, type StoreOptions, storeOf, suggestion, withStore } from "../session.js";
import { styleOf } from "../table.js";
import { indent, oneLine, terminal } from "../terminal.js";

type Load = (file: string) => Promise<Definition[] | undefined>;

/** Returns a function that loads a graph file, reading each file only once. */
function loader(options: StoreOptions): Load {
  const loaded = new Map<string, ReturnType<Load>>();
  const read: Load = (file) =>
    withRuntime(storeOf(options), (runtime) => runtime.load(file)).catch((error) => {
      if (!(error instanceof UserError)) throw error;
      return void terminal.note(`the run's file cannot say what is stale: ${error.message}`);
    });
  return (file) => {
    const definitions = loaded.get(file) ?? read(file);
    loaded.set(file, definitions);
    return definitions;
  };
}

/** Returns the run's current definition: from the file that `run` last used for it, or else the published one. */
async function todayOf(control: Control, name: RunName, load: Load): Promise<Today | undefined> {
  const run = (await control.records.runs.get(keys.run(name)))?.value;
  if (run?.file !== undefined) {
    const { file, work = process.cwd() } = run;
    const definitions = await load(file);
    const found = definitions?.find(({ graph }) => graph.name === name.graph);
    if (found)
      return { graph: found.graph, hash: found.hash, places: { ...placesOf(file), work }, ...wordsForFile(name, run) };
  }
  return publishedToday(control, name);
}

function printNode({ node, state, reason, log }: Finding, margin: string, where = ""): void {
  const { headline, lines } = withLog(reason, log);
  terminal.print(`${margin}${terminal.paint(styleOf(state), node)}${where} ${headline}`);
  for (const line of lines) terminal.print(`${margin}  ${line}`);
}

export function whyCommand(graph: string, partition: string, node: string, options: StoreOptions): Promise<Exit> {
  return withStore(options, false, async (control) => {
    const name = await nameRun(control, graph, partition);
    const load = loader(options);
    const explanation = await explainNode(control, name, node, (each) => todayOf(control, each, load));
    noteLatest(partition, explanation);
    const mend = explanation.mend.map((words) => suggestion(options, words));
    const accept = explanation.accept && suggestion(options, explanation.accept);
    if (options.json) {
      terminal.json({ ...explanation, mend, accept });
      return 0;
    }
    printNode(explanation, "");
    // The reason of a stale node already names its cause.
    for (const cause of explanation.state === "stale" ? [] : explanation.causes) {
      const through = cause.through.length > 0 ? `, through ${someOf(cause.through, 6)}` : "";
      terminal.print(terminal.paint("dim", `because${through}:`));
      printNode(cause, "  ", runLabel(cause) === runLabel(explanation) ? "" : ` of ${runLabel(cause)}`);
    }
    if (mend.length > 0) terminal.print(`To mend it:\n${indent(mend.map(oneLine).join("\n"), "  ")}`);
    if (accept) terminal.print(`If the change of code alters no result, keep it instead:\n  ${oneLine(accept)}`);
    return 0;
  });
}
