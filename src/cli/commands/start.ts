import { parseVars } from "../../core/graph/vars.js";
import { findGraph } from "../../features/graphs/outline.js";
import { start } from "../../features/runs/start.js";
import { defineCommand, graphUsage } from "../command.js";
import { keyOption, partition, partitionHelp, repeated, swaleHelp, varOption } from "../options.js";
import { noteIfProvisional } from "../output/schedule-notes.js";
import { noteWhatIsNext, printOutcome } from "../requests.js";
import { withStore } from "../store.js";

export default defineCommand({
  examples: ["sales latest", "sales 2026-09-14 2026-09-15"],
  usage: () =>
    graphUsage()
      .argument("<partition...>", partitionHelp, (text, earlier: readonly string[]) =>
        repeated(partition(text), earlier),
      )
      .addOption(keyOption())
      .addOption(varOption())
      .option("--stale", "also bring existing runs up to date")
      .option("--wait", `${swaleHelp}; only backfill can wait`),
  run: (graph, partitions, flags) =>
    withStore(flags, async (app) => {
      const vars = flags.var && parseVars(await findGraph(app, graph), flags.var, process.env);
      const receipt = await start(app, graph, partitions, { stale: flags.stale, vars, keys: flags.key });
      if (!printOutcome(receipt, { graph }, flags)) return 1;
      const started = receipt.outcome.kind === "started" ? receipt.outcome.partitions : [];
      const [first] = started;
      if (first === undefined) return 0;
      noteIfProvisional(await findGraph(app, graph), started, Date.now());
      await noteWhatIsNext(app, { graph, partition: first }, flags);
      return 0;
    }),
});
