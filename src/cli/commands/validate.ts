import { edgeCount } from "../../model/graph.js";
import { loadReporting } from "../faults.js";
import type { Exit } from "../session.js";
import { terminal } from "../terminal.js";

export async function validateCommand(files: readonly string[], { json }: { json?: boolean }): Promise<Exit> {
  let exit: Exit = 0;
  for (const file of files) {
    const { definition, error, faults } = await loadReporting(file, { warnings: true });
    const graph = definition?.graph;
    const facts = graph && {
      graph: graph.name,
      nodes: graph.nodes.length,
      edges: edgeCount(graph),
      definition: definition.hash,
    };
    if (!facts) exit = 1;
    if (json) terminal.json({ file, valid: facts !== undefined, ...facts, error, faults });
    else if (facts) terminal.print(`${facts.graph}: ${facts.nodes} nodes, ${facts.edges} edges`);
  }
  return exit;
}
