// Submitting a task stores its inputs in a blob that the task state names. This is needed because a handler's upstreams
// and a node's sources can change, and every scheduler must see the same items for a mapped node.

import { mentionedUpstreams, type Node, withUpstreams } from "../../core/graph/graph.js";
import { callsFunction } from "../../core/graph/operators.js";
import type { Platform } from "../../core/platform.js";
import type {
  Directories,
  EndedTaskState,
  Fingerprint,
  Hashes,
  NodeRecord,
  Outcome,
  TaskProgress,
  TaskState,
} from "../../core/records/records.js";
import { submittedProgress } from "../../core/runs/restoring.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { Upstream } from "../../core/runs/task.js";
import { endedState, failedOutcome, reusedOutcome, skippedOutcome } from "../../core/runs/task-state.js";
import { Secrets } from "../../core/secrets/secrets.js";
import { findChangedWrite, hashReads, readPatterns } from "../../core/staleness/declared-files.js";
import { fingerprintedEnv, hashEnv } from "../../core/staleness/environment.js";
import { isDatabaseFile } from "../../core/staleness/file-kinds.js";
import { beginsEarly, fingerprintOf } from "../../core/staleness/fingerprint.js";
import { namesOf, needsCarryingOver } from "../../core/staleness/names.js";
import { findStaleCause, hasEnded } from "../../core/staleness/staleness.js";
import { absentHash, hashesIn } from "../../core/staleness/traced-files.js";
import { envNamedIn, type Template, upstreamsNamedIn } from "../../core/templates/parse.js";
import { renderItems } from "../../core/templates/render.js";
import type { TemplateScope } from "../../core/templates/scope.js";
import { LostError } from "../../storage/contract/errors.js";
import { checkInputsSize, loadInputs, OutputCache, outputBytes, putValue } from "../../storage/records/blob-values.js";
import type { Records } from "../../storage/records/records.js";
import { loadTracedFiles, ProjectFiles } from "../../storage/records/traced-files.js";
import { fullUpstreams } from "../../storage/records/trimmed-records.js";
import { ignoring, TaskError } from "../../util/errors.js";
import type { Json } from "../../util/json/text.js";
import { completerOf } from "../migrated-results.js";

export interface Submission {
  readonly upstreams: readonly Upstream[];
  readonly items?: readonly Json[];
  /** A mapped node's fingerprint. It affects the blob's name, so the members run again when it changes. */
  readonly fingerprint?: Fingerprint;
}

/** Keeps the outputs of a node's inputs and sources with these names. */
function withOutputsOf(
  { inputs, sources }: Node,
  names: ReadonlySet<string>,
  upstreams: readonly Upstream[],
): Upstream[] {
  const ids = new Set([...inputs, ...sources].flatMap(({ name, id }) => (names.has(name) ? id : [])));
  return upstreams.map((upstream) => {
    const { node, status, error, version, skipped } = upstream;
    return ids.has(node) ? upstream : { node, status, error, version, skipped };
  });
}

/** Drops the outputs that a task does not get. Functions, queries and unmapped programs get all; others, those they name. */
export function inputsOf(node: Node, upstreams: readonly Upstream[]): readonly Upstream[] {
  const { operator } = node.params;
  const getsAll =
    callsFunction(node.params) ||
    operator === "sql" ||
    (!node.each && (operator === "shell" || operator === "subprocess"));
  return getsAll ? upstreams : withOutputsOf(node, mentionedUpstreams(node), upstreams);
}

export interface SubmitContext {
  readonly view: RunView;
  readonly dirs: Directories;
  readonly records: Records;
  readonly platform: Platform;
}

export const secretsOf = ({ view, platform }: SubmitContext): Secrets => Secrets.of(platform.env, view.graph.secrets);

/** Returns the scope for the templates that a scheduler renders. */
export async function scopeOf(
  { view, dirs, records, platform }: SubmitContext,
  node: Node,
  upstreams: readonly Upstream[],
): Promise<TemplateScope> {
  const inputs = await loadInputs(new OutputCache(records.blobs), view.graph, await fullUpstreams(records, upstreams));
  const rerun = view.rerunCountOf(node);
  return { run: view.ref, dirs, env: platform.env, node, rerun, attempt: 1, inputs };
}

