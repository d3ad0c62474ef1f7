// Runs a program under the launcher and interprets its exit, for the `shell` and `subprocess` operators.

import { createReadStream, existsSync, lstatSync, mkdirSync, rmSync } from "node:fs";
import type { ParamsOf } from "../../core/graph/operators.js";
import { partitionKeyOf } from "../../core/partitions/partition-keys.js";
import type { Clock } from "../../core/platform.js";
import { safePartition } from "../../core/runs/ids.js";
import { type Attempt, type AttemptResult, withTrace } from "../../core/runs/task.js";
import { pathKind } from "../../platform/folders.js";
import { errorCode, isOutOfDescriptors, messageOf, outOfDescriptors, TaskError, UserError } from "../../util/errors.js";
import { jsonNull } from "../../util/json/text.js";
import { quote } from "../../util/text.js";
import type { Launcher } from "../launcher/launcher.js";
import type { Exit, Launch } from "../launcher/protocol.js";
import type { LauncherSession } from "../launcher/session.js";
import { OutputBuffer, parseOutput, permanent, tooLarge, transient } from "../output.js";
import { inputsFileFor } from "./inputs-files.js";
import { shebangProblem, unstartedProgramIn } from "./shebang.js";
import { logStdout, stdoutTail, withCause } from "./stdout-tail.js";
import { tableVariables, withWrittenTables } from "./tables.js";

type ProgramAttempt = Attempt<ParamsOf<"shell" | "subprocess">>;

export interface ProgramServices {
  readonly launcher: Launcher;
  readonly clock: Clock;
  /** The store's location, for `FRESHET_STORE`. */
  readonly store: string;
}

export interface Program extends Pick<Launch, "program" | "argv"> {
  /** The text on stdin before and after the inputs. */
  readonly stdin?: readonly [start: string, end: string];
  /** Variables to add to the `FRESHET_` ones. */
  readonly env: Launch["env"];
  /** Whether the inputs go in the file that `FRESHET_INPUTS_FILE` names. */
  readonly takesInputsFile?: boolean;
  /** The real command, for tracing, where `argv` hides it. */
  readonly plainArgv?: Launch["argv"];
  /** Whether the program is freshet's own command. */
  readonly isOwn?: boolean;
}

/** `EX_TEMPFAIL` of sysexits.h. */
const temporaryFailure = 75;
const shellCannotStart = [126, 127];
/** The size from which a member's inputs are streamed: the capacity of a pipe. */
const fedFromCharacters = 64 * 1024;
let filesNamed = 0;
let tracingModule: typeof import("./tracing.js") | undefined;

const hasNul = (text: string): boolean => text.includes("\0");

function whyUnstarted(
  { code, message }: { code: string | undefined; message: string },
  launch: Launch,
  { mask }: Attempt,
  path: string | undefined,
): AttemptResult {
  const { program, cwd } = launch;
  const cannot = (reason: string, fail = permanent) => fail(`cannot start ${quote(mask(program))}: ${reason}`);
  if (isOutOfDescriptors(code)) return cannot(outOfDescriptors, transient);
  if (["EAGAIN", "ENOMEM", "ENOSPC"].includes(code ?? "")) {
    const shortage = `the machine is short of processes, memory or temporary space (${code})`;
    return cannot(`${shortage}; raise its limits, or lower --concurrency`, transient);
  }
  if (code === "E2BIG")
    return cannot("its arguments or variables are too long; read large inputs from stdin or $FRESHET_INPUTS_FILE");
  if (pathKind(cwd) !== "folder")
    return permanent(`its working folder ${quote(mask(cwd))} does not exist; create it first, or change "cwd"`);
  if (code === "EACCES") return cannot("permission denied; make it executable with chmod +x");
  const shebang = shebangProblem(program, cwd, path);
  if (shebang) return cannot(shebang);
  if (code === "ENOEXEC") return cannot("it is not a program; start a script with a line such as #!/bin/sh");
  if (code !== "ENOENT") return cannot(message);
  if (program.includes("/")) return cannot(`there is no such file from ${quote(mask(cwd))}, or its #! line names none`);
  return cannot(`it is not on PATH${/\s/.test(program) ? '; each argument is an item of its own in "argv"' : ""}`);
}

