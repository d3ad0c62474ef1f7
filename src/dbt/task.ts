// Runs one task of `freshet dbt`, on the project in the working folder.
import type { DbtLink } from "../model/dbt-link.js";
import { UserError } from "../model/errors.js";
import { varsIn } from "./arguments.js";
import { asVar } from "./call.js";
import { type Guards, misfitOf } from "./guards.js";
import { Invocations, TransientError } from "./invocations.js";
import { LinkError, openLink } from "./link.js";
import type { Manifest } from "./manifest.js";
import { type Profile, readProfile } from "./profile.js";
import { reportProfile, reportUses } from "./report.js";
import {
  absenceOf,
  describe,
  type Expectations,
  idsBuiltIn,
  isBad,
  isOfTest,
  outputOf,
  ownResults,
  type Result,
  warns,
} from "./results.js";
import { profileSecrets } from "./secrets.js";
import { SharedTables } from "./shared-tables.js";
import { checkDatabases, checkExternal } from "./shipped.js";
import { takeTurn } from "./turn.js";

export interface DbtTask extends Expectations, Guards {
  readonly args: readonly string[];
  /** A selector that narrows what `--select` names. */
  readonly within?: string | undefined;
  readonly oneWriter: boolean;
  /** The time range of microbatch models, as `START/END` in UTC. */
  readonly batches: string | undefined;
}

export type Verdict =
  { readonly output: unknown } | { readonly error: string; readonly kind: "error" | "warning" | "transient" };

/** Returns the flags for a microbatch range. dbt reads the times as UTC, and refuses a time zone. */
function batchFlags(batches: string | undefined): string[] {
  const [start, end] = batches?.replaceAll("Z", "").split("/") ?? [];
  return start && end ? ["--event-time-start", start, "--event-time-end", end] : [];
}

const withPlainKey = (vars: string): string => vars.replace(/"partition_by": "(?:[^"\\]|\\.)*"/, (pair) => asVar(pair));

function argumentsOf({ args, within }: DbtTask): string[] {
  return args.map((arg, at) => {
    if (args[at - 1] === "--vars") return withPlainKey(arg);
    return within && args[at - 1] === "--select" ? `${arg},${within}` : arg;
  });
}

/** Checks for dbt's environment variables that exclude a type of resource from every call. */
const leavesOutUnitTests = (): boolean =>
  Object.keys(process.env).some((name) => /^DBT_(ENGINE_)?(EXCLUDE_)?RESOURCE_TYPES$/.test(name));

function verdictOf(task: DbtTask, status: number, all: readonly Result[], manifest: Manifest | undefined): Verdict {
  const results = ownResults(all, task);
  const own = [...task.expected.values()].flatMap((id) => manifest?.resources.get(id) ?? []);
  const mayLack = (id: string): boolean =>
    manifest?.resources.has(id)
      ? id.startsWith("unit_test.") && leavesOutUnitTests()
      : manifest !== undefined && task.optional?.includes(id) === true && (manifest.disabled.has(id) || isOfTest(id));
  // A status of 1 is expected if any result failed, even that of another test with the same name.
  const isExplained = status === 0 || (status === 1 && all.some(isBad));
  const error =
    (manifest && misfitOf(manifest, own, task)) ??
    describe(results.filter(isBad)) ??
    (isExplained ? absenceOf(results, task, mayLack) : `dbt exited with status ${status}`);
  if (error !== undefined) return { error, kind: "error" };
  const warning = task.failsOnWarn ? describe(results.filter(warns)) : undefined;
  return warning === undefined ? { output: outputOf(results, task) } : { error: warning, kind: "warning" };
}

async function judge(
  task: DbtTask,
  calls: Invocations,
  profile: Profile | undefined,
  link?: DbtLink,
): Promise<Verdict> {
  const { upstream = [], copy } = (await link?.situation()) ?? {};
  if (copy && profile) checkDatabases(copy, profile);
  const [own, parents] = [[...task.expected.values()], task.parents ?? []];
  const reader = { warehouse: profile?.warehouse ?? "unknown", vars: varsIn(task.args), own, parents };
  const tables = link && new SharedTables(link, { ...reader, upstream: new Set(upstream) });
  await tables?.prepare(calls);

  const { status, manifest, results } = await calls.call([...argumentsOf(task), ...batchFlags(task.batches)]);
  const verdict = verdictOf(task, status, results, manifest);
  if (!manifest) return verdict;
  const ran = ownResults(results, task)
    .flatMap(({ unique_id }) => manifest.resources.get(unique_id) ?? [])
    .filter(({ resource_type }) => resource_type !== "operation");
  const depfile = process.env.FRESHET_DEPFILE;
  if (depfile) reportUses(depfile, manifest, ran, task.args);
  if (depfile && profile) reportProfile(depfile, profile, copy !== undefined);
  if (copy && profile) checkExternal(copy, profile, ran);
  const doubt = await tables?.doubt(manifest);
  if (doubt) return { error: doubt, kind: "transient" };
  await tables?.finish(manifest, idsBuiltIn(results));
  return verdict;
}

export async function runDbtTask(task: DbtTask, onWait: () => void): Promise<Verdict> {
  const endTurn = task.oneWriter ? await takeTurn(".", readProfile(task.args)?.databases ?? [], onWait) : undefined;
  const [calls, link] = [new Invocations(argumentsOf(task), profileSecrets(".", task.args)), openLink()];
  try {
    // The profile may have changed during the wait.
    return await judge(task, calls, readProfile(task.args), link);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    const isTransient = error instanceof TransientError || error instanceof LinkError;
    return { error: error.message, kind: isTransient ? "transient" : "error" };
  } finally {
    link?.close();
    endTurn?.();
    calls.close();
  }
}