async function itemsFor(
  context: SubmitContext,
  node: Node,
  each: Template,
  upstreams: readonly Upstream[],
): Promise<Json[]> {
  const items = renderItems(
    each,
    await scopeOf(context, node, withOutputsOf(node, upstreamsNamedIn([each]), upstreams)),
  );
  if (envNamedIn(each).length === 0) return items;
  const secrets = secretsOf(context);
  const refusal = secrets.refusal(items.join(), "one of its items", 'items are stored, so use it in "params" instead');
  if (refusal) throw new TaskError(refusal);
  return items;
}

/** Returns true if a file that a task used now has other content. With `among`, only those files count. */
async function hasChangedFile(
  { view, dirs, records: { blobs, definitions }, platform }: SubmitContext,
  fingerprint: Fingerprint | undefined,
  among?: () => Promise<ReadonlySet<string>>,
): Promise<boolean> {
  try {
    const found = await loadTracedFiles(blobs, fingerprint);
    if (!found) return false;
    const [files, names] = [new ProjectFiles(platform.disk, definitions, view.graph, dirs), await among?.()];
    for (const [name, hash] of Object.entries(hashesIn(found)))
      if ((names?.has(name) ?? hash !== absentHash) && ![hash, absentHash].includes(await files.hashOf(name)))
        return true;
    return false;
  } catch (error) {
    // The blob that lists the files is missing, so any of them may have changed.
    if (error instanceof LostError) return true;
    throw error;
  }
}

/** Returns the files that a node's upstreams wrote in this epoch, which a cutoff's version does not cover. */
async function rewrittenBefore({ view, records: { blobs } }: SubmitContext, node: Node): Promise<Set<string>> {
  const records = Array.from(withUpstreams(node.inputs), (each) => view.currentRecordOf(each));
  const rerun = records.filter((record) => record?.epoch === view.run.epoch && !record.reused);
  const found = await Promise.all(rerun.map((record) => loadTracedFiles(blobs, record?.fingerprint)));
  return new Set(found.flatMap((each) => each?.wrote?.filter((name) => !isDatabaseFile(name)) ?? []));
}

/** Returns the rerun count from which members' successes are kept. A retry keeps those of the earlier try. */
function keepFrom(view: RunView, earlier: TaskState | undefined, inputs: string, count: number): number {
  const isRetry =
    earlier?.state === "ended" &&
    (earlier.status === "cancelled" || (earlier.status === "failed" && earlier.fingerprint !== undefined)) &&
    earlier.inputs === inputs &&
    earlier.epoch >= (view.run.remade_at_epoch ?? 0);
  return (isRetry ? earlier.mapping?.keep_from : undefined) ?? count;
}

/** Returns a fingerprint as it is to be judged now, or undefined if a rename may have changed what its node does. */
async function carriedOver(context: SubmitContext, node: Node, old: Fingerprint): Promise<Fingerprint | undefined> {
  const { view, dirs, records } = context;
  if (!needsCarryingOver(view.graph, node, old)) return old;
  const programs = new (await import("../renamed-programs.js")).RenamedPrograms(context, view.graph, dirs);
  const found = await loadTracedFiles(records.blobs, old).catch(ignoring(LostError));
  const { fingerprint, nameUse } = await programs.carryOver(node, old, found);
  return nameUse ? undefined : fingerprint;
}

/** Checks that the members that an earlier try finished would do the same now, judging by their files and names. */
async function areMembersValid(context: SubmitContext, node: Node, earlier: EndedTaskState): Promise<boolean> {
  const { records } = context;
  // A cancelled try has no fingerprint, but its definition has the names.
  const before = earlier.fingerprint ? undefined : await records.definitions.tryGet(earlier.definition);
  const names = before && namesOf(before, before.byId.get(node.id) ?? node);
  const fingerprint = await carriedOver(context, node, earlier.fingerprint ?? { code: "", names });
  return fingerprint !== undefined && !(await hasChangedFile(context, fingerprint));
}

