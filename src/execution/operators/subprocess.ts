import { createRequire } from "node:module";
import { linkVariable } from "../../core/dbt/link.js";
import type { ParamsOf } from "../../core/graph/operators.js";
import type { Bounds } from "../../core/partitions/partition.js";
import { safePartition } from "../../core/runs/ids.js";
import type { Attempt, AttemptResult } from "../../core/runs/task.js";
import { formatTime } from "../../util/time/duration.js";
import { type ProgramServices, runProgram } from "../programs/program.js";

/** Resolves `freshet` to the installation that runs the task, since PATH may hold another one or none. */
function resolveFreshet(argv: readonly string[]): readonly string[] {
  if (argv[0] !== "freshet") return argv;
  return [process.execPath, createRequire(import.meta.url).resolve("#command"), ...argv.slice(1)];
}

const timesOf = ({ start_ms, end_ms, date }: Bounds) => ({
  start: formatTime(start_ms),
  end: formatTime(end_ms),
  date,
});

export async function runSubprocess(
  attempt: Attempt<ParamsOf<"subprocess">>,
  services: ProgramServices,
): Promise<AttemptResult> {
  if (!attempt.dbt) return run(attempt, services);
  const [{ withLink }, { folder }] = [await import("../../dbt/link/server.js"), await services.launcher.session()];
  return withLink(attempt.dbt, folder, (path) => run(attempt, services, { [linkVariable]: path }));
}

async function run(
  attempt: Attempt<ParamsOf<"subprocess">>,
  services: ProgramServices,
  linkEnv = {},
): Promise<AttemptResult> {
  const { taskId, graph, partition, bounds, partitions, vars, node, number } = attempt;
  const { argv, stdout, timeout } = attempt.params;
  const params = { argv, stdout, timeout: timeout?.text };
  const task = JSON.stringify({
    run_id: taskId,
    graph,
    partition: safePartition(partition),
    bounds: bounds && { ...timesOf(bounds), date: partitions ? undefined : bounds.date },
    partitions: partitions?.map(({ partition, bounds }) => ({
      partition: safePartition(partition),
      ...timesOf(bounds),
    })),
    vars,
    node,
    attempt: number,
    params,
  });
  const stdin = [`${task.slice(0, -1)},"inputs":`, "}"] as const;
  const command = resolveFreshet(argv);
  const env = { ...Object.fromEntries(attempt.params.env ?? []), ...linkEnv };
  const program = { program: command[0] ?? "", argv: command, stdin, env, isOwn: command !== argv };
  const result = await runProgram(program, attempt, services);
  if (!vars || result.kind !== "succeeded" || program.isOwn) return result;
  const { mayUseVars } = await import("../programs/vars-use.js");
  return mayUseVars(argv, attempt.cwd, result.trace) ? { ...result, usedVars: Object.keys(vars) } : result;
}
