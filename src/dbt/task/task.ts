import type { DbtLink } from "../../core/dbt/link.js";
import { UserError } from "../../util/errors.js";
import { escapeJinja } from "../import/command-line.js";
import { LinkError, openLink } from "../link/client.js";
import { varsIn } from "../project/arguments.js";
import { type Guards, mismatchOf } from "../project/guards.js";
import { idsOf, type Manifest, resourcesOf } from "../project/manifest.js";
import { type Profile, readProfile } from "../project/profile.js";
import { profileSecrets } from "../project/secrets.js";
import { reportProfile, reportUses } from "./depfile.js";
import { Invocations, TransientError } from "./invocations.js";
import {
  type DbtResult,
  describeFailures,
  type Expectations,
  idsBuiltIn,
  isDbtWarning,
  isFailure,
  isTestId,
  missingResults,
  ownResults,
  taskOutputOf,
} from "./results.js";
import { SharedTables } from "./shared-tables.js";
import { checkDatabases, checkExternal } from "./shipped-copy.js";
import { lockWarehouse } from "./writer-lock.js";

export interface DbtTask extends Expectations, Guards {
  readonly args: readonly string[];
  /** A selector that narrows what `--select` names. */
  readonly within?: string;
  readonly oneWriter: boolean;
  /** The time range of microbatch models, as `START/END` in UTC. */
  readonly batches: string | undefined;
}

export type DbtTaskResult =
  { readonly output: unknown } | { readonly error: string; readonly kind: "error" | "warning" | "transient" };

/** Returns the flags for a microbatch range. dbt reads the times as UTC, and refuses a time zone. */
function batchFlags(batches: string | undefined): string[] {
  const [start, end] = batches?.replaceAll("Z", "").split("/") ?? [];
  return start && end ? ["--event-time-start", start, "--event-time-end", end] : [];
}

const withEscapedKey = (vars: string): string =>
  vars.replace(/"partition_by": "(?:[^"\\]|\\.)*"/, (pair) => escapeJinja(pair));

function argumentsOf({ args, within }: DbtTask): string[] {
  return args.map((arg, at) => {
    if (args[at - 1] === "--vars") return withEscapedKey(arg);
    return within && args[at - 1] === "--select" ? `${arg},${within}` : arg;
  });
}

/** Checks for dbt's environment variables that exclude a type of resource from every call. */
const leavesOutUnitTests = (): boolean =>
  Object.keys(process.env).some((name) => /^DBT_(ENGINE_)?(EXCLUDE_)?RESOURCE_TYPES$/.test(name));

function resultOf(
  task: DbtTask,
  status: number,
  all: readonly DbtResult[],
  manifest: Manifest | undefined,
): DbtTaskResult {
  const results = ownResults(all, task);
  const own = manifest ? resourcesOf(manifest, task.expected.values()) : [];
  const mayLack = (id: string): boolean =>
    manifest?.resources.has(id)
      ? id.startsWith("unit_test.") && leavesOutUnitTests()
      : manifest !== undefined && task.optional?.includes(id) === true && (manifest.disabled.has(id) || isTestId(id));
  // A status of 1 is expected if any result failed, even that of another test with the same name.
  const isExplained = status === 0 || (status === 1 && all.some(isFailure));
  const error =
    (manifest && mismatchOf(manifest, own, task)) ??
    describeFailures(results.filter(isFailure)) ??
    (isExplained ? missingResults(results, task, mayLack) : `dbt exited with status ${status}`);
  if (error !== undefined) return { error, kind: "error" };
  const warning = task.failsOnWarn ? describeFailures(results.filter(isDbtWarning)) : undefined;
  return warning === undefined ? { output: taskOutputOf(results, task) } : { error: warning, kind: "warning" };
}

async function build(
  task: DbtTask,
  calls: Invocations,
  profile: Profile | undefined,
  link?: DbtLink,
): Promise<DbtTaskResult> {
  const { upstream = [], copy } = (await link?.situation()) ?? {};
  if (copy && profile) checkDatabases(copy, profile);
  const [own, parents] = [[...task.expected.values()], task.parents ?? []];
  const reader = { warehouse: profile?.warehouse ?? "unknown", vars: varsIn(task.args), own, parents };
  const tables = link && new SharedTables(link, { ...reader, upstream: new Set(upstream) });
  await tables?.prepare(calls);

  const { status, manifest, results } = await calls.call([...argumentsOf(task), ...batchFlags(task.batches)]);
  const result = resultOf(task, status, results, manifest);
  if (!manifest) return result;
  const ran = resourcesOf(manifest, idsOf(ownResults(results, task))).filter(
    ({ resource_type }) => resource_type !== "operation",
  );
  const depfile = process.env.FRESHET_DEPFILE;
  if (depfile) reportUses(depfile, manifest, ran, task.args);
  if (depfile && profile) reportProfile(depfile, profile, copy !== undefined);
  if (copy && profile) checkExternal(copy, profile, ran);
  const conflict = await tables?.checkUnchanged(manifest);
  if (conflict) return { error: conflict, kind: "transient" };
  await tables?.finish(manifest, idsBuiltIn(results));
  return result;
}

/** Runs one task of `freshet dbt`, on the project in the working folder. */
export async function runDbtTask(task: DbtTask, onWait: () => void): Promise<DbtTaskResult> {
  const unlock = task.oneWriter ? await lockWarehouse(".", readProfile(task.args)?.databases ?? [], onWait) : undefined;
  const [calls, link] = [new Invocations(argumentsOf(task), profileSecrets(".", task.args)), openLink()];
  try {
    // The profile may have changed during the wait.
    return await build(task, calls, readProfile(task.args), link);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    const isTransient = error instanceof TransientError || error instanceof LinkError;
    return { error: error.message, kind: isTransient ? "transient" : "error" };
  } finally {
    link?.close();
    unlock?.();
    calls.close();
  }
}
