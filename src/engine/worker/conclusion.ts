// Takes a task's fingerprint before its attempt, and completes it with the operator's result afterwards.

import { hasParts, type Node } from "../../core/graph/graph.js";
import type { Platform } from "../../core/platform.js";
import type { Fingerprint, Hashes } from "../../core/records/records.js";
import { outputById } from "../../core/renames/parts.js";
import type { AttemptResult } from "../../core/runs/task.js";
import { completeFingerprint } from "../../core/staleness/declared-files.js";
import { fingerprintedEnv, hashEnv } from "../../core/staleness/environment.js";
import { beginsEarly, fingerprintOf, varsUsedBy } from "../../core/staleness/fingerprint.js";
import type { TemplateScope } from "../../core/templates/scope.js";
import type { Records } from "../../storage/records/records.js";
import { TaskError } from "../../util/errors.js";
import { type Json, memberMap } from "../../util/json/text.js";
import { quote, someOf } from "../../util/text.js";
import type { Assignment, FinishedAttempt } from "./attempt.js";
import { mayHaveTracedFiles, storeAttemptFiles } from "./traced-files.js";

export const failedCheck: AttemptResult = { kind: "failed", error: "the check returned false", cause: "final" };

/** Checks that an output has a value for each of the node's assets. @throws TaskError */
function checkParts({ assets }: Node, output: Json): void {
  const outputs = memberMap(output);
  const missing = assets.filter((asset) => !outputs.has(asset));
  if (missing.length === 0) return;
  const fields = assets.map((asset) => `${quote(asset)}: …`);
  const shape = `{${someOf(fields, 8)}}`;
  throw new TaskError(
    `its output lacks ${someOf(missing.map(quote))}; with a list in "produces" it is an object by asset name: ${shape}`,
  );
}

export function fingerprintBefore(
  { graph, node, offer }: Assignment,
  reads: Hashes | undefined,
  nowMs: number,
): Fingerprint {
  const { run, upstreams } = offer;
  const fingerprint = fingerprintOf(graph, node, upstreams, reads, run);
  return beginsEarly(nowMs, graph, run.bounds) ? { ...fingerprint, provisional: true } : fingerprint;
}

/** Adds what an attempt has used and written to the fingerprint that was taken before it. @throws TaskError */
export async function conclude(
  { records, platform }: { readonly records: Records; readonly platform: Platform },
  { graph, node }: Assignment,
  scope: TemplateScope,
  startedAtMs: number,
  { result, fingerprint: before }: FinishedAttempt,
): Promise<FinishedAttempt> {
  const { run, dirs, env, member } = scope;
  let fingerprint = before;
  // A failed check is the only failure that a later change can make stale.
  if (result.kind === "succeeded" || (result.kind === "failed" && node.check)) {
    const [{ trace }, variables] = [result, hashEnv(fingerprintedEnv(graph, node, result.trace?.variables), env)];
    if (variables) fingerprint = { code: "", ...fingerprint, env: variables };
    if (result.usedVars) fingerprint = { code: "", ...fingerprint, vars: varsUsedBy(node, run.vars, result.usedVars) };
    if (trace?.packages) fingerprint = { code: "", ...fingerprint, packages: trace.packages };
    if (mayHaveTracedFiles(graph, node, trace)) {
      const found = await storeAttemptFiles(records, platform, { graph, node, run, dirs, startedAtMs, trace });
      if (found.found || found.found_blob) fingerprint = { code: "", ...fingerprint, ...found };
    }
  }
  if (result.kind !== "succeeded") return { result, fingerprint };
  if (node.check && result.output === "false") return { result: failedCheck, fingerprint };
  const hasSkipped = result.skips !== undefined;
  if (hasParts(node) && !hasSkipped) checkParts(node, result.output);
  if (member === undefined && fingerprint && node.reads.length + node.writes.length > 0) {
    const declared = hasSkipped ? { ...node, writes: [] } : node;
    fingerprint = await completeFingerprint(platform.disk, graph, declared, scope, fingerprint);
  }
  return { result: hasParts(node) ? { ...result, output: outputById(node, result.output) } : result, fingerprint };
}
