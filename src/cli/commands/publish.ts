import type { Control } from "../../control/control.js";
import { publish } from "../../control/publish.js";
import { graphRecord } from "../../control/published.js";
import type { Definition } from "../../definition/definition.js";
import { UserError } from "../../model/errors.js";
import { type Graph, usesGraphDir } from "../../model/graph.js";
import { keys, lastName, patterns } from "../../model/keys.js";
import { clauses, didYouMean } from "../../model/text.js";
import { producerOf } from "../../records/producers.js";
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

async function warnOfUnknownSources({ records }: Control, graph: Graph): Promise<void> {
  for (const asset of new Set(graph.sources.map((source) => source.asset))) {
    if (await records.owners.get(keys.owner(asset))) continue;
    const known = (await records.owners.list({ pattern: patterns.owners, limit: 10_000 })).map(({ key }) =>
      lastName(key),
    );
    terminal.warn(
      clauses(`no graph of this store makes ${asset} yet, so ${graph.name} will wait for it`, didYouMean(asset, known)),
    );
  }
}

async function warnOfMismatches({ records }: Control, graph: Graph): Promise<void> {
  const isTimed = (each: Graph): boolean => each.partitioning.kind !== "none";
  const others = graph.sources.filter(({ isOwn }) => !isOwn);
  const producers = await Promise.all(others.map(({ asset }) => producerOf(records, graph, asset)));
  const timed = others.find((_, at) => producers[at] && isTimed(producers[at]));
  if (timed && !isTimed(graph))
    terminal.warn(
      `${timed.asset} has time partitions and ${graph.name} has none, so it cannot read it; give ${graph.name} a "partition"`,
    );
  if (graph.trigger && isTimed(graph) && !timed && producers.every(Boolean))
    terminal.warn(
      `no source of ${graph.name} has time partitions, so its trigger will never start a run; give it a "schedule" instead`,
    );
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
      const [before, places] = [(await graphRecord(control, graph))?.value, placesOf(file)];
      const changed = await publish(control, definition, places, { takeAssets, force });
      if (before && before.work !== places.work)
        terminal.note(`the tasks of ${graph} now run in ${places.work}, and no longer in ${before.work}`);
      const outcome = changed ? "published" : "unchanged";
      if (options.json) terminal.json({ graph, outcome, definition: definition.hash });
      else terminal.print(`${graph}: ${outcome} ${definition.hash}`);
      if (control.records.store.queue && !definition.graph.shipped && definition.graph.nodes.some(usesGraphDir))
        terminal.note(`${graph} uses graph.dir and ships no "files", so each worker needs the folder ${places.dir}`);
      if (byGraph.size === 1 && process.stderr.isTTY) await noteSchedule(control, graph, options);
    }
    for (const { definition } of byGraph.values()) {
      await warnOfUnknownSources(control, definition.graph);
      await warnOfMismatches(control, definition.graph);
    }
    return 0;
  });
}
