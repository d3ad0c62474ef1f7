// Finds the sources that can never give a value, since their partitions do not map to their producer's.

import { type AssetSource, type Graph, nodeProducing } from "../../core/graph/graph.js";
import { triggeringSources } from "../../core/graph/sources.js";
import type { TableProblem } from "../../core/graph/table.js";
import { wholeOrLatest } from "../../core/partitions/windows.js";
import { assetIdFor, producerOf } from "../../engine/sources/producers.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import type { Records } from "../../storage/records/records.js";
import { UserError } from "../../util/errors.js";
import { clauses, quote, someOf } from "../../util/text.js";

const isTimed = ({ partitioning }: Graph): boolean => partitioning.kind !== "none";
const listedKeys = ({ keying }: Graph) => (keying && "listed" in keying ? keying.listed : undefined);

function whyNever(source: AssetSource, consumer: Graph, producer: Graph): [problem: string, hint: string] | undefined {
  const { asset, last, offset } = source;
  if (isTimed(producer) && !isTimed(consumer) && !source.isAll && !source.isLatest)
    return [`${asset} has time partitions and ${consumer.name} has none`, wholeOrLatest];
  const step = last === undefined ? offset !== 0 && "offset" : "last";
  if (step && !isTimed(producer)) return [`${asset} has no time partitions to count`, `remove ${quote(step)}`];
  const [own, theirs] = [listedKeys(consumer), listedKeys(producer)];
  if (own && theirs && new Set([...own, ...theirs]).size === own.length + theirs.length)
    return [`${consumer.name} has none of the partition keys of ${asset}`, `those are ${someOf(theirs)}`];
  return undefined;
}

/** Judges a graph's sources by the graphs that come `together` with it, and else by those of the store, if any. */
export async function mappingProblems(
  graph: Graph,
  together: readonly Graph[],
  records: Records | undefined,
): Promise<TableProblem[]> {
  const producers = new Map<AssetSource, Graph | undefined>();
  for (const source of graph.sources) {
    const { asset } = source;
    const stored = async () => records && producerOf(records, graph, await assetIdFor(records, graph, asset));
    const coming = [graph, ...together].find((each) => nodeProducing(each, asset));
    producers.set(source, coming ?? (await stored().catch(ignoreUnreadable)));
  }
  const problems = [...producers].flatMap(([source, producer], index): TableProblem[] => {
    const [problem, hint] = (producer && whyNever(source, graph, producer)) ?? [];
    const message = `the source ${quote(source.name)} can never be read, since ${problem}`;
    return problem ? [{ path: ["source", index], message, hint: () => hint }] : [];
  });
  const starters = triggeringSources(graph).map((source) => producers.get(source));
  if (isTimed(graph) && starters.length > 0 && starters.every((producer) => producer && !isTimed(producer)))
    problems.push({
      path: ["graph", "trigger"],
      message: `no source of ${graph.name} has time partitions, so its trigger will never start a run`,
      hint: () => 'give it a "schedule" instead',
    });
  return problems;
}

export const describeProblem = ({ message, hint }: TableProblem): string => clauses(message, hint?.());

/** @throws UserError if one of a graph's sources can never work. */
export async function checkMappings(records: Records, graph: Graph, together: readonly Graph[]): Promise<void> {
  const [problem] = await mappingProblems(graph, together, records);
  if (problem) throw new UserError(`${graph.name} is not published: ${describeProblem(problem)}`);
}
