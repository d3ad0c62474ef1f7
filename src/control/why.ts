// Why a node is where it is, down to the nodes that are the cause, and the commands that would mend them.

import { formatDuration, formatTime } from "../model/duration.js";
import { UserError } from "../model/errors.js";
import { type Node, nodeNamed } from "../model/graph.js";
import { keys, runLabel } from "../model/keys.js";
import type { RunName } from "../model/records.js";
import { obstaclesOf } from "../model/reruns.js";
import type { RunView } from "../model/run-view.js";
import type { NodeState, NodeStatus } from "../model/statuses.js";
import { plural, someOf } from "../model/text.js";
import { boundsIn, firingsAfter, partitionIn } from "../model/timeline.js";
import { wasPublished } from "../records/lease.js";
import type { Control } from "./control.js";
import { noSuchRun, readRun } from "./find.js";
import { firstFailedMember, lastLogLines } from "./logs.js";
import { graphRecord } from "./published.js";
import { resumeWords } from "./resume.js";
import { missingRuns } from "./schedules.js";
import { runStatus } from "./status.js";

/** The words of a command, after `freshet`. */
export type Words = readonly string[];

export interface Cause {
  readonly node: string;
  readonly state: NodeState;
  /** Follows the node's name, to make a sentence. */
  readonly reason: string;
  /** The nodes between the one that was asked about and this one. */
  readonly through: readonly string[];
  readonly log: readonly string[];
}

export interface Explanation extends RunName {
  readonly node: string;
  readonly state: NodeState | "missing";
  readonly reason: string;
  readonly log: readonly string[];
  readonly causes: readonly Cause[];
  readonly mend: readonly Words[];
}

const logLines = 10;
const causesMax = 20;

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
      return `${view.currentRecordOf(node)?.marked ? "was marked as done" : "succeeded"} at ${terminated_at}`;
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
      const skipped = node.upstreams.filter((each) => view.stateOf(each) === "skipped").map(({ name }) => name);
      return node.rule === "one_failed"
        ? "is skipped, since no upstream failed"
        : `is skipped, like ${someOf(skipped)}`;
    }
  }
}

/** The nodes that hold one up and that nothing holds up, each with the shortest way there. */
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
  const broken = roots.filter(isBroken);
  if (broken.length > 0 && !isDaemons) return [[...resumeWords(view.ref, view.run), "--retry-failed"]];
  const latest = published !== undefined && published !== definition ? ["--latest"] : [];
  if (broken.length > 0) return broken.map(({ name }) => ["rerun", graph, partition, name, ...latest]);
  if (roots.some((node) => view.stateOf(node) === "omitted")) {
    return [published ? ["start", graph, partition] : resumeWords(view.ref, { ...view.run, only: undefined })];
  }
  const isStuck = !isServed && roots.some((node) => view.isUnfinished(node));
  return isStuck ? [isDaemons ? ["daemon"] : resumeWords(view.ref, view.run)] : [];
}

async function whyNoRun(control: Control, name: RunName, nodeName: string): Promise<Explanation> {
  const { records, world } = control;
  const record = (await graphRecord(control, name.graph))?.value;
  if (!record || (await records.runs.get(keys.run(name)))) throw new UserError(await noSuchRun(control, name));
  const graph = await records.definitions.get(record.definition);
  const partition = partitionIn(graph, name.partition, world.clock.now());
  const label = runLabel({ graph: graph.name, partition });
  const explain = (why: string, ...mend: Words[]): Explanation => ({
    graph: graph.name,
    partition,
    node: nodeNamed(graph, nodeName).name,
    state: "missing",
    reason: `has not run, since ${label} has no run: ${why}`,
    log: [],
    causes: [],
    mend,
  });
  const start = ["start", graph.name, partition];
  const bounds = boundsIn(graph, partition);
  if (!graph.schedule) return explain("its graph has no schedule", start);
  for (const { partition: made, atMs } of bounds ? firingsAfter(graph, bounds.start_ms) : []) {
    if (made > partition) break;
    if (made < partition) continue;
    const at = formatTime(atMs);
    if (atMs > world.clock.now()) {
      return record.paused
        ? explain(`its schedule is paused, and would fire at ${at}`, ["resume", graph.name])
        : explain(`its firing is at ${at}`);
    }
    const missing = (await missingRuns(control, graph.name, record, { made: new Set(), from: partition })).at(-1);
    if (missing?.partition !== partition)
      return explain(`its firing at ${at} came before the schedule was published`, start);
    if (missing.state === "due") return explain(`its firing at ${at} is due, and a daemon would start it`, ["daemon"]);
    return explain(`its firing at ${at} was missed${record.paused ? ", and the schedule is paused" : ""}`, start);
  }
  return explain("no firing of its schedule makes it", start);
}

export async function explainNode(control: Control, name: RunName, nodeName: string): Promise<Explanation> {
  const view = await readRun(control, name);
  if (!view) return whyNoRun(control, name, nodeName);
  const asked = nodeNamed(view.graph, nodeName);
  const { nodes, served = false } = await runStatus(control, view);
  const describe = async (node: Node): Promise<Omit<Cause, "through">> => {
    const status = nodes[node.index] as NodeStatus;
    const hasLog = status.state === "failed" || status.instance === "running";
    const log = hasLog ? await lastLogLines(control, view, node, firstFailedMember(view, node), logLines) : [];
    return { node: node.name, state: status.state, reason: reasonOf(view, node, status), log };
  };
  const roots = rootsOf(view, asked);
  const causes = [...roots]
    .filter(([node]) => node !== asked)
    .map(async ([node, through]) => ({ ...(await describe(node)), through }));
  return {
    graph: name.graph,
    partition: name.partition,
    ...(await describe(asked)),
    causes: await Promise.all(causes),
    mend: await mendsFor(control, view, [...roots.keys()], served),
  };
}
