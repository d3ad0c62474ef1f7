import { publish } from "../../control/publish.js";
import type { Definition } from "../../definition/toml.js";
import { UserError } from "../../model/errors.js";
import { loadReporting } from "../faults.js";
import { type Exit, placesOf, type StoreOptions, storeOf, withStore } from "../session.js";
import { terminal } from "../terminal.js";

interface Options extends StoreOptions {
  readonly takeAssets?: boolean;
  readonly force?: boolean;
}

export async function publishCommand(files: readonly string[], options: Options): Promise<Exit> {
  storeOf(options);
  const byGraph = new Map<string, { file: string; definition: Definition }>();
  let isFaulty = false;
  for (const file of files) {
    const { definition } = await loadReporting(file, { warnings: true });
    isFaulty ||= !definition;
    if (!definition) continue;
    const twin = byGraph.get(definition.graph.name);
    if (twin && twin.definition.hash !== definition.hash) {
      throw new UserError(`${twin.file} and ${file} both define the graph ${definition.graph.name}; rename one`);
    }
    byGraph.set(definition.graph.name, { file, definition });
  }
  if (isFaulty) return 1;

  const { takeAssets = false, force = false } = options;
  return withStore(options, true, async (control) => {
    for (const [graph, { file, definition }] of byGraph) {
      const changed = await publish(control, definition, placesOf(file), { takeAssets, force });
      const outcome = changed ? "published" : "unchanged";
      if (options.json) terminal.json({ graph, outcome, definition: definition.hash });
      else terminal.print(`${graph}: ${outcome} ${definition.hash}`);
    }
    return 0;
  });
}