function failureOf(
  exit: Exit,
  launch: Launch,
  attempt: ProgramAttempt,
  stdout: OutputBuffer,
  path: string | undefined,
): AttemptResult | undefined {
  const explained = (problem: string): string => withCause(problem, attempt, stdout);
  if ("unstarted" in exit) return whyUnstarted(exit.unstarted, launch, attempt, path);
  if ("signal" in exit) return permanent(explained(`killed by ${exit.signal}`));
  if (exit.status === 0) return undefined;
  if (exit.status === attempt.params.skipOn) {
    const lastLine = attempt.log.tail().split("\n").at(-1);
    return { kind: "succeeded", output: jsonNull, skips: lastLine || `exit status ${exit.status}` };
  }
  const inner = shellCannotStart.includes(exit.status) && unstartedProgramIn(attempt.log.tail());
  const shebang = inner && shebangProblem(inner, launch.cwd, launch.env.PATH ?? path);
  if (shebang) return permanent(`exit status ${exit.status}: cannot start ${quote(inner)}: ${shebang}`);
  return (exit.status === temporaryFailure ? transient : permanent)(explained(`exit status ${exit.status}`));
}

/** Runs the program. Returns undefined after a clean exit, and otherwise the attempt's result. */
async function supervise(
  session: LauncherSession,
  launch: Launch,
  attempt: ProgramAttempt,
  { clock, launcher }: ProgramServices,
  stdout: OutputBuffer,
): Promise<AttemptResult | undefined> {
  const { signal, log, params } = attempt;
  if (signal.aborted) return { kind: "lost" };
  if (launch.argv.some(hasNul) || Object.values(launch.env).some(hasNul)) {
    throw new TaskError("a parameter holds a NUL character, which no program can be given");
  }
  if (launch.program === "") throw new TaskError('the first item of "argv" is empty; it names the program');
  const { exit, stop, holdUntil } = session.launch(launch, (stream, bytes) => {
    if (stream === "stderr") {
      log.write(bytes);
      const backlog = log.backlog();
      if (backlog) holdUntil(backlog);
    } else if (!stdout.overflows) {
      stdout.add(bytes);
      if (stdout.overflows) stop();
    }
  });
  let timedOut = false;
  const cancelTimeout =
    params.timeout &&
    clock.after(params.timeout.ms, () => {
      timedOut = true;
      stop();
    });
  signal.addEventListener("abort", stop);
  attempt.throttle.started();
  const ended = await exit;
  signal.removeEventListener("abort", stop);
  cancelTimeout?.();
  if (stdout.overflows) return tooLarge("its output");
  if (timedOut) return transient(withCause(`timed out after ${params.timeout?.text}`, attempt, stdout));
  return ended === "lost" ? { kind: "lost" } : failureOf(ended, launch, attempt, stdout, launcher.env.PATH);
}

async function readOutputFile(path: string, attempt: Attempt): Promise<AttemptResult> {
  const output = new OutputBuffer();
  try {
    await output.addAll(createReadStream(path));
  } catch (error) {
    if (isOutOfDescriptors(error)) throw new UserError(`cannot read a task's output: ${outOfDescriptors}`);
    if (errorCode(error) !== "ENOENT") return permanent(`cannot read $FRESHET_OUTPUT: ${messageOf(error)}`);
  }
  return parseOutput(output, attempt, "$FRESHET_OUTPUT", "write one JSON value there, or nothing");
}

function temporaryFile(folder: string | undefined, purpose: string, ending = ".json"): string {
  if (!folder)
    throw new UserError(`there is nowhere to keep a task's ${purpose}; set TMPDIR to a folder that can be written`);
  return `${folder}/${purpose}-${filesNamed++}${ending}`;
}

