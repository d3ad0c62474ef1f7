// A plain `run` leaves existing runs as they are. This warns when the user probably wanted something else.

import type { Control } from "../../control/control.js";
import { Planner } from "../../control/plan.js";
import type { Definition } from "../../definition/definition.js";
import { keys, runLabel } from "../../model/keys.js";
import type { RunRecord } from "../../model/records.js";
import { movesRun } from "../../model/remake.js";
import { someOf } from "../../model/text.js";
import { areSameVars, varsFor } from "../../model/vars.js";
import { placesOf } from "../../runtime/runtime.js";
import { canAsk, confirms } from "../confirm.js";
import { shortHash } from "../table.js";
import { terminal } from "../terminal.js";
import { type RunOptions, runAgain } from "./options.js";

/** Describes the existing runs that have finished or have another definition, and says if any did not complete. */
function describe(
  runs: ReadonlyMap<string, RunRecord>,
  file: string,
  hash: string,
): { said: string; retries: boolean } | undefined {
  // A plain `run` continues a partial run.
  const isOver = ({ state, only }: RunRecord): boolean => state === "cancelled" || (state !== "active" && !only);
  const over = [...runs.values()].filter(isOver);
  const differing = [...runs.values()].filter(({ definition }) => definition !== hash);
  const [[label, run] = []] = runs;
  if (!run || over.length + differing.length === 0) return undefined;
  const clauses =
    runs.size === 1
      ? [
          over.length > 0 &&
            `${label} ${run.state === "complete" ? "is already complete" : `has already ended as ${run.state}`}`,
          differing.length > 0 &&
            `${file} differs from the definition ${shortHash(run.definition)} that ${over.length > 0 ? "it" : label} keeps`,
        ]
      : [
          over.length > 0 && `${over.length} of these runs had already settled`,
          differing.length > 0 && `${file} differs from the definition that ${differing.length} of them keep`,
        ];
  return { said: clauses.filter(Boolean).join(", and "), retries: over.some(({ state }) => state !== "complete") };
}

export interface Advised {
  readonly options: RunOptions;
  /** True if the command that retries a failed run has been shown. */
  readonly taughtRetry: boolean;
}

/**
 * Prints advice, and returns the options to continue with. On a terminal, the user may accept a suggested `--stale`.
 */
export async function advise(
  control: Control,
  file: string,
  { graph, hash }: Definition,
  partitions: readonly string[],
  options: RunOptions,
): Promise<Advised> {
  const { records } = control;
  const runs = new Map<string, RunRecord>();
  const expired: string[] = [];
  for (const partition of partitions) {
    const name = { graph: graph.name, partition };
    const run = await records.runs.get(keys.run(name));
    if (run?.value.state === "expired") expired.push(runLabel(name));
    else if (run) runs.set(runLabel(name), run.value);
  }
  if (expired.length > 0) terminal.note(`${someOf(expired)} had expired, and will be made anew`);
  const published = (await records.graphs.get(keys.graph(graph.name)))?.value.definition;
  if (published && published !== hash && runs.size < partitions.length) {
    terminal.warn(
      `${file} differs from the published definition ${shortHash(published)} of ${graph.name}; this run uses the file`,
    );
  }
  if (options.only && [...runs.values()].some(({ state, only }) => state === "active" && !only)) {
    terminal.note("the run was started for the whole graph, and --only does not narrow it");
  }

  const keepsOtherVars = (run: RunRecord): boolean =>
    !areSameVars(varsFor(graph, run, options.vars).vars, varsFor(graph, run).vars);
  if (!movesRun(options) && [...runs.values()].some(keepsOtherVars))
    terminal.warn(
      `a run that exists keeps its variables. To change them, and make again what uses them:\n  ${runAgain(file, partitions, options, "--stale")}`,
    );
  const advice = movesRun(options) ? undefined : describe(runs, file, hash);
  if (!advice) return { options, taughtRetry: false };
  const { said, retries } = advice;
  const existing = partitions.filter((partition) => runs.has(runLabel({ graph: graph.name, partition })));
  let stale = 0;
  for await (const [, plan] of new Planner(control, graph, placesOf(file)).planEach(existing, options))
    stale += plan.size;
  if (stale === 0) {
    terminal.note(
      `${said}. Nothing is stale. To make every node again:\n  ${runAgain(file, partitions, options, "--all")}`,
    );
    return { options, taughtRetry: false };
  }
  terminal.note(
    `${said}. To make what is stale, failed or missing from the file:\n  ${runAgain(file, partitions, options, "--stale")}`,
  );
  if (!canAsk(options) || !(await confirms("Run that now?"))) return { options, taughtRetry: retries };
  return { options: { ...options, stale: true }, taughtRetry: false };
}
