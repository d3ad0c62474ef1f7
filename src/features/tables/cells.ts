// Prepares a table's cells to be shown. A table may hold a secret that was not known when it was stored.

import type { Graph } from "../../core/graph/graph.js";
import { TaskSecrets } from "../../engine/task-secrets.js";
import type { AppContext } from "../context.js";
import { dirsOfRun } from "../publishing/published.js";

/** How much of a cell is shown. It is masked first, since the start of a secret would not be recognised. */
export const cellCharacters = 200;

/** Returns a function that masks the secrets that a partition's tasks can see. */
export async function maskerFor(app: AppContext, graph: Graph, partition: string): Promise<(cell: string) => string> {
  const run = await app.records.getRun({ graph: graph.name, partition });
  const [known, dirs] = [new TaskSecrets(app.platform), run && (await dirsOfRun(app, graph, run))];
  const secrets = dirs ? known.withProjectFiles(known.ofGraph(graph), dirs) : known.ofGraph(graph);
  return (cell) => secrets.mask(cell);
}
