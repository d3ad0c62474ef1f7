import { publish } from "../../control/publish.js";
import type { Definition } from "../../definition/definition.js";
import { UserError } from "../../model/errors.js";
import { placesOf } from "../../runtime/runtime.js";
import { loadReporting, withRuntime } from "../faults.js";
import { noteSchedule } from "../schedule-notes.js";
import { type Exit, type StoreOptions, storeOf, withStore } from "../session.js";
import { terminal } from "../terminal.js";

interface Options extends StoreOptions {
  readonly takeAssets?: boolean;
  readonly force?: boolean;
  readonly graph?: string;
}

export async function publishCommand(files: readonly string[], options: Options): Promise<Exit> {
  const address = storeOf(options);
  const byGraph = new Map<string, { file: string; definition: Definition }>();
  let isFaulty = false;
  for (const file of files) {
    const { definitions } = await withRuntime(address, (runtime) =>
      loadReporting(runtime, file, { ...options, warnings: true }),
    );
    isFaulty ||= definitions.length === 0;
    for (const definition of definitions) {
      const twin = byGraph.get(definition.graph.name);
      if (twin && twin.definition.hash !== definition.hash) {
        throw new UserError(`${twin.file} and ${file} both define the graph ${definition.graph.name}; rename one`);
      }
      byGraph.set(definition.graph.name, { file, definition });
    }
  }
  if (isFaulty) return 1;

  const { takeAssets = false, force = false } = options;
  return withStore(options, true, async (control) => {
    for (const [graph, { file, definition }] of byGraph) {
      const changed = await publish(control, definition, placesOf(file), { takeAssets, force });
      const outcome = changed ? "published" : "unchanged";
      if (options.json) terminal.json({ graph, outcome, definition: definition.hash });
      else terminal.print(`${graph}: ${outcome} ${definition.hash}`);
      if (byGraph.size === 1 && process.stderr.isTTY) await noteSchedule(control, graph, options);
    }
    return 0;
  });
}
