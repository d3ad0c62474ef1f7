// Checks the flags of `run`, `plan` and `accept` against the graph, and formats follow-up commands from them.

import type { Graph } from "../../core/graph/graph.js";
import { partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import { checkSelection, type Selection } from "../../core/runs/selection.js";
import { chosenPartitions } from "../../core/schedules/timeline.js";
import type { AppContext } from "../../features/context.js";
import { expandKeys } from "../../features/partition-keys/expand.js";
import { clauses, didYouMean, quote, someOf } from "../../util/text.js";
import { terminal } from "../output/terminal.js";
import type { ChoiceFlags } from "../selection.js";
import { commandLine, type StoreOptions } from "../store.js";

export interface RunFlags extends StoreOptions, Selection, ChoiceFlags {
  readonly graph?: string;
  readonly partition?: string;
  readonly from?: string;
  readonly to?: string;
  readonly concurrency: number;
  readonly pool?: ReadonlyMap<string, number>;
  readonly takeAssets?: boolean;
  readonly force?: boolean;
  readonly shareCredentials?: boolean;
}

export function checkNames(graph: Graph, { pool, ...selection }: RunFlags): void {
  checkSelection(graph, selection);
  if (!pool) return;
  const pools = [...new Set(graph.nodes.map((node) => node.pool))];
  for (const name of pool.keys()) {
    if (pools.includes(name)) continue;
    const hint = didYouMean(name, pools) ?? `its pools are ${someOf(pools, 8)}`;
    terminal.warn(clauses(`--pool has no effect: no node of ${graph.name} is in the pool ${quote(name)}`, hint));
  }
}

export function choosePartitions(graph: Graph, options: RunFlags, nowMs: number): string[] {
  const { kind } = graph.partitioning;
  const chosen = chosenPartitions(graph, options, nowMs);
  if (kind !== "none" && (options.partition ?? options.from) === undefined)
    terminal.note(`taking ${chosen[0]}, the latest ${kind} partition that has ended; --partition picks another`);
  return chosen;
}

/** Returns the selected partitions, expanded by partition key, for a command that starts no run. */
export async function chooseRuns(app: AppContext, graph: Graph, options: RunFlags): Promise<string[]> {
  const { partitions, warning } = await expandKeys(
    app,
    graph,
    choosePartitions(graph, options, Date.now()),
    options.key,
  );
  if (warning) terminal.warn(warning);
  return partitions;
}

/** Formats a `run` command for the same partitions and nodes, with other flags. */
export const runLine = (
  file: string,
  partitions: readonly string[],
  options: RunFlags,
  ...flags: readonly string[]
): string => lineFor("run", file, partitions, options, options.force ? [...flags, "--force"] : flags);

export const acceptLine = (file: string, partitions: readonly string[], { var: _, ...options }: RunFlags): string =>
  lineFor("accept", file, partitions, options, []);

function lineFor(
  command: string,
  file: string,
  partitions: readonly string[],
  options: RunFlags,
  flags: readonly string[],
): string {
  // Partition keys are repeated as the user gave them.
  const times = partitionKeyOf(options.partition ?? "") === undefined ? partitions.map(timeOf) : partitions;
  const [first = "none", last = first] = [times[0], times.at(-1)];
  const range =
    first !== last
      ? ["--from", first, "--to", last]
      : first === "none" && !options.partition
        ? []
        : ["--partition", first];
  return commandLine(
    options,
    command,
    file,
    ...(options.graph ? ["--graph", options.graph] : []),
    ...range,
    ...(options.only ?? []).flatMap((node) => ["--only", node]),
    ...(options.key ?? []).flatMap((key) => ["--key", key]),
    ...[...(options.var ?? [])].flatMap((pair) => ["--var", pair.join("=")]),
    ...flags,
  );
}

/** Formats the command that resumes a range. The flags have been applied to the first `reached` partitions only. */
export function resumeLine(file: string, partitions: readonly string[], reached: number, options: RunFlags): string {
  const { stale, retryFailed, all, rerun = [] } = options;
  const given = [
    stale && "--stale",
    retryFailed && "--retry-failed",
    all && "--all",
    ...rerun.flatMap((node) => ["--rerun", node]),
  ];
  const flags = reached < partitions.length ? given.filter((flag) => typeof flag === "string") : [];
  const wouldRepeat = reached > 0 && flags.length > 0 && (all || rerun.length > 0);
  if (!wouldRepeat) return runLine(file, partitions, options, ...flags);
  return `${runLine(file, partitions.slice(0, reached), options)}; ${runLine(file, partitions.slice(reached), options, ...flags)}`;
}
