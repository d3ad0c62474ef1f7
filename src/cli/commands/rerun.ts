import { parseVars } from "../../core/graph/vars.js";
import { rerun, rerunGraph } from "../../features/runs/rerun.js";
import { defineCommand, nodeUsage } from "../command.js";
import { swaleHelp, varOption } from "../options.js";
import { requestOnRun } from "../requests.js";

export default defineCommand({
  details:
    "If the node had succeeded, its downstream nodes run again too, except handlers and a node with the option once that has succeeded.",
  examples: ["sales 2026-09-15 totals"],
  usage: () =>
    nodeUsage()
      .addOption(varOption())
      .option("--latest", "switch the run to the published definition (default: only under freshet dev)")
      .option("--no-latest", "keep the run's own definition, even under freshet dev")
      .option("--wait", `${swaleHelp}; only backfill can wait`),
  run: (graph, partition, node, flags) =>
    requestOnRun(graph, partition, flags, async (app, name) => {
      const { latest } = flags;
      const vars = flags.var && parseVars(await rerunGraph(app, name, latest), flags.var, process.env);
      return rerun(app, name, node, { latest, vars });
    }),
});
