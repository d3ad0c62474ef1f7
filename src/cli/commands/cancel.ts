import { cancelAndFinalize } from "../../features/runs/cancel.js";
import { defineCommand, runUsage } from "../command.js";
import { swaleHelp } from "../options.js";
import { requestOnRun } from "../requests.js";

export default defineCommand({
  examples: ["sales 2026-09-15"],
  usage: () => runUsage().option("--wait", `${swaleHelp}; only backfill can wait`),
  run: (graph, partition, flags) => requestOnRun(graph, partition, flags, cancelAndFinalize),
});
