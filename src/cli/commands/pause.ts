// `pause`, `resume` and `unpublish`.

import { activeBackfills } from "../../features/backfills/status.js";
import type { AppContext } from "../../features/context.js";
import { unpublish } from "../../features/publishing/publish.js";
import { activeRuns } from "../../features/runs/find.js";
import type { Receipt } from "../../features/runs/operation.js";
import { setPaused } from "../../features/schedules/pause.js";
import { plural, someOf } from "../../util/text.js";
import { noteSchedule } from "../output/schedule-notes.js";
import { terminal } from "../output/terminal.js";
import { type ExitCode, type StoreOptions, withStore } from "../store.js";

type Verb = "pause" | "resume" | "unpublish";

const words = {
  pause: { applied: "paused", unchanged: "already paused" },
  resume: { applied: "resumed", unchanged: "not paused" },
  unpublish: { applied: "unpublished", unchanged: "not published" },
} as const;

const apply = (app: AppContext, verb: Verb, graph: string): Promise<Receipt> =>
  verb === "unpublish" ? unpublish(app, graph) : setPaused(app, graph, verb === "pause");

export function switchCommand(verb: Verb, graph: string, options: StoreOptions): Promise<ExitCode> {
  return withStore(options, false, async (app) => {
    const { id, outcome } = await apply(app, verb, graph);
    if (options.json) terminal.json({ request: id, graph, outcome });
    if (outcome.kind === "refused") {
      terminal.error(outcome.reason);
      return 1;
    }
    if (!options.json) terminal.print(`${graph}: ${words[verb][outcome.kind === "applied" ? "applied" : "unchanged"]}`);
    const active = verb === "resume" ? 0 : (await activeRuns(app, graph)).length;
    if (active > 0)
      terminal.note(`it has ${plural(active, "active run")}, which this does not stop; "freshet cancel" does`);
    const backfills = verb === "unpublish" ? [...(await activeBackfills(app, graph)).keys()] : [];
    if (backfills.length > 0) terminal.note(`its backfill ${someOf(backfills)} starts no more runs`);
    if (verb === "resume") await noteSchedule(app, graph, options);
    return 0;
  });
}
