// Explains a node's state, down to the nodes that cause it, and suggests the commands that would fix them.

import { gistOf } from "../model/cause.js";
import { formatDuration } from "../model/duration.js";
import { firstFailedMember } from "../model/failed-member.js";
import { type Node, nodeNamed } from "../model/graph.js";
import type { RunName } from "../model/records.js";
import { obstaclesOf } from "../model/reruns.js";
import type { RunView } from "../model/run-view.js";
import type { NodeStatus } from "../model/statuses.js";
import { plural, someOf } from "../model/text.js";
import { unlessUnreadable } from "../records/definitions.js";
import { wasPublished } from "../records/holders.js";
import type { Obstacle } from "../records/sources.js";
import type { Control } from "./control.js";
import type { Cause, Explanation, Finding, Words } from "./explanation.js";
import { readRun } from "./find.js";
import { lastLogLines } from "./logs.js";
import { withProvenance } from "./production.js";
import { graphRecord } from "./published.js";
import { resumeWords } from "./resume.js";
import { runStatus } from "./status.js";
import type { TodayOf } from "./today.js";
import { workerFor } from "./waits.js";
import { sourceObstacle, whyNoRun } from "./why-missing.js";
import { whyStale } from "./why-stale.js";

const logLines = 10;
const gistCharacters = 2000;
const causesMax = 20;
/** How many sources are followed into other runs. A graph that reads its own past may have years of them. */
const hopsMax = 8;

function readyReason({ instance, duration_ms, members, waits_for, error }: NodeStatus): string {
  if (instance === "cancelling") return "is being stopped, since its run was cancelled";
  if (instance === "running") {
    const progress = members ? `, and ${members.ended} of its ${members.total} members have ended` : "";
    return `has been running for ${formatDuration(duration_ms ?? 0)}${progress}`;
  }
  if (!waits_for) return "did not start, since its run was cancelled";
  return `waits for ${waits_for}${error ? `, after: ${error}` : ""}`;
}

function reasonOf(view: RunView, node: Node, status: NodeStatus): string {
  const { state, terminated_at, attempts = 0, error, waits_for } = status;
  switch (state) {
    case "succeeded":
      return `${status.marked ? "was marked as done" : status.reused ? "kept its earlier result" : "succeeded"} at ${terminated_at}`;
    case "failed":
      return `failed at ${terminated_at}, after ${plural(attempts, "attempt")}: ${error}`;
    case "cancelled":
      return `was cancelled with its run at ${terminated_at}`;
    case "ready":
      return readyReason(status);
    case "waiting":
      return `waits for ${waits_for}`;
    case "blocked":
      return `is blocked by ${waits_for}`;
    case "omitted":
      return "is left out of this partial run";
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
      for (const obstacle of obstaclesOf(view, node)) if (!cameFrom.has(obstacle)) cameFrom.set(obstacle, node);
    } else if (roots.size < causesMax) {
      const through: string[] = [];
      for (let step = cameFrom.get(node); step && step !== asked; step = cameFrom.get(step)) through.push(step.name);
      roots.set(node, through.reverse());
    }
  }
  return roots;
}

async function mendsFor(control: Control, view: RunView, roots: readonly Node[], isServed: boolean): Promise<Words[]> {
  const { graph, partition } = view.ref;
  const { state, definition } = view.run;
  const published = (await graphRecord(control, graph))?.value.definition;
  const isDaemons = await wasPublished(control.records, graph, definition);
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
    return flags.map((words) => [...resumeWords(view.ref, view.run), ...words]);
  }
  const latest = published !== undefined && published !== definition ? ["--latest"] : [];
  if (broken.length > 0) return broken.map(({ name }) => ["rerun", graph, partition, name, ...latest]);
  if (roots.some((node) => view.stateOf(node) === "omitted")) {
    return [published ? ["start", graph, partition] : resumeWords(view.ref, { ...view.run, only: undefined })];
  }
  const isStuck = !isServed && roots.some((node) => view.isUnfinished(node));
  return isStuck ? [isDaemons ? ["daemon"] : resumeWords(view.ref, view.run)] : [];
}

