import { setPaused } from "../../features/schedules/pause.js";
import { defineCommand, graphUsage } from "../command.js";
import { noteSchedule } from "../output/schedule-notes.js";
import { printChange } from "../requests.js";
import { withStore } from "../store.js";

export default defineCommand({
  examples: ["sales"],
  usage: graphUsage,
  run: (graph, flags) =>
    withStore(flags, async (app) => {
      const receipt = await setPaused(app, graph, false);
      const state = receipt.outcome.kind === "applied" ? "resumed" : "not paused";
      if (!printChange(receipt, { graph }, flags, `${graph}: ${state}`)) return 1;
      await noteSchedule(app, graph, flags);
      return 0;
    }),
});
