// One call of dbt as a task, in the working folder's project.
import { spawn } from "node:child_process";
import { rmSync } from "node:fs";
import { UserError } from "../model/errors.js";
import { commonFlags, dbtProgram, keepParse, makeTarget, whyUnstarted } from "./program.js";
import { absenceOf, type Expectations, failureOf, outputOf, readResults } from "./results.js";
import { takeTurn } from "./turn.js";

export interface DbtTask extends Expectations {
  readonly args: readonly string[];
  readonly oneWriter: boolean;
  /** The times that microbatch models make, as `START/END` in UTC. */
  readonly batches: string | undefined;
}

export type Verdict = { readonly output: unknown } | { readonly error: string; readonly isTransient: boolean };

const tailCharacters = 8192;
/** The shell's exit status for a missing program. */
const notFound = 127;

/** dbt takes these in UTC, and refuses a zone. */
function batchFlags(batches: string | undefined): string[] {
  const [start, end] = batches?.replaceAll("Z", "").split("/") ?? [];
  return start && end ? ["--event-time-start", start, "--event-time-end", end] : [];
}

/** Passes on what dbt prints. */
function callDbt(args: readonly string[]): Promise<{ ending: number | string; tail: string }> {
  // A stopped task's processes all get SIGTERM, at which dbt would die and leave its queries running in the warehouse.
  // At an interrupt it cancels them.
  const child = spawn("/bin/sh", ["-c", 'trap "" TERM; exec "$@"', "sh", dbtProgram(), ...args], {
    stdio: ["ignore", "pipe", "inherit"],
    env: { PYTHONUNBUFFERED: "1", ...process.env },
  });
  const interrupt = (): void => void child.kill("SIGINT");
  process.on("SIGTERM", interrupt);
  let tail = "";
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    tail = (tail + text).slice(-tailCharacters);
    process.stderr.write(text);
  });
  return new Promise((resolve, reject) => {
    child.on("error", (error) => reject(error));
    child.on("close", (status, signal) => {
      process.off("SIGTERM", interrupt);
      if (status === notFound) reject(new UserError(whyUnstarted({ code: "ENOENT" })));
      else resolve({ ending: status ?? String(signal), tail });
    });
  });
}

async function judge(task: DbtTask, target: string): Promise<Verdict> {
  const { ending, tail } = await callDbt([...task.args, ...batchFlags(task.batches), ...commonFlags(target)]);
  // A dbt that was killed may have written half of a file.
  if (typeof ending === "string") return { error: `dbt was killed by ${ending}`, isTransient: false };
  keepParse(".", target);
  if (ending !== 0 && /Could not set lock on file|database is locked/.test(tail))
    return {
      error: "another program has the warehouse's file open; close it, or give the node retries",
      isTransient: true,
    };
  const results = readResults(target);
  const error =
    failureOf(results, task.failsOnWarn) ??
    (ending === 0 ? absenceOf(results, task) : `dbt exited with status ${ending}`);
  return error === undefined ? { output: outputOf(results, task) } : { error, isTransient: false };
}

export async function runDbtTask(task: DbtTask, onWait: () => void): Promise<Verdict> {
  const endTurn = task.oneWriter ? await takeTurn(".", onWait) : undefined;
  const target = makeTarget(".");
  try {
    return await judge(task, target);
  } finally {
    endTurn?.();
    rmSync(target, { recursive: true, force: true });
  }
}
