// Reads and follows the logs of a node's attempts.
import { NotFoundError } from "../model/errors.js";
import type { Node } from "../model/graph.js";
import { blobNames, type LogName, parseLogName } from "../model/keys.js";
import type { RunView } from "../model/run-view.js";
import { plural } from "../model/text.js";
import { sleep } from "../model/world.js";
import { RunFeed } from "../records/feed.js";
import { isServed } from "../records/holders.js";
import type { Control } from "./control.js";

export type LogSelection = { readonly [Field in keyof LogName]?: number | undefined };

/** A piece of one attempt's log. It never splits a character. */
export interface LogText extends LogName {
  readonly text: string;
}

const followMs = 50;

export const inTimeOrder = (a: LogName, b: LogName): number => a.rerun - b.rerun || a.attempt - b.attempt;

/** @throws NotFoundError if the selected member, rerun or attempt does not exist. */
export function checkLogSelection(view: RunView, node: Node, { member, rerun, attempt }: LogSelection): void {
  const parent = view.claimOf(node)?.value;
  const members = parent?.mapping?.members;
  if (member !== undefined && !node.each) throw new NotFoundError(`${node.name} has no "each", and so no members`);
  if (member !== undefined && rerun === undefined && members !== undefined && member >= members) {
    throw new NotFoundError(`${node.name} has ${plural(members, "member")}, counted from 0`);
  }
  if (rerun !== undefined && rerun > view.countOf(node)) {
    throw new NotFoundError(`${node.name} has no rerun ${rerun}; its latest is ${view.countOf(node)}`);
  }
  if (attempt === undefined || !parent || parent.rerun !== (rerun ?? parent.rerun)) return;
  const claims = node.each && member === undefined ? view.membersOf(node).all() : [view.claimOf(node, member)];
  let most = 0;
  for (const claim of claims) most = Math.max(most, claim?.value.attempt ?? 0);
  if (attempt > most)
    throw new NotFoundError(`${node.name} has had ${plural(most, "attempt")}, so there is no attempt ${attempt}`);
}

async function storedLogs(
  { records }: Control,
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
export function meantAttempt(
  view: RunView,
  node: Node,
  member: number | undefined,
  selection: LogSelection,
): LogSelection {
  const claim = view.claimOf(node, member)?.value;
  const record = member === undefined ? view.recordOf(node) : undefined;
  const latest = claim?.attempt ? claim : record && { rerun: record.rerun, attempt: record.attempts };
  const rerun = selection.rerun ?? latest?.rerun;
  return { rerun, attempt: selection.attempt ?? (rerun === latest?.rerun ? latest?.attempt : undefined) };
}

/** Picks one log for the node, or one for each member: that of the selected attempt, or else of the latest. */
function pick(view: RunView, node: Node, stored: readonly LogName[], selection: LogSelection): LogName[] {
  const members = selection.rerun === undefined ? view.claimOf(node)?.value.mapping?.members : undefined;
  const picked = new Map<number | undefined, LogName>();
  for (const log of stored) {
    const { rerun = log.rerun, attempt = log.attempt } = meantAttempt(view, node, log.member, selection);
    if (rerun === log.rerun && attempt === log.attempt && (log.member ?? -1) < (members ?? Infinity))
      picked.set(log.member, log);
  }
  return [...picked.values()];
}

/** Reads logs, continuing each from the last position read. */
class LogReader {
  private readonly positions = new Map<string, number>();

  constructor(
    private readonly control: Control,
    private readonly runId: string,
    private readonly node: Node,
  ) {}

  async *read(logs: readonly LogName[]): AsyncGenerator<LogText> {
    const { blobs } = this.control.records;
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
  control: Control,
  view: RunView,
  node: Node,
  selection: LogSelection,
): AsyncGenerator<LogText> {
  checkLogSelection(view, node, selection);
  const logs = pick(view, node, await storedLogs(control, view, node, selection), selection);
  yield* new LogReader(control, view.run.id, node).read(logs);
}

/** Yields what `readLogs` does, and then what this attempt and later ones write, until the node has finished. */
export async function* followLogs(
  control: Control,
  first: RunView,
  node: Node,
  selection: LogSelection,
): AsyncGenerator<LogText> {
  checkLogSelection(first, node, { ...selection, attempt: undefined });
  const failure = new AbortController();
  const feed = await RunFeed.open(control.records, (error) => failure.abort(error));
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
      return view.running.has(current) && isServed(control.records, control.world, view.ref, view.run);
    return view.running.has(current) || view.isUnfinished(current);
  };
  const isWanted = (log: LogName): boolean => {
    const { rerun = 0, attempt = 0 } = meantAttempt(first, node, log.member, selection);
    return inTimeOrder(log, { member: log.member, rerun, attempt }) >= 0;
  };
  const reader = new LogReader(control, first.run.id, node);
  try {
    for (;;) {
      // Check before reading: a log is complete by the time its attempt has ended.
      const goesOn = await isUnfinished();
      yield* reader.read((await storedLogs(control, first, node, selection)).filter(isWanted));
      if (!goesOn) return;
      await sleep(control.world.clock, followMs);
      failure.signal.throwIfAborted();
    }
  } finally {
    feed.stop();
  }
}

/** Returns the last lines of the latest attempt of a node or member. */
export async function lastLogLines(
  control: Control,
  view: RunView,
  node: Node,
  member: number | undefined,
  count: number,
): Promise<string[]> {
  const claim = view.claimOf(node, member)?.value;
  if (!claim) return [];
  const name = blobNames.log(view.run.id, node.name, { member, rerun: claim.rerun, attempt: claim.attempt });
  return tailOf(control, name, count);
}

export async function tailOf({ records }: Control, name: string, count: number): Promise<string[]> {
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
