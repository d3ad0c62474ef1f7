// Explains a node's state, down to the nodes that cause it, and suggests the commands that would fix them.

import { neededOnBranch } from "../../core/branches/roles.js";
import { type Node, nodeNamed, withUpstreams } from "../../core/graph/graph.js";
import { requiredOf } from "../../core/graph/sources.js";
import { partitionKeyOf, shownPartition, timeOf } from "../../core/partitions/partition-keys.js";
import type { RunName } from "../../core/records/records.js";
import { summarizeError } from "../../core/runs/error-summary.js";
import { firstFailedMember } from "../../core/runs/failed-member.js";
import { blockingUpstreams } from "../../core/runs/reruns.js";
import type { RunView } from "../../core/runs/run-view.js";
import type { NodeStatus } from "../../core/statuses.js";
import { daemonWords, wasPublished } from "../../engine/coordination/lease-holders.js";
import type { BlockedSource } from "../../engine/sources/source-reader.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { nodeNames } from "../../storage/records/names.js";
import { plural, someOf } from "../../util/text.js";
import { formatDuration } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";
import { lastLogLines } from "../logs/logs.js";
import { withProvenance } from "../publishing/protect-production.js";
import { readRun } from "../runs/find.js";
import { runStatus } from "../runs/status.js";
import { describeWorkerWait } from "../runs/waits.js";
import type { CurrentDefinitionOf } from "../staleness/current-definition.js";
import { sourceBlocker } from "../triggers/source-status.js";
import {
  type CommandArgs,
  type Explanation,
  type Finding,
  missingNode,
  type RootCause,
  resumeArgs,
  withRemark,
} from "./explanation.js";
import { whyNoRun } from "./why-missing.js";
import { whyStale } from "./why-stale.js";

const logLines = 10;
const summaryCharacters = 2000;
const causesMax = 20;
/** How many sources are followed into other runs. A graph that reads its own past may have years of them. */
const hopsMax = 8;

const inBatch = ({ batch }: NodeStatus): string =>
  batch && batch.size > 1 ? ` in one batch from ${shownPartition(batch.first)} to ${shownPartition(batch.last)}` : "";

function readyReason(status: NodeStatus): string {
  const { instance, duration_ms, members, waits_for, error } = status;
  if (instance === "cancelling") return "is being stopped, since its run was cancelled";
  if (instance === "running") {
    const progress = members ? `, and ${members.ended} of its ${members.total} members have ended` : "";
    return `has been running for ${formatDuration(duration_ms ?? 0)}${inBatch(status)}${progress}`;
  }
  if (!waits_for) return "did not start, since its run was cancelled";
  return `waits for ${waits_for}${error ? `, after: ${error}` : ""}`;
}

function reasonOf(view: RunView, node: Node, status: NodeStatus): string {
  const { state, terminated_at, attempts = 0, error, waits_for } = status;
  switch (state) {
    case "succeeded":
      return `${status.marked ? "was marked as done" : status.reused ? "kept its earlier result" : "succeeded"} at ${terminated_at}${inBatch(status)}`;
    case "failed":
      return `failed at ${terminated_at}${inBatch(status)}, after ${plural(attempts, "attempt")}: ${error}`;
    case "cancelled":
      return `was cancelled with its run at ${terminated_at}`;
    case "ready":
      return readyReason(status);
    case "waiting":
      return `waits for ${waits_for}`;
    case "blocked":
      return `is blocked by ${waits_for}`;
    case "omitted":
      return view.run.branch !== undefined && !neededOnBranch(view.graph).has(node)
        ? "does not run on a branch, since no asset or check there needs it"
        : "is left out of this partial run";
    case "skipped": {
      if (status.skip_reason !== undefined) return `was skipped at ${terminated_at}: ${status.skip_reason}`;
      const skipped = node.upstreams.filter((each) => view.stateOf(each) === "skipped").map(({ name }) => name);
      return node.rule === "one_failed"
        ? "is skipped, since no upstream failed"
        : `is skipped, like ${someOf(skipped)}`;
    }
  }
}

