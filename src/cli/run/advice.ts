import { areSameVars, varsFor } from "../../core/graph/vars.js";
import type { RunRecord } from "../../core/records/records.js";
import { runLabel, storeKeys } from "../../core/records/store-keys.js";
import { movesRun } from "../../core/runs/selection.js";
import type { Definition } from "../../definition/definition.js";
import type { AppContext } from "../../features/context.js";
import { Planner } from "../../features/staleness/planner.js";
import { dirsOf } from "../../runtime/runtime.js";
import { someOf } from "../../util/text.js";
import { askYesNo, canAsk } from "../output/confirm.js";
import { shortHash } from "../output/table.js";
import { terminal } from "../output/terminal.js";
import { type RunFlags, runLine } from "./options.js";

/** Describes the runs that have finished or have another definition. `retries` is true if any did not complete. */
function describeExisting(
  runs: ReadonlyMap<string, RunRecord>,
  file: string,
  hash: string,
): { description: string; retries: boolean } | undefined {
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
          over.length > 0 && `${over.length} of these runs had already finished`,
          differing.length > 0 && `${file} differs from the definition that ${differing.length} of them keep`,
        ];
  return {
    description: clauses.filter(Boolean).join(", and "),
    retries: over.some(({ state }) => state !== "complete"),
  };
}

interface Advice {
  readonly options: RunFlags;
  /** Whether the command that retries a failed run was shown. */
  readonly showedRetry: boolean;
}

/**
 * Warns where a plain `run`, which leaves existing runs as they are, is probably not what the user wanted. Returns the
 * options to continue with: on a terminal, the user may accept a suggested `--stale`.
 */
export async function advise(
  app: AppContext,
  file: string,
  { graph, hash }: Definition,
  partitions: readonly string[],
  options: RunFlags,
): Promise<Advice> {
  const { records } = app;
  const runs = new Map<string, RunRecord>();
  const expired: string[] = [];
  for (const partition of partitions) {
    const name = { graph: graph.name, partition };
    const run = await records.runs.get(storeKeys.run(name));
    if (run?.value.state === "expired") expired.push(runLabel(name));
    else if (run) runs.set(runLabel(name), run.value);
  }
  if (expired.length > 0) terminal.note(`${someOf(expired)} had expired, and will run again from the start`);
  const published = (await records.graphs.get(storeKeys.graph(graph.name)))?.value.definition;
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
      `an existing run keeps its variables. To change them, and rerun the nodes that use them:\n  ${runLine(file, partitions, options, "--stale")}`,
    );
  const advice = movesRun(options) ? undefined : describeExisting(runs, file, hash);
  if (!advice) return { options, showedRetry: false };
  const { description, retries } = advice;
  const existing = partitions.filter((partition) => runs.has(runLabel({ graph: graph.name, partition })));
  let stale = 0;
  for await (const [, plan] of new Planner(app, graph, dirsOf(file)).planEach(existing, options)) stale += plan.size;
  if (stale === 0) {
    terminal.note(
      `${description}. Nothing is stale. To rerun every node:\n  ${runLine(file, partitions, options, "--all")}`,
    );
    return { options, showedRetry: false };
  }
  terminal.note(
    `${description}. To run what is stale, failed or missing, using this file:\n  ${runLine(file, partitions, options, "--stale")}`,
  );
  if (!canAsk(options) || !(await askYesNo("Run that now?"))) return { options, showedRetry: retries };
  return { options: { ...options, stale: true }, showedRetry: false };
}