/** Returns the variables that describe an attempt to every program. */
function variablesOf(attempt: Attempt, store: string): Record<string, string> {
  const variables: Record<string, string> = {
    PWD: attempt.cwd,
    FRESHET_GRAPH: attempt.graph,
    FRESHET_PARTITION: safePartition(attempt.partition),
    FRESHET_NODE: attempt.node,
    FRESHET_ATTEMPT: String(attempt.number),
    FRESHET_TASK_ID: attempt.taskId,
    FRESHET_IDEMPOTENCY_KEY: attempt.idempotencyKey,
    FRESHET_STORE: store,
  };
  const key = partitionKeyOf(attempt.partition);
  if (attempt.branch !== undefined) variables.FRESHET_BRANCH = attempt.branch;
  if (attempt.partitions)
    variables.FRESHET_PARTITIONS = attempt.partitions.map(({ partition }) => safePartition(partition)).join(" ");
  if (key) variables.FRESHET_PARTITION_BY = key;
  if (attempt.partitionItem) variables.FRESHET_PARTITION_ITEM = attempt.partitionItem;
  return variables;
}

export async function runProgram(
  { program, argv, stdin, env: ownEnv, takesInputsFile, plainArgv = argv, isOwn = false }: Program,
  attempt: ProgramAttempt,
  services: ProgramServices,
): Promise<AttemptResult> {
  // The shell parser is large, so it loads only for programs, and while the launcher starts.
  tracingModule ??= await import("./tracing.js");
  const { session, folder } = await services.launcher.session();
  // A cleaner of temporary files may have removed the folder during a long wait.
  if (folder && !existsSync(folder)) mkdirSync(folder, { recursive: true, mode: 0o700 });
  const outputFile = attempt.params.stdout === "log" ? temporaryFile(folder, "output") : undefined;
  const reports = folder
    ? { folder, trace: temporaryFile(folder, "trace"), depfile: temporaryFile(folder, "depfile") }
    : undefined;
  const tables = folder ? tableVariables(attempt, temporaryFile(folder, "table", "")) : [];
  // Stream large inputs to a member, so that they cost nothing if it never reads its stdin.
  const isFed = stdin && folder && attempt.item !== undefined && attempt.inputs.json.length > fedFromCharacters;
  const inputsFile = takesInputsFile || isFed ? inputsFileFor(attempt, temporaryFile(folder, "inputs")) : undefined;
  try {
    const { cwd } = attempt;
    const env = variablesOf(attempt, services.store);
    if (takesInputsFile && inputsFile) env.FRESHET_INPUTS_FILE = inputsFile.path;
    if (outputFile) env.FRESHET_OUTPUT = outputFile;
    for (const { variable, path } of tables) env[variable] = path;
    Object.assign(env, ownEnv);
    const traced = tracingModule.startTracing({ argv: plainArgv, cwd, env }, services.launcher.env, reports, isOwn);
    const launch: Launch = {
      program,
      argv,
      cwd,
      env: Object.assign({}, env, traced.variables),
      stdin: stdin && (inputsFile ? stdin[0] : stdin[0] + attempt.inputs.json + stdin[1]),
      stdinRest: stdin && inputsFile && { file: inputsFile.path, end: stdin[1] },
      mergesOutput: outputFile !== undefined,
    };
    const stdout = new OutputBuffer();
    const failure = await supervise(session, launch, attempt, services, stdout);
    const trace = traced.finish();
    const advice = 'print messages to stderr, or set stdout = "log" in [node.params]';
    const tail = stdoutTail(stdout);
    const result =
      failure ??
      (outputFile ? await readOutputFile(outputFile, attempt) : parseOutput(stdout, attempt, "stdout", advice));
    if (result.kind === "failed") logStdout(tail, attempt);
    return withTrace(await withWrittenTables(result, tables, attempt), trace);
  } finally {
    for (const { path } of tables)
      if (lstatSync(path, { throwIfNoEntry: false })) rmSync(path, { force: true, recursive: true });
    inputsFile?.release();
    if (outputFile) rmSync(outputFile, { force: true, recursive: true });
  }
}
