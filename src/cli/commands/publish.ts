import { checkPublishable, publish } from "../../control/publish.js";
import { graphRecord } from "../../control/published.js";
import { sourceWarnings } from "../../control/source-warnings.js";
import { type Definition, withVars } from "../../definition/definition.js";
import { usesGraphDir } from "../../model/graph.js";
import { parseVars } from "../../model/vars.js";
import { unlessUnreadable } from "../../records/definitions.js";
import { placesOf } from "../../runtime/runtime.js";
import { loadReporting, twinsError, withRuntime } from "../loading.js";
import { noteSchedule } from "../schedule-notes.js";
import { type Exit, type StoreOptions, storeOf, withStore } from "../session.js";
import { oneLine, terminal } from "../terminal.js";

interface Options extends StoreOptions {
  readonly takeAssets?: boolean;
  readonly force?: boolean;
  readonly graph?: string;
  readonly var?: ReadonlyMap<string, string>;
}

/** Applies the `--var` values that this graph declares. A variable that no graph declares is an error. */
function withGivenVars(all: readonly Definition[], definition: Definition, typed: Options["var"]): Definition {
  const has = ({ graph }: Definition, name: string): boolean => Object.hasOwn(graph.vars ?? {}, name);
  const own = [...(typed ?? [])].filter(([name]) => has(definition, name) || !all.some((each) => has(each, name)));
  return withVars(definition, parseVars(definition.graph, new Map(own.sort()), process.env));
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
      if (twin && twin.definition.hash !== definition.hash) throw twinsError(twin.file, file, definition.graph.name);
      byGraph.set(definition.graph.name, { file, definition });
    }
  }
  if (isFaulty) return 1;
  const all = Array.from(byGraph.values(), ({ definition }) => definition);
  for (const each of byGraph.values()) each.definition = withGivenVars(all, each.definition, options.var);

  const { takeAssets = false, force = false } = options;
  const together = all.map(({ graph }) => graph);
  return withStore(options, true, async (control) => {
    for (const graph of together) await checkPublishable(control, graph, { takeAssets, force, together });
    for (const [graph, { file, definition }] of byGraph) {
      const [before, places] = [(await graphRecord(control, graph))?.value, placesOf(file)];
      const changed = await publish(control, definition, places, { takeAssets, force, together });
      const earlier =
        changed && before
          ? (await control.records.definitions.get(before.definition).catch(unlessUnreadable))?.vars
          : undefined;
      for (const [name, value] of Object.entries(earlier ?? {})) {
        const [was, now] = [value, definition.graph.vars?.[name]].map((each) => JSON.stringify(each));
        if (now !== undefined && now !== was)
          terminal.note(oneLine(`the variable ${name} of ${graph} is now ${now}, and no longer ${was}`));
      }
      if (before && before.work !== places.work)
        terminal.note(`the tasks of ${graph} now run in ${places.work}, and no longer in ${before.work}`);
      const outcome = changed ? "published" : "unchanged";
      if (options.json) terminal.json({ graph, outcome, definition: definition.hash });
      else terminal.print(`${graph}: ${outcome} ${definition.hash}`);
      if (control.records.store.queue && !definition.graph.shipped && definition.graph.nodes.some(usesGraphDir))
        terminal.note(`${graph} uses graph.dir and ships no "files", so each worker needs the folder ${places.dir}`);
      if (byGraph.size === 1 && process.stderr.isTTY) await noteSchedule(control, graph, options);
    }
    for (const { definition } of byGraph.values())
      for (const warning of await sourceWarnings(control, definition.graph)) terminal.warn(warning);
    return 0;
  });
}
