// `pause`, `resume` and `unpublish`.

import { activeBackfills } from "../../control/backfill-status.js";
import type { Control } from "../../control/control.js";
import { activeRuns } from "../../control/find.js";
import { setPaused } from "../../control/pause.js";
import { unpublish } from "../../control/publish.js";
import type { Receipt } from "../../control/verb.js";
import { plural, someOf } from "../../model/text.js";
import { noteSchedule } from "../schedule-notes.js";
import { type Exit, type StoreOptions, withStore } from "../session.js";
import { terminal } from "../terminal.js";

type Verb = "pause" | "resume" | "unpublish";

const words = {
  pause: { applied: "paused", unchanged: "already paused" },
  resume: { applied: "resumed", unchanged: "not paused" },
  unpublish: { applied: "unpublished", unchanged: "not published" },
} as const;

const apply = (control: Control, verb: Verb, graph: string): Promise<Receipt> =>
  verb === "unpublish" ? unpublish(control, graph) : setPaused(control, graph, verb === "pause");

export function switchCommand(verb: Verb, graph: string, options: StoreOptions): Promise<Exit> {
  return withStore(options, false, async (control) => {
    const { id, outcome } = await apply(control, verb, graph);
    if (options.json) terminal.json({ request: id, graph, outcome });
    if (outcome.kind === "refused") {
      terminal.error(outcome.reason);
      return 1;
    }
    if (!options.json) terminal.print(`${graph}: ${words[verb][outcome.kind === "applied" ? "applied" : "unchanged"]}`);
    const active = verb === "resume" ? 0 : (await activeRuns(control, graph)).length;
    if (active > 0)
      terminal.note(`it has ${plural(active, "active run")}, which this does not stop; "freshet cancel" does`);
    const backfills = verb === "unpublish" ? [...(await activeBackfills(control, graph)).keys()] : [];
    if (backfills.length > 0) terminal.note(`its backfill ${someOf(backfills)} starts no more runs`);
    if (verb === "resume") await noteSchedule(control, graph, options);
    return 0;
  });
}
