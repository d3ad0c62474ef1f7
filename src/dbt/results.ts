// What a call of dbt came to. Its exit status is not enough: a warning exits 0, and so does a selection of nothing.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { shorten, someOf } from "../model/text.js";
import { testsKey } from "./call.js";
import { readManifest } from "./manifest.js";

/** An item of run_results.json. */
export interface Result {
  readonly unique_id: string;
  readonly status: string;
  readonly message?: string | null;
  readonly failures?: number | null;
  readonly relation_name?: string | null;
  readonly adapter_response?: { readonly rows_affected?: number };
}

export interface Expectations {
  /** dbt's ids, by their names in the graph. */
  readonly expected: ReadonlyMap<string, string>;
  readonly byName: boolean;
  readonly failsOnWarn: boolean;
}

/** A task's error holds the last 512 bytes of its log. */
const messageMax = 300;

export function readResults(target: string): Result[] {
  const file = join(target, "run_results.json");
  const results: Result[] = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")).results : [];
  // A result names its relation only if the node was compiled, which a seed never is.
  const manifest = join(target, "manifest.json");
  if (!results.some(({ unique_id }) => unique_id.startsWith("seed.")) || !existsSync(manifest)) return results;
  const { resources } = readManifest(manifest);
  return results.map((result) => ({
    ...result,
    relation_name: result.relation_name ?? resources.get(result.unique_id)?.relation_name ?? null,
  }));
}

export function failureOf(results: readonly Result[], failsOnWarn: boolean): string | undefined {
  const bad = ["error", "fail", "partial success", ...(failsOnWarn ? ["warn"] : [])];
  const [first, ...others] = results.filter(({ status }) => bad.includes(status));
  if (!first) return undefined;
  const message = shorten((first.message ?? first.status).replace(/\s+/g, " "), messageMax);
  return `${first.unique_id}: ${message}${others.length > 0 ? ` (and ${others.length} more)` : ""}`;
}

export function absenceOf(results: readonly Result[], { expected }: Expectations): string | undefined {
  const ran = new Set(results.flatMap(({ unique_id, status }) => (status === "skipped" ? [] : unique_id)));
  const absent = [...expected.values()].filter((id) => !ran.has(id));
  if (absent.length === 0) return undefined;
  return `dbt did not run ${someOf(absent)}; if it was moved, renamed or disabled, import or publish the project again`;
}

export function outputOf(results: readonly Result[], { expected, byName }: Expectations): unknown {
  const byId = new Map(results.map((result) => [result.unique_id, result]));
  const assets: [string, object][] = [];
  const tests: [string, object][] = [];
  for (const [name, id] of expected) {
    const { status, message, failures, relation_name, adapter_response } = byId.get(id) ?? {};
    // Some adapters give -1 for a count that they do not know.
    const rows = adapter_response?.rows_affected ?? -1;
    if (id.startsWith("test.")) tests.push([name, { status, failures, message: message ?? null }]);
    else assets.push([name, { relation: relation_name ?? null, rows: rows < 0 ? undefined : rows }]);
  }
  if (byName) return Object.fromEntries([...assets, [testsKey, Object.fromEntries(tests)]]);
  return [...assets, ...tests][0]?.[1] ?? null;
}
