// Enforces `max_active_runs` across processes. One record for each graph lists the runs that may have running tasks, by
// the process that drives them. One compare-and-set covers all that a process returns and requests.

import type { PermitsRecord, TaskState } from "../../core/records/records.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import { noSync, type Records } from "../../storage/records/records.js";
import { Background, type OnError } from "../../util/async/background.js";
import type { Leases } from "./leases.js";

interface PermitRequest {
  readonly runId: string;
  /** Called at each decision, since a graph may be published with a new limit. */
  limit(): number;
  /** Called once the permit is granted. Absent for a run that has running tasks, and only needs to be counted. */
  readonly onGranted?: () => void;
}

/** Gives a permit back. An abandoned run keeps its permit for as long as its tasks go on. */
export type ReturnPermit = (mayHaveTasks: boolean) => void;

/** The holder under which the permits of abandoned runs are listed. */
const nobody = "";

interface GraphPermits {
  readonly waiting: Set<PermitRequest>;
  readonly granted: Set<PermitRequest>;
  readonly givenUp: Set<string>;
  /** Aborts when any of the above changes. */
  changed: AbortController;
}

/** The record without this process's permits, and without the processes that are gone. */
interface OtherPermits extends PermitsRecord {
  /** The runs that no process drives, but that may have running tasks. */
  readonly undriven: ReadonlySet<string>;
}

/** Decides which waiting requests of the process `self` are granted, and what the record then says. */
function allotPermits(self: string, own: GraphPermits, { held, line, undriven }: OtherPermits) {
  const mine = new Set(Array.from(own.granted, ({ runId }) => runId));
  const counted = new Set([...mine, ...undriven, ...Object.values(held).flat()]);
  // One permit is left for each process that is ahead in the line.
  const ahead = line.includes(self) ? line.indexOf(self) : line.length;
  const granted: PermitRequest[] = [];
  for (const request of own.waiting) {
    // A run that has a permit keeps it when it passes to this process.
    if (!counted.has(request.runId) && counted.size + ahead >= request.limit()) continue;
    counted.add(request.runId);
    granted.push(request);
  }
  const taken = new Set(granted.map(({ runId }) => runId));
  const refused = [...own.waiting].find(({ runId }) => !taken.has(runId));

  const holders = Object.entries({ ...held, [nobody]: [...undriven].filter((id) => !mine.has(id)) })
    .map(([holder, ids]): [string, string[]] => [holder, ids.filter((id) => !taken.has(id))])
    .concat([[self, [...new Set([...mine, ...taken])]]])
    .filter(([, ids]) => ids.length > 0)
    .sort(([a], [b]) => (a < b ? -1 : 1));
  // A process that got a permit and needs more goes to the back of the line.
  const nextLine = line.filter((holder) => holder !== self || (refused && taken.size === 0));
  if (refused && !nextLine.includes(self)) nextLine.push(self);
  return { after: { held: Object.fromEntries(holders), line: nextLine }, granted, refused };
}

export class RunPermits {
  /** Called when a graph's runs begin to wait for those of other processes. */
  onWait?: (graph: string, limit: number) => void;
  private readonly graphs = new Map<string, GraphPermits>();
  private readonly background: Background;
  /** For each run that no process drives, the store key of the task that was last seen running. */
  private readonly lastRunning = new Map<string, string>();

  constructor(
    private readonly records: Records,
    private readonly leases: Leases,
    onError: OnError,
  ) {
    this.background = new Background(onError);
  }

  request(graph: string, request: PermitRequest): ReturnPermit {
    this.change(graph, (own) => (request.onGranted ? own.waiting : own.granted).add(request));
    return (mayHaveTasks) =>
      this.change(graph, (own) => {
        own.waiting.delete(request);
        if (own.granted.delete(request) && mayHaveTasks) own.givenUp.add(request.runId);
      });
  }

  /** Resolves when all permits are returned and the store has recorded that. */
  idle(): Promise<void> {
    return this.background.idle();
  }

