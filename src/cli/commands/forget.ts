import type { Control } from "../../control/control.js";
import { nameRun } from "../../control/find.js";
import { forget, notedKey } from "../../control/forget.js";
import { statusOf } from "../../control/status.js";
import { UsageError } from "../../model/errors.js";
import { keys, runLabel } from "../../model/keys.js";
import type { RunName } from "../../model/records.js";
import { confirms } from "../confirm.js";
import { type Exit, noteLatest, type StoreOptions, withStore } from "../session.js";
import { terminal } from "../terminal.js";

/**
 * Describes what `forget` would remove. Returns undefined for an active run, which it refuses. @throws NotFoundError
 */
async function lossOf(control: Control, name: RunName): Promise<string | undefined> {
  if (!(await control.records.runs.get(keys.run(name))) && (await notedKey(control, name)) !== undefined)
    return `${runLabel(name)}, which has no run, from the keys of its time`;
  const { state } = await statusOf(control, name);
  return state === "active"
    ? undefined
    : `the ${state} run ${runLabel(name)} for good, with its outputs, history and logs`;
}

export function forgetCommand(
  graph: string,
  partition: string,
  options: StoreOptions & { yes?: boolean },
): Promise<Exit> {
  return withStore(options, false, async (control) => {
    const name = await nameRun(control, graph, partition);
    noteLatest(partition, name);
    const what = options.yes ? undefined : await lossOf(control, name);
    if (what) {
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
