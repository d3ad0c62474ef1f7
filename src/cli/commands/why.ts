import { nameRun } from "../../control/find.js";
import { type Cause, explainNode } from "../../control/why.js";
import { shorten, someOf } from "../../model/text.js";
import { type Exit, noteLatest, type StoreOptions, suggestion, withStore } from "../session.js";
import { styleOf } from "../table.js";
import { harmless, indent, oneLine, terminal } from "../terminal.js";

function printNode(
  { node, state, reason, log }: Pick<Cause, "node" | "reason" | "log"> & { state: Parameters<typeof styleOf>[0] },
  margin: string,
): void {
  // An error quotes the end of its log, which follows at greater length.
  const [first, ...rest] = harmless(reason).split("\n");
  const details = rest.filter((line) => !log.some((logged) => logged.includes(line.replace(/^…/, "").trim())));
  terminal.print(`${margin}${terminal.paint(styleOf(state), node)} ${first}`);
  for (const line of log) terminal.print(`${margin}  ${terminal.paint("dim", "│")} ${oneLine(shorten(line, 500))}`);
  if (details.length > 0) terminal.print(indent(details.join("\n"), `${margin}  `));
}

export function whyCommand(graph: string, partition: string, node: string, options: StoreOptions): Promise<Exit> {
  return withStore(options, false, async (control) => {
    const explanation = await explainNode(control, await nameRun(control, graph, partition), node);
    noteLatest(partition, explanation);
    const mend = explanation.mend.map((words) => suggestion(options, words));
    if (options.json) {
      terminal.json({ ...explanation, mend });
      return 0;
    }
    printNode(explanation, "");
    for (const cause of explanation.causes) {
      const through = cause.through.length > 0 ? `, through ${someOf(cause.through, 6)}` : "";
      terminal.print(terminal.paint("dim", `because${through}:`));
      printNode(cause, "  ");
    }
    if (mend.length > 0) terminal.print(`To mend it:\n${indent(mend.map(oneLine).join("\n"), "  ")}`);
    return 0;
  });
}
