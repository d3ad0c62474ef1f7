// Checks the flags of `run`, `plan` and `accept` against the graph, and formats follow-up commands from them.

import type { Control } from "../../control/control.js";
import { withKeys } from "../../control/keyed.js";
import type { Graph } from "../../model/graph.js";
import { keyOf, timeOf } from "../../model/keyed.js";
import { checkSelection, type Selection } from "../../model/remake.js";
import { clauses, didYouMean, quote, someOf } from "../../model/text.js";
import { chosenPartitions } from "../../model/timeline.js";
import type { ChoiceFlags } from "../choice.js";
import { commandLine, type StoreOptions } from "../session.js";
import { terminal } from "../terminal.js";

export interface RunOptions extends StoreOptions, Selection, ChoiceFlags {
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

export function checkNames(graph: Graph, { pool, ...selection }: RunOptions): void {
  checkSelection(graph, selection);
  if (!pool) return;
  const pools = [...new Set(graph.nodes.map((node) => node.pool))];
  for (const name of pool.keys()) {
    if (pools.includes(name)) continue;
    const hint = didYouMean(name, pools) ?? `its pools are ${someOf(pools, 8)}`;
    terminal.warn(clauses(`--pool has no effect: no node of ${graph.name} is in the pool ${quote(name)}`, hint));
  }
}

export function choosePartitions(graph: Graph, options: RunOptions, nowMs: number): string[] {
  const { kind } = graph.partitioning;
  const chosen = chosenPartitions(graph, options, nowMs);
  if (kind !== "none" && (options.partition ?? options.from) === undefined)
    terminal.note(`taking ${chosen[0]}, the latest ${kind} partition that has ended; --partition picks another`);
  return chosen;
}

/** Returns the selected partitions, expanded by partition key, for a command that starts no run. */
export async function chooseRuns(control: Control, graph: Graph, options: RunOptions): Promise<string[]> {
  const { partitions, warning } = await withKeys(
    control,
    graph,
    choosePartitions(graph, options, Date.now()),
    options.key,
  );
  if (warning) terminal.warn(warning);
  return partitions;
}

/** Formats a `run` command for the same partitions and nodes, with other flags. */
export const runAgain = (
  file: string,
  partitions: readonly string[],
  options: RunOptions,
  ...flags: readonly string[]
): string => lineFor("run", file, partitions, options, options.force ? [...flags, "--force"] : flags);

export const acceptLine = (file: string, partitions: readonly string[], { var: _, ...options }: RunOptions): string =>
  lineFor("accept", file, partitions, options, []);

function lineFor(
  command: string,
  file: string,
  partitions: readonly string[],
  options: RunOptions,
  flags: readonly string[],
): string {
  // Partition keys are repeated as the user gave them.
  const times = keyOf(options.partition ?? "") === undefined ? partitions.map(timeOf) : partitions;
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
export function resumeLine(file: string, partitions: readonly string[], reached: number, options: RunOptions): string {
  const { stale, retryFailed, all, rerun = [] } = options;
  const given = [
    stale && "--stale",
    retryFailed && "--retry-failed",
    all && "--all",
    ...rerun.flatMap((node) => ["--rerun", node]),
  ];
  const flags = reached < partitions.length ? given.filter((flag) => typeof flag === "string") : [];
  const wouldRepeat = reached > 0 && flags.length > 0 && (all || rerun.length > 0);
  if (!wouldRepeat) return runAgain(file, partitions, options, ...flags);
  return `${runAgain(file, partitions.slice(0, reached), options)}; ${runAgain(file, partitions.slice(reached), options, ...flags)}`;
}
