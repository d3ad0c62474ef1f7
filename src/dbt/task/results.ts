// Interprets the results of a dbt call. The exit status is not enough: a warning and an empty selection both exit 0.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { shorten, someOf } from "../../util/text.js";
import { testsKey } from "../import/command-line.js";
import { importAgain } from "../project/guards.js";
import type { Manifest } from "../project/manifest.js";

/** An item of run_results.json. */
export interface DbtResult {
  readonly unique_id: string;
  readonly status: string;
  readonly message?: string | null;
  readonly failures?: number | null;
  readonly relation_name?: string | null;
  readonly compiled_path?: string | null;
  readonly adapter_response?: { readonly rows_affected?: number };
}

export interface Expectations {
  /** The ids that dbt must run, by their names in the graph. */
  readonly expected: ReadonlyMap<string, string>;
  readonly byName: boolean;
  readonly failsOnWarn: boolean;
}

/** The length of a message that fits in a task's error, which holds the last 512 bytes of its log. */
const messageMax = 300;

export const isTestId = (id: string): boolean => /^(unit_)?test\./.test(id);

export function readResults(target: string, manifest: Manifest | undefined): DbtResult[] {
  const file = join(target, "run_results.json");
  const results: DbtResult[] = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")).results : [];
  return results.map((result) => {
    const resource = manifest?.resources.get(result.unique_id);
    // A result names its relation only if the node was compiled, which a seed never is.
    const relation_name = result.relation_name ?? resource?.relation_name ?? null;
    return { ...result, relation_name, compiled_path: resource?.compiled_path ?? null };
  });
}

export const isFailure = ({ status }: DbtResult): boolean => ["error", "fail", "partial success"].includes(status);
export const isDbtWarning = ({ status }: DbtResult): boolean => status === "warn";

export const idsBuiltIn = (results: readonly DbtResult[]): string[] =>
  results.flatMap(({ unique_id, status }) => (status === "success" ? unique_id : []));

/** Drops the results of same-named tests. dbt cannot always select one alone, and each has its own node. */
export function ownResults(results: readonly DbtResult[], { expected }: Expectations): readonly DbtResult[] {
  const ids = new Set(expected.values());
  if (ids.size === 0 || ![...ids].every(isTestId)) return results;
  return results.filter(({ unique_id }) => ids.has(unique_id) || !isTestId(unique_id));
}

/** Summarizes failed results in one line. The path of the SQL comes last and is never shortened. */
export function describeFailures([first, ...others]: readonly DbtResult[]): string | undefined {
  if (!first) return undefined;
  const text = first.message ?? first.status;
  const [named = "", path = first.compiled_path] = /\s*compiled code at (.+)$/im.exec(text) ?? [];
  const message = shorten(text.replace(named, "").replace(/\s+/g, " "), messageMax);
  const more = others.length > 0 ? ` (and ${others.length} more)` : "";
  return `${first.unique_id}: ${message}${more}${path && existsSync(path) ? `; compiled code at ${path}` : ""}`;
}

/** Returns an error if dbt did not run an expected id. `mayLack` accepts the ids that dbt was right to leave out. */
export function missingResults(
  results: readonly DbtResult[],
  { expected }: Expectations,
  mayLack: (id: string) => boolean,
): string | undefined {
  const ran = new Set(results.flatMap(({ unique_id, status }) => (status === "skipped" ? [] : unique_id)));
  const absent = [...expected.values()].filter((id) => !ran.has(id) && !mayLack(id));
  if (absent.length === 0) return undefined;
  return `dbt did not run ${someOf(absent)}; if it was moved, renamed or disabled, ${importAgain}`;
}

export function taskOutputOf(results: readonly DbtResult[], { expected, byName }: Expectations): unknown {
  const byId = new Map(results.map((result) => [result.unique_id, result]));
  const assets: [string, object][] = [];
  const tests: [string, object][] = [];
  for (const [name, id] of expected) {
    const { status = "disabled", message, failures, relation_name, adapter_response } = byId.get(id) ?? {};
    // Some adapters give -1 for a count that they do not know.
    const rows = adapter_response?.rows_affected ?? -1;
    if (isTestId(id))
      tests.push([name, { status, failures, message: message ?? (byId.has(id) ? null : "it is disabled") }]);
    else if (status === "disabled") assets.push([name, { relation: null, disabled: true }]);
    else assets.push([name, { relation: relation_name ?? null, rows: rows < 0 ? undefined : rows }]);
  }
  if (byName) return Object.fromEntries([...assets, [testsKey, Object.fromEntries(tests)]]);
  return [...assets, ...tests][0]?.[1] ?? null;
}
