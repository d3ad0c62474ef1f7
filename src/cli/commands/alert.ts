// `alert test`.
import { type PostResult, postOf } from "../../model/alert-message.js";
import { type Alert, addressOf } from "../../model/alerts.js";
import { UserError } from "../../model/errors.js";
import type { Graph } from "../../model/graph.js";
import { trial } from "../../model/notices.js";
import type { Runtime } from "../../runtime/runtime.js";
import { loadReporting, withRuntime } from "../loading.js";
import type { Exit } from "../session.js";
import { oneLine, terminal } from "../terminal.js";

async function tryAlert(runtime: Runtime, graph: Graph, alert: Alert): Promise<PostResult> {
  const telling = { notices: [trial(graph, alert, Date.now())], log: [], page: undefined } as const;
  try {
    return await runtime.post(postOf(addressOf(alert, process.env), alert.format, telling));
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return { kind: "refused", error: error.message };
  }
}

export function alertTestCommand(file: string, options: { json?: boolean; graph?: string }): Promise<Exit> {
  return withRuntime(undefined, async (runtime) => {
    const { definitions } = await loadReporting(runtime, file, { ...options, warnings: true });
    if (definitions.length === 0) return 1;
    if (definitions.every(({ graph }) => graph.alerts.length === 0))
      throw new UserError(`${file} has no alert; add an [[alert]] table, or .alert in a script, with a "url"`);
    let exit: Exit = 0;
    for (const { graph } of definitions) {
      for (const [at, alert] of graph.alerts.entries()) {
        const result = await tryAlert(runtime, graph, alert);
        const error = result.kind === "sent" ? undefined : result.error;
        if (error) exit = 1;
        if (options.json)
          terminal.json({ graph: graph.name, alert: at + 1, format: alert.format, sent: !error, error });
        else
          terminal.print(
            `${graph.name}: alert ${at + 1} (${alert.format}) ${error ? `was not sent: ${oneLine(error)}` : "was sent"}`,
          );
      }
    }
    return exit;
  });
}
