import { edgeCount } from "../../core/graph/graph.js";
import { loadAndReport, withRuntime } from "../load-graphs.js";
import { drawGraph } from "../output/mermaid.js";
import { terminal } from "../output/terminal.js";
import type { ExitCode } from "../store.js";

export async function validateCommand(
  files: readonly string[],
  options: { json?: boolean; mermaid?: boolean; graph?: string },
): Promise<ExitCode> {
  let exit: ExitCode = 0;
  for (const file of files) {
    const { definitions, error, faults } = await withRuntime(undefined, (runtime) =>
      loadAndReport(runtime, file, { ...options, warnings: true, refusesAmbiguity: true }),
    );
    if (definitions.length === 0) {
      exit = 1;
      if (options.json) terminal.json({ file, valid: false, error, faults });
    }
    for (const { graph, hash } of definitions) {
      const [nodes, edges] = [graph.nodes.length, edgeCount(graph)];
      if (options.json) terminal.json({ file, valid: true, graph: graph.name, nodes, edges, definition: hash, faults });
      else if (options.mermaid) terminal.print(drawGraph(graph));
      else terminal.print(`${graph.name}: ${nodes} nodes, ${edges} edges`);
    }
  }
  return exit;
}
