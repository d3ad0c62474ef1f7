import { activeBackfills } from "../../features/backfills/status.js";
import { unpublish } from "../../features/publishing/publish.js";
import { someOf } from "../../util/text.js";
import { defineCommand, graphUsage } from "../command.js";
import { noteActiveRuns } from "../output/schedule-notes.js";
import { terminal } from "../output/terminal.js";
import { printChange } from "../requests.js";
import { withStore } from "../store.js";

export default defineCommand({
  examples: ["sales"],
  usage: graphUsage,
  run: (graph, flags) =>
    withStore(flags, async (app) => {
      const receipt = await unpublish(app, graph);
      const state = receipt.outcome.kind === "applied" ? "unpublished" : "not published";
      if (!printChange(receipt, { graph }, flags, `${graph}: ${state}`)) return 1;
      await noteActiveRuns(app, graph);
      const backfills = [...(await activeBackfills(app, graph)).keys()];
      if (backfills.length > 0) terminal.note(`its backfill ${someOf(backfills)} starts no more runs`);
      return 0;
    }),
});
