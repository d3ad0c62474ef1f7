import { Option } from "commander";
import { edgeCount, type Graph, hasQueries } from "../../core/graph/graph.js";
import type { Diagnostic } from "../../definition/diagnostics.js";
import { disagreement } from "../../features/pools/agreement.js";
import type { Runtime } from "../../runtime/runtime.js";
import { plural } from "../../util/text.js";
import { defineCommand, type ExitCode, storeUsage } from "../command.js";
import { type LoadedFile, loadFile, printDiagnostics, withRuntime } from "../load-graphs.js";
import { fileHelp, graphOption } from "../options.js";
import { drawGraph } from "../output/mermaid.js";
import { terminal } from "../output/terminal.js";
import type { StoreOptions } from "../store.js";

async function validateFile(
  runtime: Runtime,
  file: string,
  flags: StoreOptions & { graph?: string },
): Promise<LoadedFile> {
  let loaded = await loadFile(runtime, file, { ...flags, warnings: true, refusesAmbiguity: true });
  for (const definition of loaded.definitions.filter(({ graph }) => hasQueries(graph))) {
    const faults = await (await import("../check-queries.js")).checkQueries(runtime, file, definition, flags);
    if (faults.length > 0) loaded = { ...loaded, definitions: [], faults: [...loaded.faults, ...faults] };
  }
  return loaded;
}

async function withMappingsChecked(
  loaded: LoadedFile,
  together: readonly Graph[],
  flags: StoreOptions,
): Promise<LoadedFile> {
  const faults: Diagnostic[] = [];
  for (const definition of loaded.definitions.filter(({ graph }) => graph.sources.some(({ isOwn }) => !isOwn)))
    faults.push(...(await (await import("../check-mappings.js")).checkMappings(definition, together, flags)));
  return faults.length > 0 ? { ...loaded, definitions: [], faults: [...loaded.faults, ...faults] } : loaded;
}

export default defineCommand({
  examples: ["graph.toml"],
  usage: () =>
    storeUsage()
      .argument("<file...>", fileHelp)
      .addOption(graphOption())
      .addOption(new Option("--mermaid", "print each graph as a Mermaid flowchart").conflicts("json")),
  async run(files, flags) {
    let exit: ExitCode = 0;
    const earlier: Graph[] = [];
    const all: [file: string, loaded: LoadedFile][] = [];
    for (const file of files)
      all.push([file, await withRuntime(undefined, (runtime) => validateFile(runtime, file, flags))]);
    const together = all.flatMap(([, { definitions }]) => definitions.map(({ graph }) => graph));
    for (const [file, given] of all) {
      const loaded = await withMappingsChecked(given, together, flags);
      const { definitions, error, faults } = loaded;
      printDiagnostics(file, loaded);
      if (definitions.length === 0) {
        exit = 1;
        if (flags.json) terminal.json({ file, valid: false, error, faults });
      }
      for (const { graph, hash } of definitions) {
        // The files need not be meant for one store, so this is no error.
        const problem = disagreement(
          graph,
          earlier.filter(({ name }) => name !== graph.name),
        );
        if (problem) terminal.warn(`${problem}; "freshet publish" refuses that`);
        earlier.push(graph);
        const [nodes, edges] = [graph.nodes.length, edgeCount(graph)];
        if (flags.json) terminal.json({ file, valid: true, graph: graph.name, nodes, edges, definition: hash, faults });
        else if (flags.mermaid) terminal.print(drawGraph(graph));
        else terminal.print(`${graph.name}: ${plural(nodes, "node")}, ${plural(edges, "edge")}`);
      }
    }
    return exit;
  },
});
