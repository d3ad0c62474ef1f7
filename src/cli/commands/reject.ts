import { reject } from "../../features/approvals/decide.js";
import { defineCommand, nodeUsage } from "../command.js";
import { requestOnRun } from "../requests.js";

export default defineCommand({
  examples: ['mailing 2026W38 approved --reason "totals are off"'],
  usage: () => nodeUsage().option("--reason <text>", "the reason, which is shown in the node's error"),
  run: (graph, partition, node, flags) =>
    requestOnRun(graph, partition, flags, (app, name) => reject(app, name, node, flags)),
});
