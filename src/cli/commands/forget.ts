import { nameRun } from "../../control/find.js";
import { forget } from "../../control/forget.js";
import { statusOf } from "../../control/status.js";
import { UsageError } from "../../model/errors.js";
import { runLabel } from "../../model/keys.js";
import { confirms } from "../confirm.js";
import { type Exit, noteLatest, type StoreOptions, withStore } from "../session.js";
import { terminal } from "../terminal.js";

export function forgetCommand(
  graph: string,
  partition: string,
  options: StoreOptions & { yes?: boolean },
): Promise<Exit> {
  return withStore(options, false, async (control) => {
    const name = await nameRun(control, graph, partition);
    noteLatest(partition, name);
    const status = options.yes ? undefined : await statusOf(control, name);
    if (status && status.state !== "active") {
      const what = `the ${status.state} run ${runLabel(name)} for good, with its outputs, history and logs`;
      if (!process.stdin.isTTY)
        throw new UsageError(`this removes ${what}; add --yes, since there is no terminal to ask on`);
      if (!(await confirms(`Remove ${what}?`))) {
        terminal.note("nothing was removed");
        return 1;
      }
    }
    const { id, outcome } = await forget(control, name);
    if (options.json) terminal.json({ request: id, ...name, outcome });
    if (outcome.kind === "refused") terminal.error(outcome.reason);
    else if (!options.json) terminal.print(`${runLabel(name)}: forgotten`);
    return outcome.kind === "refused" ? 1 : 0;
  });
}