/** Returns the nodes that block `asked` and are not blocked themselves, each with the shortest path to it. */
function rootsOf(view: RunView, asked: Node): Map<Node, string[]> {
  const cameFrom = new Map<Node, Node | undefined>([[asked, undefined]]);
  const roots = new Map<Node, string[]>();
  for (const node of cameFrom.keys()) {
    if (["waiting", "blocked"].includes(view.stateOf(node))) {
      for (const blocker of blockingUpstreams(view, node)) if (!cameFrom.has(blocker)) cameFrom.set(blocker, node);
    } else if (roots.size < causesMax) {
      const through: string[] = [];
      for (let step = cameFrom.get(node); step && step !== asked; step = cameFrom.get(step)) through.push(step.name);
      roots.set(node, through.reverse());
    }
  }
  return roots;
}

/** Returns the command that retries all the partitions of a batch that failed, since a rerun would mend only one. */
function retryOfBatch({ ref, graph }: RunView, { state, batch }: NodeStatus): CommandArgs | undefined {
  // A backfill would leave out a node that a rerun runs.
  if (state !== "failed" || !batch || batch.size === 1 || graph.nodes.some((node) => !node.inBackfills))
    return undefined;
  const key = partitionKeyOf(ref.partition);
  const range = ["--from", timeOf(batch.first), "--to", timeOf(batch.last)];
  return ["backfill", ref.graph, ...range, ...(key === undefined ? [] : ["--key", key]), "--retry-failed"];
}

async function fixesFor(
  app: AppContext,
  view: RunView,
  roots: readonly Node[],
  isServed: boolean,
  statusOf: (node: Node) => NodeStatus,
): Promise<CommandArgs[]> {
  const { graph, partition } = view.ref;
  const { state, definition, branch, file } = view.run;
  // The commands for a daemon would act on production.
  if (branch !== undefined) {
    const isNeeded = roots.some((node) => neededOnBranch(view.graph).has(node) && view.stateOf(node) !== "succeeded");
    return file !== undefined && isNeeded ? [resumeArgs(view.ref, { ...view.run, only: undefined }, view.graph)] : [];
  }
  const published = (await app.records.getGraph(graph))?.definition;
  const isDaemons = await wasPublished(app.records, graph, definition);
  const isBroken = (node: Node): boolean =>
    ["failed", "cancelled"].includes(view.stateOf(node)) || (state === "cancelled" && view.stateOf(node) === "ready");
  // A node that could not read an input would only fail again, so the input's node is rerun instead.
  const lostInputOf = (node: Node): Node | undefined =>
    node.inputs.find(({ name }) =>
      view.currentRecordOf(node)?.error?.startsWith(`the output of ${name} cannot be read`),
    );
  const broken = [...new Set(roots.filter(isBroken).map((node) => lostInputOf(node) ?? node))];
  if (broken.length > 0 && !isDaemons) {
    const lost = broken.filter((node) => !isBroken(node));
    const flags = lost.length > 0 ? lost.map(({ name }) => ["--rerun", name]) : [["--stale"]];
    return flags.map((args) => [...resumeArgs(view.ref, view.run, view.graph), ...args]);
  }
  const latest = published !== undefined && published !== definition ? ["--latest"] : [];
  if (broken.length > 0)
    return broken.map(
      (node) => retryOfBatch(view, statusOf(node)) ?? ["rerun", graph, partition, node.name, ...latest],
    );
  if (roots.some((node) => view.stateOf(node) === "omitted"))
    return [
      published ? ["start", graph, partition] : resumeArgs(view.ref, { ...view.run, only: undefined }, view.graph),
    ];
  const isStuck = !isServed && roots.some((node) => view.isUnfinished(node));
  return isStuck ? [isDaemons ? await daemonWords(app.records) : resumeArgs(view.ref, view.run, view.graph)] : [];
}

/** Explains the node of another run that a source waits for. */
async function upstreamOf(
  app: AppContext,
  at: BlockedSource["at"],
  through: string[],
  hops: number,
): Promise<Pick<Explanation, "causes" | "mend">> {
  if (!at || hops >= hopsMax) return { causes: [], mend: [] };
  const node = (await nodeNames(app.records, at.graph)).table.labelOf(at.node);
  const other = await readRun(app, at)
    .then((view) => explain(app, at, view, node, undefined, hops + 1))
    .catch(ignoreUnreadable);
  if (!other) return { causes: [], mend: [] };
  const { causes, mend, ...own } = other;
  const roots =
    causes.length > 0
      ? causes.map((cause) => ({ ...cause, through: [own.node, ...cause.through] }))
      : [{ ...own, through: [] }];
  return { causes: roots.map((cause) => ({ ...cause, through: [...through, ...cause.through] })), mend };
}

