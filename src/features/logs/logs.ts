// Reads and follows the logs of a node's attempts.

import type { Node } from "../../core/graph/graph.js";
import { sleep } from "../../core/platform.js";
import { blobNames, type LogName, parseLogName } from "../../core/records/store-keys.js";
import type { RunView } from "../../core/runs/run-view.js";
import { isServed } from "../../engine/coordination/lease-holders.js";
import { RunFeed } from "../../storage/records/run-feed.js";
import { NotFoundError } from "../../util/errors.js";
import { plural } from "../../util/text.js";
import type { AppContext } from "../context.js";

export type LogSelection = { readonly [Field in keyof LogName]?: number | undefined };

/** A piece of one attempt's log. It never splits a character. */
export interface LogText extends LogName {
  readonly text: string;
}

const followMs = 50;

export const inTimeOrder = (a: LogName, b: LogName): number => a.rerun - b.rerun || a.attempt - b.attempt;

/** @throws NotFoundError if the selected member, rerun or attempt does not exist. */
export function checkLogSelection(view: RunView, node: Node, { member, rerun, attempt }: LogSelection): void {
  const parent = view.taskStateOf(node)?.value;
  const members = parent?.mapping?.members;
  if (member !== undefined && !node.each) throw new NotFoundError(`${node.name} has no "each", and so no members`);
  if (member !== undefined && rerun === undefined && members !== undefined && member >= members) {
    throw new NotFoundError(`${node.name} has ${plural(members, "member")}, counted from 0`);
  }
  if (rerun !== undefined && rerun > view.rerunCountOf(node)) {
    throw new NotFoundError(`${node.name} has no rerun ${rerun}; its latest is ${view.rerunCountOf(node)}`);
  }
  if (attempt === undefined || !parent || parent.rerun !== (rerun ?? parent.rerun)) return;
  const taskStates = node.each && member === undefined ? view.membersOf(node).all() : [view.taskStateOf(node, member)];
  let most = 0;
  for (const taskState of taskStates) most = Math.max(most, taskState?.value.attempt ?? 0);
  if (attempt > most)
    throw new NotFoundError(`${node.name} has had ${plural(most, "attempt")}, so there is no attempt ${attempt}`);
}

async function storedLogs(
  { records }: AppContext,
  view: RunView,
  node: Node,
  selection: LogSelection,
): Promise<LogName[]> {
  const names = await records.blobs.logs(blobNames.logsOf(view.run.id, node.name));
  const fits = (log: LogName, field: keyof LogName): boolean => (selection[field] ?? log[field]) === log[field];
  return names
    .map(parseLogName)
    .filter((log) => fits(log, "member") && fits(log, "rerun") && fits(log, "attempt"))
    .sort((a, b) => (a.member ?? 0) - (b.member ?? 0) || inTimeOrder(a, b));
}

/** Completes a selection with the latest rerun and attempt, as far as the task state or the result names them. */
export function selectAttempt(
  view: RunView,
  node: Node,
  member: number | undefined,
  selection: LogSelection,
): LogSelection {
  const taskState = view.taskStateOf(node, member)?.value;
  const record = member === undefined ? view.recordOf(node) : undefined;
  const latest = taskState?.attempt ? taskState : record && { rerun: record.rerun, attempt: record.attempts };
  const rerun = selection.rerun ?? latest?.rerun;
  return { rerun, attempt: selection.attempt ?? (rerun === latest?.rerun ? latest?.attempt : undefined) };
}

/** Picks one log for the node, or one for each member: that of the selected attempt, or else of the latest. */
function selectLogs(view: RunView, node: Node, stored: readonly LogName[], selection: LogSelection): LogName[] {
  const members = selection.rerun === undefined ? view.taskStateOf(node)?.value.mapping?.members : undefined;
  const picked = new Map<number | undefined, LogName>();
  for (const log of stored) {
    const { rerun = log.rerun, attempt = log.attempt } = selectAttempt(view, node, log.member, selection);
    if (rerun === log.rerun && attempt === log.attempt && (log.member ?? -1) < (members ?? Infinity))
      picked.set(log.member, log);
  }
  return [...picked.values()];
}

