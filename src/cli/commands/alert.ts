import { type Alert, alertUrl } from "../../core/graph/alerts.js";
import type { Graph } from "../../core/graph/graph.js";
import { alertRequest, type WebhookResult } from "../../features/alerts/message.js";
import { testNotice } from "../../features/alerts/notices.js";
import type { Runtime } from "../../runtime/runtime.js";
import { UserError } from "../../util/errors.js";
import { defineCommand, type ExitCode, jsonUsage } from "../command.js";
import { loadAndReport, withRuntime } from "../load-graphs.js";
import { fileHelp, graphOption } from "../options.js";
import { oneLine, terminal } from "../output/terminal.js";

async function sendTestAlert(runtime: Runtime, graph: Graph, alert: Alert): Promise<WebhookResult> {
  const content = { notices: [testNotice(graph, alert, Date.now())], log: [], page: undefined } as const;
  try {
    return await runtime.post(alertRequest(alertUrl(alert, process.env), alert.format, content));
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return { kind: "refused", error: error.message };
  }
}

const test = defineCommand({
  summary: "Send a test message to each alert in a graph file",
  examples: ["graph.toml"],
  usage: () => jsonUsage().argument("<file>", fileHelp).addOption(graphOption()),
  run: (file, flags) =>
    withRuntime(undefined, async (runtime) => {
      const { definitions } = await loadAndReport(runtime, file, { ...flags, warnings: true });
      if (definitions.length === 0) return 1;
      if (definitions.every(({ graph }) => graph.alerts.length === 0))
        throw new UserError(`${file} has no alert; add an [[alert]] table, or .alert in a script, with a "url"`);
      let exit: ExitCode = 0;
      for (const { graph } of definitions) {
        for (const [at, alert] of graph.alerts.entries()) {
          const result = await sendTestAlert(runtime, graph, alert);
          const error = result.kind === "sent" ? undefined : result.error;
          if (error) exit = 1;
          if (flags.json)
            terminal.json({ graph: graph.name, alert: at + 1, format: alert.format, sent: !error, error });
          else
            terminal.print(
              `${graph.name}: alert ${at + 1} (${alert.format}) ${error ? `was not sent: ${oneLine(error)}` : "was sent"}`,
            );
        }
      }
      return exit;
    }),
});

export default { subcommands: { test } };
