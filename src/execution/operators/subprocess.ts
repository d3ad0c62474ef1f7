import { createRequire } from "node:module";
import { type DbtLink, linkVariable } from "../../core/dbt/link.js";
import type { SubprocessParams } from "../../core/graph/operators.js";
import { safePartition } from "../../core/runs/ids.js";
import type { Attempt, AttemptResult } from "../../core/runs/task.js";
import { type ProgramServices, runProgram } from "../programs/program.js";

/** Resolves `freshet` to the installation that runs the task, since PATH may hold another one or none. */
function resolveFreshet(argv: readonly string[]): readonly string[] {
  if (argv[0] !== "freshet") return argv;
  return [process.execPath, createRequire(import.meta.url).resolve("#command"), ...argv.slice(1)];
}

export function runSubprocess(attempt: Attempt<SubprocessParams>, services: ProgramServices): Promise<AttemptResult> {
  return attempt.dbt ? runLinked(attempt, attempt.dbt, services) : run(attempt, services);
}

async function runLinked(
  attempt: Attempt<SubprocessParams>,
  link: DbtLink,
  services: ProgramServices,
): Promise<AttemptResult> {
  const [{ withLink }, { folder }] = [await import("../../dbt/link/server.js"), await services.launcher.session()];
  return withLink(link, folder, (path) => run(attempt, services, { [linkVariable]: path }));
}

function run(attempt: Attempt<SubprocessParams>, services: ProgramServices, env = {}): Promise<AttemptResult> {
  const { taskId, graph, partition, node, number } = attempt;
  const { argv, stdout, timeout } = attempt.params;
  const params = { argv, stdout, timeout: timeout?.text };
  const task = JSON.stringify({
    run_id: taskId,
    graph,
    partition: safePartition(partition),
    node,
    attempt: number,
    params,
  });
  const stdin = [`${task.slice(0, -1)},"inputs":`, "}"] as const;
  const command = resolveFreshet(argv);
  return runProgram(
    {
      program: command[0] ?? "",
      argv: command,
      stdin,
      env: { ...Object.fromEntries(attempt.params.env ?? []), ...env },
      isOwn: command !== argv,
    },
    attempt,
    services,
  );
}
