// One call of dbt as a task, in the working folder's project.
import { spawn } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../model/errors.js";
import { asVar } from "./call.js";
import { type Guards, misfitOf } from "./guards.js";
import { type Manifest, readManifest } from "./manifest.js";
import { commonFlags, dbtProgram, keepCompiled, keepParse, makeTarget, whyUnstarted } from "./program.js";
import { reportUses } from "./report.js";
import {
  absenceOf,
  describe,
  type Expectations,
  isBad,
  isOfTest,
  outputOf,
  ownResults,
  type Result,
  readResults,
  warns,
} from "./results.js";
import { takeTurn } from "./turn.js";

export interface DbtTask extends Expectations, Guards {
  readonly args: readonly string[];
  /** A selector that what `--select` names must match too. */
  readonly within?: string | undefined;
  readonly oneWriter: boolean;
  /** The times that microbatch models make, as `START/END` in UTC. */
  readonly batches: string | undefined;
}

export type Verdict =
  { readonly output: unknown } | { readonly error: string; readonly kind: "error" | "warning" | "transient" };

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

const withPlainKey = (vars: string): string => vars.replace(/"partition_by": "(?:[^"\\]|\\.)*"/, (pair) => asVar(pair));

function argumentsOf({ args, within }: DbtTask): string[] {
  return args.map((arg, at) => {
    if (args[at - 1] === "--vars") return withPlainKey(arg);
    return within && args[at - 1] === "--select" ? `${arg},${within}` : arg;
  });
}

/** dbt's own variables may take a type of resource out of every call. */
const leavesOutUnitTests = (): boolean =>
  Object.keys(process.env).some((name) => /^DBT_(ENGINE_)?(EXCLUDE_)?RESOURCE_TYPES$/.test(name));

function verdictOf(task: DbtTask, status: number, all: readonly Result[], manifest: Manifest | undefined): Verdict {
  const results = ownResults(all, task);
  const own = [...task.expected.values()].flatMap((id) => manifest?.resources.get(id) ?? []);
  const mayLack = (id: string): boolean =>
    manifest?.resources.has(id)
      ? id.startsWith("unit_test.") && leavesOutUnitTests()
      : manifest !== undefined && task.optional?.includes(id) === true && (manifest.disabled.has(id) || isOfTest(id));
  // Only a namesake's failure explains a status that none of its own results does.
  const isExplained = status === 0 || (status === 1 && all.some(isBad));
  const error =
    (manifest && misfitOf(manifest, own, task)) ??
    describe(results.filter(isBad)) ??
    (isExplained ? absenceOf(results, task, mayLack) : `dbt exited with status ${status}`);
  if (error !== undefined) return { error, kind: "error" };
  const warning = task.failsOnWarn ? describe(results.filter(warns)) : undefined;
  return warning === undefined ? { output: outputOf(results, task) } : { error: warning, kind: "warning" };
}

async function judge(task: DbtTask, target: string): Promise<{ verdict: Verdict; namesSql?: boolean }> {
  const { ending, tail } = await callDbt([...argumentsOf(task), ...batchFlags(task.batches), ...commonFlags(target)]);
  // A dbt that was killed may have written half of a file.
  if (typeof ending === "string") return { verdict: { error: `dbt was killed by ${ending}`, kind: "error" } };
  keepParse(".", target);
  if (ending !== 0 && /Could not set lock on file|database is locked/.test(tail)) {
    const error = "another program has the warehouse's file open; close it, or give the node retries";
    return { verdict: { error, kind: "transient" }, namesSql: tail.includes(target) };
  }
  const file = join(target, "manifest.json");
  const manifest = existsSync(file) ? readManifest(file) : undefined;
  const results = readResults(target, manifest);
  const depfile = process.env.FRESHET_DEPFILE;
  if (manifest && depfile) {
    const ran = ownResults(results, task).flatMap(({ unique_id }) => manifest.resources.get(unique_id) ?? []);
    reportUses(
      depfile,
      manifest,
      ran.filter(({ resource_type }) => resource_type !== "operation"),
      task.args,
    );
  }
  return {
    verdict: verdictOf(task, ending, results, manifest),
    namesSql: results.some((result) => isBad(result) || warns(result)),
  };
}

export async function runDbtTask(task: DbtTask, onWait: () => void): Promise<Verdict> {
  const endTurn = task.oneWriter ? await takeTurn(".", onWait) : undefined;
  const target = makeTarget(".");
  let keepsSql = false;
  try {
    const { verdict, namesSql = false } = await judge(task, target);
    keepsSql = namesSql;
    return verdict;
  } finally {
    endTurn?.();
    if (keepsSql) keepCompiled(".", target);
    else rmSync(target, { recursive: true, force: true });
  }
}
