import { createRequire } from "node:module";
import { type DbtLink, linkVariable } from "../model/dbt-link.js";
import { safePartition } from "../model/ids.js";
import type { SubprocessParams } from "../model/params.js";
import type { Attempt, Ending } from "../model/task.js";
import { type ProgramHost, runProgram } from "./program.js";

/** Resolves `freshet` to the installation that runs the task, since PATH may hold another one or none. */
function located(argv: readonly string[]): readonly string[] {
  if (argv[0] !== "freshet") return argv;
  return [process.execPath, createRequire(import.meta.url).resolve("#command"), ...argv.slice(1)];
}

export function runSubprocess(attempt: Attempt<SubprocessParams>, host: ProgramHost): Promise<Ending> {
  return attempt.dbt ? runLinked(attempt, attempt.dbt, host) : run(attempt, host);
}

async function runLinked(attempt: Attempt<SubprocessParams>, link: DbtLink, host: ProgramHost): Promise<Ending> {
  const [{ withLink }, { folder }] = [await import("./dbt-link.js"), await host.launcher.session()];
  return withLink(link, folder, (path) => run(attempt, host, { [linkVariable]: path }));
}

function run(attempt: Attempt<SubprocessParams>, host: ProgramHost, env = {}): Promise<Ending> {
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
  const command = located(argv);
  return runProgram(
    {
      program: command[0] ?? "",
      argv: command,
      stdin,
      env: { ...Object.fromEntries(attempt.params.env ?? []), ...env },
      isOwn: command !== argv,
    },
    attempt,
    host,
  );
}
