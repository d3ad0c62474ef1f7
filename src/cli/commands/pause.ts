import { setPaused } from "../../features/schedules/pause.js";
import { defineCommand, graphUsage } from "../command.js";
import { noteActiveRuns } from "../output/schedule-notes.js";
import { printChange } from "../requests.js";
import { withStore } from "../store.js";

export default defineCommand({
  examples: ["sales"],
  usage: graphUsage,
  run: (graph, flags) =>
    withStore(flags, async (app) => {
      const receipt = await setPaused(app, graph, true);
      const state = receipt.outcome.kind === "applied" ? "paused" : "already paused";
      if (!printChange(receipt, { graph }, flags, `${graph}: ${state}`)) return 1;
      await noteActiveRuns(app, graph);
      return 0;
    }),
});