/** Reads logs, continuing each from the last position read. */
class LogReader {
  private readonly positions = new Map<string, number>();

  constructor(
    private readonly app: AppContext,
    private readonly runId: string,
    private readonly node: Node,
  ) {}

  async *read(logs: readonly LogName[]): AsyncGenerator<LogText> {
    const { blobs } = this.app.records;
    for (const log of logs) {
      const name = blobNames.log(this.runId, this.node.name, log);
      const next = () => blobs.read(name, this.positions.get(name) ?? 0);
      for (let parts = await next(); parts.length > 0; parts = await next()) {
        for (const { bytes, position } of parts) {
          this.positions.set(name, position);
          yield { ...log, text: Buffer.from(bytes).toString() };
        }
      }
    }
  }
}

export async function* readLogs(
  app: AppContext,
  view: RunView,
  node: Node,
  selection: LogSelection,
): AsyncGenerator<LogText> {
  checkLogSelection(view, node, selection);
  const logs = selectLogs(view, node, await storedLogs(app, view, node, selection), selection);
  yield* new LogReader(app, view.run.id, node).read(logs);
}

/** Yields what `readLogs` does, and then what this attempt and later ones write, until the node has finished. */
export async function* followLogs(
  app: AppContext,
  first: RunView,
  node: Node,
  selection: LogSelection,
): AsyncGenerator<LogText> {
  checkLogSelection(first, node, { ...selection, attempt: undefined });
  const failure = new AbortController();
  const feed = await RunFeed.open(app.records, (error) => failure.abort(error));
  let view = first;
  feed.follow(first.ref, {
    reset(next) {
      view = next;
    },
    changed() {},
  });
  const isUnfinished = async (): Promise<boolean> => {
    const current = view.graph.byName.get(node.name);
    if (!current) return false;
    // A cancelled task still writes while it stops, unless its process has died.
    if (view.run.state !== "active")
      return view.running.has(current) && isServed(app.records, app.platform, view.ref, view.run);
    return view.running.has(current) || view.isUnfinished(current);
  };
  const isWanted = (log: LogName): boolean => {
    const { rerun = 0, attempt = 0 } = selectAttempt(first, node, log.member, selection);
    return inTimeOrder(log, { member: log.member, rerun, attempt }) >= 0;
  };
  const reader = new LogReader(app, first.run.id, node);
  try {
    for (;;) {
      // Check before reading: a log is complete by the time its attempt has ended.
      const mayWriteMore = await isUnfinished();
      yield* reader.read((await storedLogs(app, first, node, selection)).filter(isWanted));
      if (!mayWriteMore) return;
      await sleep(app.platform.clock, followMs);
      failure.signal.throwIfAborted();
    }
  } finally {
    feed.stop();
  }
}

/** Returns the last lines of the latest attempt of a node or member. */
export async function lastLogLines(
  app: AppContext,
  view: RunView,
  node: Node,
  member: number | undefined,
  count: number,
): Promise<string[]> {
  const taskState = view.taskStateOf(node, member)?.value;
  if (!taskState) return [];
  const name = blobNames.log(view.run.id, node.name, { member, rerun: taskState.rerun, attempt: taskState.attempt });
  return tailOf(app, name, count);
}

export async function tailOf({ records }: AppContext, name: string, count: number): Promise<string[]> {
  const parts = await records.blobs.tail(name, count + 1);
  const text = Buffer.concat(parts.map(({ bytes }) => bytes))
    .toString()
    .trimEnd();
  // A progress bar redraws its line after a carriage return, so only the last drawing is kept.
  return text === ""
    ? []
    : text
        .split(/\r?\n/)
        .slice(-count)
        .map((line) => line.slice(line.lastIndexOf("\r") + 1));
}
