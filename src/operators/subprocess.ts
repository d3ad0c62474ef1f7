import { stringifyWith } from "../model/json.js";
import type { SubprocessParams } from "../model/params.js";
import type { Attempt, Ending } from "../model/task.js";
import { type ProgramHost, runProgram } from "./program.js";

export function runSubprocess(attempt: Attempt<SubprocessParams>, host: ProgramHost): Promise<Ending> {
  const { taskId, graph, partition, node, number, inputs } = attempt;
  const { argv, stdout, timeout } = attempt.params;
  const params = { argv, stdout, timeout: timeout?.text };
  const stdin = stringifyWith(
    { run_id: taskId, graph, partition, node, attempt: number, params },
    "inputs",
    inputs.json,
  );
  return runProgram(
    { program: argv[0] ?? "", argv, stdin, env: Object.fromEntries(attempt.params.env ?? []) },
    attempt,
    host,
  );
}