  private change(graph: string, apply: (own: GraphPermits) => void): void {
    const known = this.graphs.get(graph);
    const own = known ?? { waiting: new Set(), granted: new Set(), givenUp: new Set(), changed: new AbortController() };
    this.graphs.set(graph, own);
    apply(own);
    own.changed.abort();
    if (!known) this.background.run(this.keepInSync(graph, own));
  }

  private async keepInSync(graph: string, own: GraphPermits): Promise<void> {
    try {
      while (own.waiting.size + own.granted.size > 0 || own.changed.signal.aborted) {
        own.changed = new AbortController();
        const { signal } = own.changed;
        const check = async (): Promise<true | undefined> => {
          while (!(await this.exchange(graph, own)));
          return own.waiting.size === 0 || undefined;
        };
        await this.leases.pollUntil(storeKeys.permits(graph), signal, check);
        if (own.granted.size > 0 && !signal.aborted)
          await new Promise((wake) => signal.addEventListener("abort", wake, { once: true }));
      }
    } finally {
      this.graphs.delete(graph);
    }
  }

  /** Records this process's permits, and takes the free ones. Returns false on a conflict. */
  private async exchange(graph: string, own: GraphPermits): Promise<boolean> {
    const { permits } = this.records;
    const [self, key] = [this.leases.heartbeat.id, storeKeys.permits(graph)];
    const stored = await permits.get(key);
    const before = stored?.value ?? { held: {}, line: [] };
    const givenUp = [...own.givenUp];
    const others = await this.otherPermits(before, givenUp, own.waiting.size > 0);
    const { after, granted, refused } = allotPermits(self, own, others);
    if (JSON.stringify(after) !== JSON.stringify(before)) {
      const expect = stored?.revision ?? 0;
      const isEmpty = Object.keys(after.held).length + after.line.length === 0;
      const writing = isEmpty
        ? permits.delete(key, { expect, sync: false })
        : permits.update(key, after, expect, noSync);
      if ((await writing) === "conflict") return false;
    }
    for (const id of givenUp) own.givenUp.delete(id);
    if (refused && !others.line.includes(self)) this.onWait?.(graph, refused.limit());
    for (const request of granted) {
      if (!own.waiting.delete(request)) continue;
      own.granted.add(request);
      request.onGranted?.();
    }
    return true;
  }

  private async otherPermits({ held, line }: PermitsRecord, givenUp: string[], isWaiting: boolean) {
    const self = this.leases.heartbeat.id;
    const living = new Set([self]);
    for (const holder of new Set([...Object.keys(held), ...line]))
      if (holder !== nobody && holder !== self && (await this.leases.holderOf(holder))) living.add(holder);
    const entries = Object.entries(held);
    const undriven = new Set([...entries.flatMap(([holder, ids]) => (living.has(holder) ? [] : ids)), ...givenUp]);
    for (const id of isWaiting ? undriven : []) if (!(await this.hasRunningTask(id))) undriven.delete(id);
    return {
      held: Object.fromEntries(entries.filter(([holder]) => holder !== self && living.has(holder))),
      line: line.filter((holder) => living.has(holder)),
      undriven,
    };
  }

  /** Looks for a task on a living worker. In a fleet, a run's tasks outlive the daemon that offered them. */
  private async hasRunningTask(runId: string): Promise<boolean> {
    const { taskStates } = this.records;
    const isRunning = async (taskState: TaskState | undefined): Promise<boolean> =>
      taskState?.state === "running" && (await this.leases.holderOf(taskState.worker)) !== undefined;
    const last = this.lastRunning.get(runId);
    if (last && (await isRunning(await taskStates.read(last)))) return true;
    this.lastRunning.delete(runId);
    for await (const page of taskStates.scan(keyPatterns.taskStates(runId))) {
      for (const { key, value } of page) {
        if (value.state !== "running" || !(await isRunning(value))) continue;
        this.lastRunning.set(runId, key);
        return true;
      }
    }
    return false;
  }
}
