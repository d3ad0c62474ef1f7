// Waits for the sources of a node whose upstreams are done. The task state says what the node waits for, and the
// sources are checked again whenever a record that the last check read changes.

import type { AssetSource, Node } from "../../core/graph/graph.js";
import { readsWhatIsMade } from "../../core/graph/sources.js";
import type { Cancel } from "../../core/platform.js";
import type { TaskState } from "../../core/records/records.js";
import { submittedProgress } from "../../core/runs/restoring.js";
import type { Upstream } from "../../core/runs/task.js";
import { notReadyVersion } from "../../core/staleness/staleness.js";
import { ignoreRemoved } from "../../storage/records/trimmed-records.js";
import { present, TaskError } from "../../util/errors.js";
import { type ReadySource, SourceReader } from "../sources/source-reader.js";
import { asUpstream, isSkipped, isTableOfDaysOff } from "../sources/source-values.js";
import type { Actions, SchedulerServices } from "./actions.js";
import { failedSubmission, prepareSubmission, type SubmitContext } from "./submission.js";

/** The deadline of a source with no timeout. It must be a valid date. */
const neverMs = Date.UTC(9999, 0, 1);

export class SourceWait {
  /** The position in each source's window where the last check stopped. */
  private readonly hints = new Map<string, number>();
  /** When the node goes on without the sources that the last check missed. It is Infinity if it needs one of them. */
  private goesOnAtMs = Infinity;

  constructor(
    private readonly services: SchedulerServices,
    private readonly actions: Actions,
    private readonly context: SubmitContext,
    private readonly node: Node,
    /** Called when the node starts to only wait, which may free the run's admission. */
    private readonly onWaiting: () => void,
  ) {}

  /** Checks the sources, and advances the task state from `revision` as soon as there is something new to store. */
  begin(revision: number): Cancel {
    const { records, platform, background, feed, turns, sourceChecks, once } = this.services;
    const { view } = this.context;
    const waiting = view.openTaskStateOf(this.node);
    const task = this.actions.task(this.node);
    let cleanUps: Cancel[] = [];
    let state: "checking" | "stale" | "waiting" | "over" = "checking";
    const cleanUp = (): void => {
      for (const cancel of cleanUps) cancel();
      cleanUps = [];
    };
    const wake = (): void => {
      if (state === "checking") state = "stale";
      else if (state === "waiting") background.run(check());
    };
    const check = async (): Promise<void> => {
      cleanUp();
      state = "checking";
      const watchRecord = (key: string): void => void (state !== "over" && cleanUps.push(feed.onChange(key, wake)));
      const reader = new SourceReader({ records, platform }, view.graph, watchRecord);
      const taskState = await sourceChecks.spend(1, () => this.nextState(waiting, reader)).catch(ignoreRemoved);
      const after: string = state;
      if (after === "over") return;
      if (!taskState) return check();
      const isSame =
        taskState.state === "waiting" &&
        waiting?.state === "waiting" &&
        taskState.reason === waiting.reason &&
        taskState.until_ms === waiting.until_ms;
      if (!isSame) return void (await turns.write(task, revision, taskState, view));
      if (after === "stale") return check();
      state = "waiting";
      cleanUps.push(
        this.actions.countAsWaiting(task),
        platform.clock.after(taskState.until_ms - platform.clock.now(), wake),
      );
      if (once && this.goesOnAtMs < Infinity) {
        const wait = { untilMs: this.goesOnAtMs };
        once.optionalWaits.add(wait);
        cleanUps.push(() => once.optionalWaits.delete(wait));
      }
      this.onWaiting();
    };
    background.run(check());
    return () => {
      state = "over";
      cleanUp();
    };
  }

  /** Returns how long to wait for a source. A run that has gone without an optional one does not wait for it again. */
  private patienceMs({ id, timeout, isOptional }: AssetSource): number {
    if (!isOptional) return timeout?.ms ?? Infinity;
    const { view } = this.context;
    const wentWithout = (node: Node): boolean => {
      const record = view.storedRecordOf(node)?.value;
      return record?.run === view.ref.id && record.fingerprint?.sources?.[id] === notReadyVersion;
    };
    return timeout && !view.graph.nodes.some(wentWithout) ? timeout.ms : 0;
  }

  private async nextState(waiting: TaskState | undefined, reader: SourceReader): Promise<TaskState> {
    const { node, context, hints } = this;
    const { records, platform } = this.services;
    const { view } = context;
    const progress = submittedProgress(view, node);
    const sinceMs = waiting?.first_started_at_ms ?? platform.clock.now();
    const ready = new Map<AssetSource, ReadySource>();
    let reason: string | undefined;
    let until_ms = neverMs;
    this.goesOnAtMs = 0;
    try {
      for (const source of node.sources) {
        const { name, timeout, isOptional } = source;
        const status = await reader.status(source, view.ref, hints.get(name));
        if (!("problem" in status)) {
          ready.set(source, status);
          continue;
        }
        const { problem, isGone, position } = status;
        hints.set(name, position);
        if (isGone) {
          const mend = `start that run again${readsWhatIsMade(source) ? ', or "forget" it to go without it' : ""}`;
          throw new TaskError(`its source ${name} is gone: ${problem}; ${mend}, and rerun this node`);
        }
        const deadlineMs = sinceMs + this.patienceMs(source);
        if (deadlineMs <= platform.clock.now()) {
          if (isOptional) continue;
          throw new TaskError(`its source ${name} was not ready within ${timeout?.text}: ${problem}`);
        }
        until_ms = Math.min(until_ms, deadlineMs);
        this.goesOnAtMs = Math.max(this.goesOnAtMs, isOptional ? deadlineMs : Infinity);
        reason ??= `the ${isOptional ? "optional " : ""}source ${name}: ${problem}`;
      }
      if (reason)
        return { state: "waiting", ...progress, first_started_at_ms: sinceMs, for: "source", until_ms, reason };
      const sources: Upstream[] = [];
      for (const source of node.sources) {
        const status = ready.get(source);
        const isOff = status && (await isTableOfDaysOff(reader, node, source, status));
        if (!status || isOff || (source.isOptional && isSkipped(source, status))) {
          const { asAbsent } = await import("../sources/absent-source.js");
          sources.push(await asAbsent(records, reader, view.ref, node, source, status?.version ?? notReadyVersion));
          continue;
        }
        const producer = present(await reader.producerOf(source), "a ready source's producer");
        sources.push(await asUpstream(records, view.ref.id, node, source, status, producer));
      }
      return await prepareSubmission(context, node, sources);
    } catch (error) {
      if (!(error instanceof TaskError)) throw error;
      return failedSubmission(context, progress, error);
    }
  }
}