async function explain(
  app: AppContext,
  name: RunName,
  view: RunView | undefined,
  nodeName: string,
  currentOf: CurrentDefinitionOf | undefined,
  hops: number,
): Promise<Explanation> {
  if (!view) {
    const { at, ...missing } = await whyNoRun(app, name, nodeName);
    return at ? { ...missing, ...(await upstreamOf(app, at, [], hops)) } : missing;
  }
  const { graph, partition } = name;
  const current = await currentOf?.(name);
  // The current definition may come from a file with a rename that the store has not recorded yet.
  const named = current?.graph.byName.get(nodeName);
  const own = named && view.graph.byId.get(named.id);
  if (current && named && !own) return missingNode(name, nodeName, "is new, and has not run", current.fix);
  const asked = own ?? nodeNamed(view.graph, nodeName);
  const { nodes, served = false } = await runStatus(app, view);
  const statusOf = (node: Node): NodeStatus => nodes[node.index] as NodeStatus;
  const describe = async (node: Node): Promise<Finding> => {
    const status = statusOf(node);
    const hasLog = status.state === "failed" || status.instance === "running";
    const log = hasLog ? await lastLogLines(app, view, node, firstFailedMember(view, node), logLines) : [];
    const { state, last_good } = status;
    return { graph, partition, node: node.name, state, reason: reasonOf(view, node, status), log, last_good };
  };
  const found = await describe(asked);
  if (found.state === "succeeded" && asked.once)
    return withRemark(found, 'runs again only when named, since it has "once"');
  if ((found.state === "succeeded" || view.currentRecordOf(asked)?.skipped) && current && currentOf) {
    const judged = await whyStale(app, found, asked.id, current, currentOf);
    if (judged.state !== "stale" || judged.causes.length > 0) return judged;
    // Running the node again would only wait, for as long as a failure holds up one of its sources.
    const sources = requiredOf([...withUpstreams([asked])].flatMap((node) => node.sources));
    const blocker = await sourceBlocker(app, view.graph, sources, partition);
    const { causes, mend } = await upstreamOf(app, blocker?.hasFinished ? blocker.at : undefined, [], hops);
    return { ...judged, causes, mend: [...mend, ...judged.mend] };
  }

  const roots = rootsOf(view, asked);
  const causes: RootCause[] = [];
  const fixes: CommandArgs[] = [];
  for (const [node, through] of roots) {
    if (node !== asked) causes.push({ ...(await describe(node)), through });
    const mayWait = ["ready", "failed"].includes(view.stateOf(node)) && !view.taskStateOf(node)?.value.inputs;
    const blocker = mayWait ? await sourceBlocker(app, view.graph, node.sources, partition) : undefined;
    const further = await upstreamOf(app, blocker?.at, node === asked ? [] : [...through, node.name], hops);
    causes.push(...further.causes);
    fixes.push(...further.mend);
    if (app.records.store.queue && statusOf(node).waits_for?.startsWith(describeWorkerWait(node)))
      fixes.push(["worker"]);
  }
  fixes.push(...(await fixesFor(app, view, [...roots.keys()], served, statusOf)));
  return { ...found, causes, mend: [...new Map(fixes.map((args) => [args.join(" "), args])).values()] };
}

/** Adds `gist`, the reason on one line. */
const withGist = <Found extends Finding>(found: Found) => ({
  ...found,
  gist: summarizeError(found.reason, summaryCharacters),
});

export async function explainNode(app: AppContext, name: RunName, nodeName: string, currentOf?: CurrentDefinitionOf) {
  const view = await readRun(app, name);
  const explanation = await explain(app, name, view, nodeName, currentOf, 0);
  const whole = view ? await withProvenance(app, view, explanation) : explanation;
  return { ...withGist(whole), causes: whole.causes.map(withGist) };
}