/** Returns the old outcome for reuse, if everything that it depends on is unchanged. */
async function reusableOutcome(
  context: SubmitContext,
  node: Node,
  stored: NodeRecord,
  upstreams: readonly Upstream[],
  reads: Hashes | undefined,
): Promise<Outcome | undefined> {
  const { view, dirs, platform } = context;
  const completer = await completerOf(context, view.graph);
  const old = (await completer?.comparable(view.ref.partition, node, stored)) ?? stored;
  const fingerprint = old.fingerprint && (await carriedOver(context, node, old.fingerprint));
  if (old.fingerprint && !fingerprint) return undefined;
  if (await hasChangedFile(context, fingerprint, () => rewrittenBefore(context, node))) return undefined;
  const names = new Map(node.sources.map(({ id, name }) => [id, name]));
  const isSource = ({ node: id }: Upstream): boolean => names.has(id);
  const sources = upstreams
    .filter(isSource)
    .map(({ node: id, version }) => ({ name: names.get(id) ?? id, version, describe: () => "" }));
  const changedWrite = await findChangedWrite(platform.disk, old.fingerprint?.writes, dirs.work);
  const facts = { reads, sources, changedWrite };
  const inputs = upstreams.filter((each) => !isSource(each));
  const nowMs = platform.clock.now();
  const run = { vars: view.run.vars, item: view.run.item, hasEnded: hasEnded(view.run.bounds, nowMs) };
  return findStaleCause(view.graph, node, { ...old, fingerprint }, inputs, facts, run)
    ? undefined
    : reusedOutcome(old, nowMs);
}

/** Returns the state of a task that fails before any worker has it. */
export function failedSubmission(context: SubmitContext, progress: TaskProgress, { message }: TaskError): TaskState {
  const now = context.platform.clock.now();
  const error = secretsOf(context).maskError(message);
  return endedState({ ...progress, attempt: 1, started_at_ms: now }, failedOutcome(error, now));
}

/** Stores a node's inputs, and returns the task state that submits it. Reads the view only before its first await. */
export async function prepareSubmission(
  context: SubmitContext,
  node: Node,
  sources: readonly Upstream[] = [],
): Promise<TaskState> {
  const { view, dirs, records, platform } = context;
  const progress = submittedProgress(view, node);
  const [earlier, old] = [view.taskStateOf(node)?.value, view.reusableRecordOf(node)];
  const all = [...view.upstreamsOf(node), ...sources];
  const upstreams = inputsOf(node, all);
  const store = async (rest?: Omit<Submission, "upstreams">): Promise<string> => {
    checkInputsSize(upstreams);
    const submission: Submission = { upstreams: await fullUpstreams(records, upstreams), ...rest };
    return (await putValue(records.blobs, view.ref.id, JSON.stringify(submission))).name;
  };
  try {
    const skipped = node.rule === "all_succeeded" ? sources.find((source) => source.skipped) : undefined;
    const reads =
      old || node.each || skipped
        ? await hashReads(platform.disk, view.graph, readPatterns(node, view.ref, dirs), dirs)
        : undefined;
    const outcome = old && (await reusableOutcome(context, node, old, all, reads));
    if (outcome) return endedState(progress, outcome);
    const { graph, run } = view;
    const fingerprint = (): Fingerprint => ({
      ...fingerprintOf(graph, node, all, reads, run),
      ...(beginsEarly(platform.clock.now(), graph, run.bounds) && { provisional: true }),
      env: hashEnv(fingerprintedEnv(graph, node), platform.env),
    });
    if (skipped)
      return endedState(progress, {
        ...skippedOutcome(
          `its source ${node.sources.find(({ id }) => id === skipped.node)?.name} was skipped`,
          platform.clock.now(),
        ),
        fingerprint: fingerprint(),
      });
    const { each } = node;
    if (!each)
      return { state: "queued", ...progress, inputs: await records.largeValues.spend(outputBytes(upstreams), store) };

    const started = { ...progress, attempt: 1, started_at_ms: platform.clock.now() };
    const { members, inputs } = await records.largeValues.spend(outputBytes(all), async () => {
      const items = await itemsFor(context, node, each, all);
      // The names are added when the node ends, so that a rename does not change the blob.
      return {
        members: items.length,
        inputs: await store({ items, fingerprint: { ...fingerprint(), names: undefined } }),
      };
    });
    const kept = keepFrom(view, earlier, inputs, progress.rerun);
    const isOutdated =
      kept < progress.rerun && earlier?.state === "ended" && !(await areMembersValid(context, node, earlier));
    const mapping = { members, keep_from: isOutdated ? progress.rerun : kept };
    return { state: "mapping", ...started, inputs, mapping };
  } catch (error) {
    if (!(error instanceof TaskError)) throw error;
    return failedSubmission(context, progress, error);
  }
}
