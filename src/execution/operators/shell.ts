import { existsSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import type { ParamsOf } from "../../core/graph/operators.js";
import { limits } from "../../core/limits.js";
import { safePartition } from "../../core/runs/ids.js";
import type { Attempt, AttemptResult } from "../../core/runs/task.js";
import { type ProgramServices, runProgram } from "../programs/program.js";

/** Finds `sh` on freshet's own PATH, since a node's `env` may replace that variable. */
export function findShell(path = ""): string {
  const candidates = path.split(delimiter).map((folder) => join(folder, "sh"));
  return candidates.find((candidate) => isAbsolute(candidate) && existsSync(candidate)) ?? "/bin/sh";
}

/** Runs a command whose text must stay out of the process list. */
const privateCommand = 'eval "unset FRESHET_COMMAND; $FRESHET_COMMAND"';

/** A prefix for a command that uses only `$SWALE_INPUTS`, when the inputs are too large for the environment. */
const readInputs = 'SWALE_INPUTS=$(command -p cat "$FRESHET_INPUTS_FILE"); ';

export function runShell(
  shell: string,
  attempt: Attempt<ParamsOf<"shell">>,
  services: ProgramServices,
): Promise<AttemptResult> {
  const { params } = attempt;
  const inputs = attempt.inputs.json;
  // Test the length first, because counting the bytes of large inputs for each member would add up.
  const fitsVariable =
    inputs.length <= limits.inputsVariableBytes && Buffer.byteLength(inputs) <= limits.inputsVariableBytes;
  const knowsOnlyVariable =
    /\$\{?SWALE_INPUTS\b/.test(params.command) && !params.command.includes("FRESHET_INPUTS_FILE");
  const command = (!fitsVariable && knowsOnlyVariable ? readInputs : "") + params.command;
  const env = {
    SWALE_RUN_ID: attempt.taskId,
    SWALE_GRAPH: attempt.graph,
    SWALE_PARTITION: safePartition(attempt.partition),
    SWALE_NODE: attempt.node,
    SWALE_ATTEMPT: String(attempt.number),
    ...(fitsVariable && { SWALE_INPUTS: inputs }),
    ...Object.fromEntries([...params.env, ...(params.values ?? [])]),
    ...(params.isPrivate && { FRESHET_COMMAND: command }),
  };
  const program = {
    program: shell,
    argv: ["sh", "-c", params.isPrivate ? privateCommand : command],
    plainArgv: ["sh", "-c", params.command],
    env,
    takesInputsFile: !fitsVariable,
  };
  return runProgram(program, attempt, services);
}
