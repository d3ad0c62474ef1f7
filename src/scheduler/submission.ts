// Submitting a task stores its inputs in a blob that the task state names. This is needed because a handler's upstreams
// and a node's sources can change, and every scheduler must see the same items for a mapped node.
import { ended, failedOutcome, freshProgress, reusedOutcome, skippedOutcome } from "../model/claims.js";
import { countedEnv, hashEnv } from "../model/environment.js";
import { TaskError } from "../model/errors.js";
import { isDatabaseFile } from "../model/file-kinds.js";
import { asOf, codeOf, fingerprintOf } from "../model/fingerprint.js";
import { damageTo, hashReads, readPatterns } from "../model/footprint.js";
import { absent, hashesIn } from "../model/found.js";
import { mentionedUpstreams, type Node, withUpstreams } from "../model/graph.js";
import type { Json } from "../model/json.js";
import type { Claim, Fingerprint, Hashes, NodeRecord, Outcome, Places, Progress } from "../model/records.js";
import { renderItems } from "../model/render.js";
import type { RunView } from "../model/run-view.js";
import type { Scope } from "../model/scope.js";
import { Secrets } from "../model/secrets.js";
import { changeOf, hasEnded } from "../model/staleness.js";
import type { Upstream } from "../model/task.js";
import { envNamedIn, type Template, upstreamsNamedIn } from "../model/template.js";
import type { World } from "../model/world.js";
import { loadFound, ProjectFiles } from "../records/found.js";
import { wholeUpstreams } from "../records/outputs.js";
import type { Records } from "../records/records.js";
import { checkInputsSize, loadInputs, OutputCache, outputBytes, putValue } from "../records/values.js";
import { LostError } from "../store/store.js";

export interface Submission {
  readonly upstreams: readonly Upstream[];
  readonly items?: readonly Json[] | undefined;
  /** A mapped node's fingerprint. It affects the blob's name, so the members run again when it changes. */
  readonly fingerprint?: Fingerprint | undefined;
}

function withOutputsOf(names: ReadonlySet<string>, upstreams: readonly Upstream[]): Upstream[] {
  return upstreams.map((upstream) => {
    const { node, status, error, version, skipped } = upstream;
    return names.has(node) ? upstream : { node, status, error, version, skipped };
  });
}

/** Drops the outputs that a task does not get. Functions and unmapped programs get all; others, those they name. */
export function inputsOf(node: Node, upstreams: readonly Upstream[]): readonly Upstream[] {
  const { operator } = node.params;
  const getsAll = operator === "function" || (!node.each && (operator === "shell" || operator === "subprocess"));
  return getsAll ? upstreams : withOutputsOf(mentionedUpstreams(node), upstreams);
}

export interface Submitter {
  readonly view: RunView;
  readonly places: Places;
  readonly records: Records;
  readonly world: World;
}

/** Returns the scope for the templates that a scheduler renders. */
export async function scopeOf(
  { view, places, records, world }: Submitter,
  node: Node,
  upstreams: readonly Upstream[],
): Promise<Scope> {
  const inputs = await loadInputs(new OutputCache(records.blobs), await wholeUpstreams(records, upstreams));
  return { run: view.ref, places, env: world.env, node: node.name, rerun: view.countOf(node), attempt: 1, inputs };
}

async function itemsFor(
  submitter: Submitter,
  node: Node,
  each: Template,
  upstreams: readonly Upstream[],
): Promise<Json[]> {
  const items = renderItems(each, await scopeOf(submitter, node, withOutputsOf(upstreamsNamedIn([each]), upstreams)));
  if (envNamedIn(each).length === 0) return items;
  const secrets = Secrets.of(submitter.world.env, submitter.view.graph.secrets);
  const refusal = secrets.refusal(items.join(), "one of its items", 'items are stored, so use it in "params" instead');
  if (refusal) throw new TaskError(refusal);
  return items;
}

/** Returns true if a file that a task used now has other content. With `among`, only those files count. */
async function hasChangedFile(
  { view, places, records: { blobs, definitions }, world }: Submitter,
  fingerprint: Fingerprint | undefined,
  among?: () => Promise<ReadonlySet<string>>,
): Promise<boolean> {
  try {
    const found = await loadFound(blobs, fingerprint);
    if (!found) return false;
    const [files, names] = [new ProjectFiles(world.disk, definitions, view.graph, places), await among?.()];
    for (const [name, hash] of Object.entries(hashesIn(found)))
      if ((names?.has(name) ?? hash !== absent) && ![hash, absent].includes(await files.hashOf(name))) return true;
    return false;
  } catch (error) {
    // The list of files is lost, so any of them may have changed.
    if (error instanceof LostError) return true;
    throw error;
  }
}

/** Returns the files that a node's upstreams wrote in this epoch, which a cutoff's version does not cover. */
async function rewrittenBefore({ view, records: { blobs } }: Submitter, node: Node): Promise<Set<string>> {
  const records = Array.from(withUpstreams(node.inputs), (each) => view.currentRecordOf(each));
  const remade = records.filter((record) => record?.epoch === view.run.epoch && !record.reused);
  const found = await Promise.all(remade.map((record) => loadFound(blobs, record?.fingerprint)));
  return new Set(found.flatMap((each) => each?.wrote?.filter((name) => !isDatabaseFile(name)) ?? []));
}

