import type { Node } from "../../core/graph/graph.js";
import type { Fingerprint, Hashes, Outcome, TaskState, TracedFiles } from "../../core/records/records.js";
import type { MemberState } from "../../core/runs/member-states.js";
import { cancelledOutcome, failedOutcome, isMemberDone, skippedOutcome } from "../../core/runs/task-state.js";
import { unknownHash, varsUsedBy } from "../../core/staleness/fingerprint.js";
import { namesOf } from "../../core/staleness/names.js";
import { mergeTracedFiles } from "../../core/staleness/traced-files.js";
import type { Blobs } from "../../storage/contract/blobs.js";
import { loadOutput, storeOutput } from "../../storage/records/blob-values.js";
import { loadTracedFiles, storeTracedFiles } from "../../storage/records/traced-files.js";
import { fullTaskState } from "../../storage/records/trimmed-records.js";
import { type Json, jsonArray, jsonNull } from "../../util/json/text.js";
import { plural, shorten } from "../../util/text.js";
import { type Submission, type SubmitContext, secretsOf } from "./submission.js";

const readsAtOnce = 64;

const joinedAtLeast = 256;

/** Adds a member's hashes to those of the others. One that they disagree on becomes unknown. */
function addAgreed(all: Record<string, string>, own: Hashes = {}): Record<string, string> {
  for (const [name, hash] of Object.entries(own)) all[name] = (all[name] ?? hash) === hash ? hash : unknownHash;
  return all;
}

/** Collects the files, environment variables, packages and vars that the members used. */
class MemberUses {
  readonly vars = new Set<string>();
  private readonly env: Record<string, string> = {};
  private packages: Record<string, string> | undefined;
  private found: TracedFiles[] = [];
  private joinAt = joinedAtLeast;
  /** The fingerprints already added. Members that used the same things share one object. */
  private readonly seen = new WeakSet<Fingerprint>();

  constructor(private readonly blobs: Blobs) {}

  isNew(fingerprint: Fingerprint | undefined): fingerprint is Fingerprint {
    return fingerprint !== undefined && !this.seen.has(fingerprint);
  }

  async add(fingerprint: Fingerprint): Promise<void> {
    const { env } = this;
    this.seen.add(fingerprint);
    for (const name of Object.keys(fingerprint.vars ?? {})) this.vars.add(name);
    addAgreed(env, fingerprint.env);
    if (fingerprint.packages) this.packages = addAgreed(this.packages ?? {}, fingerprint.packages);
    const found = await loadTracedFiles(this.blobs, fingerprint);
    if (!found || this.found.push(found) < this.joinAt) return;
    // Members mostly name the same files. Joining less often as the whole grows keeps the cost linear.
    const joined = mergeTracedFiles(this.found) ?? {};
    this.found = [joined];
    this.joinAt = Object.values(joined).reduce((sum, part) => sum + Object.keys(part).length, joinedAtLeast);
  }

  /** Returns the node's own fingerprint, extended with what the members used. */
  async addedTo(fingerprint: Fingerprint, runId: string): Promise<Fingerprint> {
    const found = await storeTracedFiles(this.blobs, runId, mergeTracedFiles(this.found));
    const env = { ...fingerprint.env, ...this.env };
    return { ...fingerprint, ...found, env: Object.keys(env).length > 0 ? env : undefined, packages: this.packages };
  }
}

/** Returns the outcome of a mapped node whose members have all ended, with outputs that are together within the limit. */
export async function gather(
  context: SubmitContext,
  node: Node,
  parent: TaskState,
  submission: Submission,
): Promise<Outcome & { whole?: Json }> {
  const { view, records, platform } = context;
  const members = view.membersOf(node);
  const total = parent.mapping?.members ?? 0;
  const nowMs = platform.clock.now();
  const uses = new MemberUses(records.blobs);
  const outputs: Json[] = [];
  let first: string | undefined;
  let [count, failures, skips, cancels] = [0, 0, 0, 0];
  // If a member changes meanwhile, so has the node's state, and the write of this outcome fails.
  for (let from = 0; from < total; from += readsAtOnce) {
    const batch: MemberState[] = [];
    for (let member = from; member < Math.min(from + readsAtOnce, total); member++) {
      const kept = members.get(member);
      if (kept) batch.push(kept);
    }
    const states = batch.some(({ isTrimmed }) => isTrimmed)
      ? await Promise.all(batch.map((kept) => fullTaskState(records, view.ref.id, node.id, kept)))
      : batch.map(({ value }) => value);
    for (const outcome of states.filter((state) => isMemberDone(state, parent))) {
      const { status, error, skipped, fingerprint, output = jsonNull, output_blob } = outcome;
      if (uses.isNew(fingerprint)) await uses.add(fingerprint);
      if (status === "cancelled") cancels++;
      if (status === "failed" && failures++ === 0) {
        const item = shorten(secretsOf(context).mask(submission.items?.[count] ?? ""), 120);
        first = `member ${count}, for ${item}: ${error}`;
      }
      if (skipped) skips++;
      if (failures + cancels === 0) outputs.push(output_blob ? await loadOutput(records.blobs, outcome) : output);
      count++;
    }
  }
  const combine = async (): Promise<Outcome & { whole?: Json }> => {
    if (cancels > 0) return cancelledOutcome(nowMs);
    if (first) return failedOutcome(`${failures} of ${plural(count, "member")} failed; the first is ${first}`, nowMs);
    if (skips > 0 && skips === count) return skippedOutcome("every member skipped", nowMs);
    // `splice` frees the parts before the whole is copied for storage.
    const whole = jsonArray(outputs.splice(0));
    return {
      status: "succeeded",
      terminated_at_ms: nowMs,
      whole,
      ...(await storeOutput(records.blobs, view.ref.id, whole)),
    };
  };
  const outcome = await combine();
  let fingerprint =
    submission.fingerprint &&
    (await uses.addedTo({ ...submission.fingerprint, names: namesOf(view.graph, node) }, view.ref.id));
  if (fingerprint && outcome.status === "succeeded")
    fingerprint = { ...fingerprint, vars: varsUsedBy(node, view.run.vars, [...uses.vars]) };
  return { ...outcome, fingerprint };
}
