import { Option } from "commander";
import { edgeCount } from "../../core/graph/graph.js";
import { defineCommand, type ExitCode, jsonUsage } from "../command.js";
import { loadGraphs } from "../load-graphs.js";
import { fileHelp, graphOption } from "../options.js";
import { drawGraph } from "../output/mermaid.js";
import { terminal } from "../output/terminal.js";

export default defineCommand({
  examples: ["graph.toml"],
  usage: () =>
    jsonUsage()
      .argument("<file...>", fileHelp)
      .addOption(graphOption())
      .addOption(new Option("--mermaid", "print each graph as a Mermaid flowchart").conflicts("json")),
  async run(files, flags) {
    let exit: ExitCode = 0;
    for (const file of files) {
      const { definitions, error, faults } = await loadGraphs(file, {
        ...flags,
        warnings: true,
        refusesAmbiguity: true,
      });
      if (definitions.length === 0) {
        exit = 1;
        if (flags.json) terminal.json({ file, valid: false, error, faults });
      }
      for (const { graph, hash } of definitions) {
        const [nodes, edges] = [graph.nodes.length, edgeCount(graph)];
        if (flags.json) terminal.json({ file, valid: true, graph: graph.name, nodes, edges, definition: hash, faults });
        else if (flags.mermaid) terminal.print(drawGraph(graph));
        else terminal.print(`${graph.name}: ${nodes} nodes, ${edges} edges`);
      }
    }
    return exit;
  },
});