/** Returns the rerun count from which members' successes are kept. A retry keeps those of the earlier try. */
function keepFrom(view: RunView, earlier: Claim | undefined, inputs: string, count: number): number {
  const isRetry =
    earlier?.state === "ended" &&
    (earlier.status === "cancelled" || (earlier.status === "failed" && earlier.fingerprint !== undefined)) &&
    earlier.inputs === inputs &&
    earlier.epoch >= (view.run.remade_at_epoch ?? 0);
  return (isRetry ? earlier.mapping?.keep_from : undefined) ?? count;
}

/** Returns the old outcome for reuse, if everything that it depends on is unchanged. */
async function reused(
  submitter: Submitter,
  node: Node,
  old: NodeRecord,
  upstreams: readonly Upstream[],
  reads: Hashes | undefined,
): Promise<Outcome | undefined> {
  const { view, places, world } = submitter;
  if (await hasChangedFile(submitter, old.fingerprint, () => rewrittenBefore(submitter, node))) return undefined;
  const isSource = ({ node: name }: Upstream): boolean => node.sources.some((source) => source.name === name);
  const sources = upstreams.filter(isSource).map(({ node: name, version }) => ({ name, version, describe: () => "" }));
  const damage = await damageTo(world.disk, old.fingerprint?.writes, places.work);
  // The plan has already compared the node's code, using the baseline for a result of format 1.
  const baseline = old.fingerprint && { ...old.fingerprint, reach: codeOf(view.graph, node).reach };
  const surroundings = { reads, sources, damage, baseline };
  const inputs = upstreams.filter((each) => !isSource(each));
  return changeOf(view.graph, node, old, inputs, surroundings, {
    vars: view.run.vars,
    hasEnded: hasEnded(view.run.bounds, world.clock.now()),
  })
    ? undefined
    : reusedOutcome(old, world.clock.now());
}

/** Returns the state of a task that fails before any worker has it. */
export function failedSubmission({ view, world }: Submitter, progress: Progress, { message }: TaskError): Claim {
  const now = world.clock.now();
  const error = Secrets.of(world.env, view.graph.secrets).maskError(message);
  return ended({ ...progress, attempt: 1, started_at_ms: now }, failedOutcome(error, now));
}

/** Stores a node's inputs, and returns the task state that submits it. Reads the view only before its first await. */
export async function prepareSubmission(
  submitter: Submitter,
  node: Node,
  sources: readonly Upstream[] = [],
): Promise<Claim> {
  const { view, places, records, world } = submitter;
  const progress = freshProgress(view.run, view.countOf(node));
  const [earlier, old] = [view.claimOf(node)?.value, view.reusableRecordOf(node)];
  const all = [...view.upstreamsOf(node), ...sources];
  const upstreams = inputsOf(node, all);
  const store = async (rest?: Omit<Submission, "upstreams">): Promise<string> => {
    checkInputsSize(upstreams);
    const submission: Submission = { upstreams: await wholeUpstreams(records, upstreams), ...rest };
    return (await putValue(records.blobs, view.ref.id, JSON.stringify(submission))).name;
  };
  try {
    const skipped = node.rule === "all_succeeded" ? sources.find((source) => source.skipped) : undefined;
    const reads =
      old || node.each || skipped
        ? await hashReads(world.disk, view.graph, readPatterns(node, view.ref, places), places)
        : undefined;
    const outcome = old && (await reused(submitter, node, old, all, reads));
    if (outcome) return ended(progress, outcome);
    const fingerprint = (): Fingerprint => ({
      ...asOf(world.clock.now(), view.run.bounds, fingerprintOf(view.graph, node, all, reads, view.run.vars)),
      env: hashEnv(countedEnv(view.graph, node), world.env),
    });
    if (skipped)
      return ended(progress, {
        ...skippedOutcome(`its source ${skipped.node} was skipped`, world.clock.now()),
        fingerprint: fingerprint(),
      });
    const { each } = node;
    if (!each)
      return { state: "queued", ...progress, inputs: await records.largeValues.spend(outputBytes(upstreams), store) };

    const started = { ...progress, attempt: 1, started_at_ms: world.clock.now() };
    const { members, inputs } = await records.largeValues.spend(outputBytes(all), async () => {
      const items = await itemsFor(submitter, node, each, all);
      return { members: items.length, inputs: await store({ items, fingerprint: fingerprint() }) };
    });
    const kept = keepFrom(view, earlier, inputs, progress.rerun);
    const isOutdated =
      kept < progress.rerun && earlier?.state === "ended" && (await hasChangedFile(submitter, earlier.fingerprint));
    const mapping = { members, keep_from: isOutdated ? progress.rerun : kept };
    return { state: "mapping", ...started, inputs, mapping };
  } catch (error) {
    if (!(error instanceof TaskError)) throw error;
    return failedSubmission(submitter, progress, error);
  }
}