/** Explains the node of another run that a source waits for. */
async function upstreamOf(
  control: Control,
  at: Obstacle["at"],
  through: string[],
  hops: number,
): Promise<Pick<Explanation, "causes" | "mend">> {
  const other =
    at && hops < hopsMax
      ? await readRun(control, at)
          .then((view) => explain(control, at, view, at.node, undefined, hops + 1))
          .catch(unlessUnreadable)
      : undefined;
  if (!other) return { causes: [], mend: [] };
  const { causes, mend, ...own } = other;
  const roots =
    causes.length > 0
      ? causes.map((cause) => ({ ...cause, through: [own.node, ...cause.through] }))
      : [{ ...own, through: [] }];
  return { causes: roots.map((cause) => ({ ...cause, through: [...through, ...cause.through] })), mend };
}

async function explain(
  control: Control,
  name: RunName,
  view: RunView | undefined,
  nodeName: string,
  todayOf: TodayOf | undefined,
  hops: number,
): Promise<Explanation> {
  if (!view) {
    const { at, ...missing } = await whyNoRun(control, name, nodeName);
    return at ? { ...missing, ...(await upstreamOf(control, at, [], hops)) } : missing;
  }
  const { graph, partition } = name;
  const today = await todayOf?.(name);
  if (!view.graph.byName.has(nodeName) && today?.graph.byName.has(nodeName)) {
    return {
      graph,
      partition,
      node: nodeName,
      state: "missing",
      reason: "is new, and has not run",
      log: [],
      causes: [],
      mend: [today.mend],
    };
  }
  const asked = nodeNamed(view.graph, nodeName);
  const { nodes, served = false } = await runStatus(control, view);
  const statusOf = (node: Node): NodeStatus => nodes[node.index] as NodeStatus;
  const describe = async (node: Node): Promise<Finding> => {
    const status = statusOf(node);
    const hasLog = status.state === "failed" || status.instance === "running";
    const log = hasLog ? await lastLogLines(control, view, node, firstFailedMember(view, node), logLines) : [];
    return { graph, partition, node: node.name, state: status.state, reason: reasonOf(view, node, status), log };
  };
  const found = await describe(asked);
  if (found.state === "succeeded" && asked.once)
    return {
      ...found,
      reason: `${found.reason}, and runs again only when named, since it has "once"`,
      causes: [],
      mend: [],
    };
  if ((found.state === "succeeded" || view.currentRecordOf(asked)?.skipped) && today && todayOf)
    return whyStale(control, found, today, todayOf);

  const roots = rootsOf(view, asked);
  const causes: Cause[] = [];
  const mend: Words[] = [];
  for (const [node, through] of roots) {
    if (node !== asked) causes.push({ ...(await describe(node)), through });
    const mayWait = ["ready", "failed"].includes(view.stateOf(node)) && !view.claimOf(node)?.value.inputs;
    const obstacle = mayWait ? await sourceObstacle(control, view.graph, node.sources, partition) : undefined;
    const further = await upstreamOf(control, obstacle?.at, node === asked ? [] : [...through, node.name], hops);
    causes.push(...further.causes);
    mend.push(...further.mend);
    if (control.records.store.queue && statusOf(node).waits_for?.startsWith(workerFor(node))) mend.push(["worker"]);
  }
  mend.push(...(await mendsFor(control, view, [...roots.keys()], served)));
  return { ...found, causes, mend: [...new Map(mend.map((words) => [words.join(" "), words])).values()] };
}

/** `gist` is the reason on one line. */
type WithGist<Found> = Omit<Found, "causes"> & { readonly gist: string };

const withGist = <Found extends Finding>(found: Found) => ({ ...found, gist: gistOf(found.reason, gistCharacters) });

export async function explainNode(
  control: Control,
  name: RunName,
  nodeName: string,
  todayOf?: TodayOf,
): Promise<WithGist<Explanation> & { readonly causes: readonly WithGist<Cause>[] }> {
  const view = await readRun(control, name);
  const explanation = await explain(control, name, view, nodeName, todayOf, 0);
  const whole = view ? await withProvenance(control, view, explanation) : explanation;
  return { ...withGist(whole), causes: whole.causes.map(withGist) };
}
