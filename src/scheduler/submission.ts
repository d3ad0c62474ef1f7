// A handler's upstreams can change under it, and a mapped node's items must be one list for every scheduler.
// So their inputs are stored when they are submitted, in a blob that the claim names.
import { ended, failedOutcome, freshProgress } from "../model/claims.js";
import { TaskError } from "../model/errors.js";
import { bundleOf, type Graph, mentionedUpstreams, type Node } from "../model/graph.js";
import { sha256 } from "../model/ids.js";
import type { Json } from "../model/json.js";
import type { Claim, Places } from "../model/records.js";
import { renderItems } from "../model/render.js";
import type { RunView } from "../model/run-view.js";
import { Secrets } from "../model/secrets.js";
import type { Upstream } from "../model/task.js";
import { referencesOf, type Template, upstreamsNamedIn } from "../model/template.js";
import type { World } from "../model/world.js";
import { getValue, loadInputs, OutputCache, putValue } from "../records/values.js";
import type { Blobs } from "../store/store.js";

export interface Submission {
  readonly upstreams: readonly Upstream[];
  readonly items?: readonly Json[] | undefined;
  /** Part of the blob's name, so that members are made again once their node is edited. */
  readonly code?: string | undefined;
}

function withOutputsOf(names: ReadonlySet<string>, upstreams: readonly Upstream[]): Upstream[] {
  return upstreams.map((upstream) => {
    const { node, status, error } = upstream;
    return names.has(node) ? upstream : { node, status, error };
  });
}

/** A function or a program gets every output. Other members and operators get those that their parameters mention. */
export function inputsOf(view: RunView, node: Node): Upstream[] {
  const { operator } = node.params;
  const getsAll = operator === "function" || (!node.each && (operator === "shell" || operator === "subprocess"));
  return getsAll ? view.upstreamsOf(node) : withOutputsOf(mentionedUpstreams(node), view.upstreamsOf(node));
}

export async function loadSubmission(blobs: Blobs, name: string): Promise<Submission> {
  return JSON.parse(await getValue(blobs, name));
}

export interface Submitter {
  readonly view: RunView;
  readonly places: Places;
  readonly blobs: Blobs;
  readonly world: World;
}

async function itemsFor({ view, places, blobs, world }: Submitter, node: Node, each: Template): Promise<Json[]> {
  const inputs = await loadInputs(
    new OutputCache(blobs),
    withOutputsOf(upstreamsNamedIn([each]), view.upstreamsOf(node)),
  );
  const scope = {
    run: view.ref,
    places,
    env: world.env,
    node: node.name,
    rerun: view.countOf(node),
    attempt: 1,
    inputs,
  };
  return renderItems(each, scope);
}

function codeOf(graph: Graph, node: Node): string {
  const bundle = bundleOf(graph, node);
  return sha256(JSON.stringify([node.params, node.cwd, ...(bundle === undefined ? [] : [bundle])]));
}

/** The count from which members' successes are kept: those of an earlier try that did not succeed as a whole. */
function keepFrom(view: RunView, earlier: Claim | undefined, inputs: string, count: number): number {
  const isRetry =
    earlier?.state === "ended" &&
    earlier.status !== "succeeded" &&
    earlier.inputs === inputs &&
    earlier.epoch >= (view.run.remade_at_epoch ?? 0);
  return (isRetry ? earlier.mapping?.keep_from : undefined) ?? count;
}

/** Stores the node's inputs, and gives the claim that submits it. It reads the view before its first await only. */
export async function prepareSubmission(submitter: Submitter, node: Node): Promise<Claim> {
  const { view, blobs, world } = submitter;
  const progress = freshProgress(view.run, view.countOf(node));
  const earlier = view.claimOf(node)?.value;
  const upstreams = inputsOf(view, node);
  const store = async (submission: Submission): Promise<string> =>
    (await putValue(blobs, view.ref.id, JSON.stringify(submission))).name;
  if (!node.each) return { state: "queued", ...progress, inputs: await store({ upstreams }) };

  const secrets = (): Secrets => Secrets.of(world.env, view.graph.secrets);
  const started = { ...progress, attempt: 1, started_at_ms: world.clock.now() };
  try {
    const items = await itemsFor(submitter, node, node.each);
    const leaked =
      referencesOf(node.each).some(({ source }) => source.kind === "env") && secrets().listedIn(items.join());
    if (leaked)
      throw new TaskError(`its items hold the secret ${leaked}, and would be stored; use it in "params" instead`);
    const inputs = await store({ upstreams, items, code: codeOf(view.graph, node) });
    const mapping = { members: items.length, keep_from: keepFrom(view, earlier, inputs, progress.rerun) };
    return { state: "mapping", ...started, inputs, mapping };
  } catch (error) {
    if (!(error instanceof TaskError)) throw error;
    return ended(started, failedOutcome(secrets().mask(error.message), world.clock.now()));
  }
}
