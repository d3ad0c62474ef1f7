// Applies the ticks of `current` schedules that found their run active. Such a tick waits in a record, which later
// ticks overwrite, until the run finishes.

import type { RunName } from "../../core/records/records.js";
import { keyPatterns, parseStoreKey, runLabel, storeKeys } from "../../core/records/store-keys.js";
import { UserError } from "../../util/errors.js";
import { formatTime } from "../../util/time/duration.js";
import { ownAssets } from "../assets/owners.js";
import type { JobContext } from "../job-context.js";
import { graphRecord } from "../publishing/published.js";
import { applyDemand } from "./apply-ticks.js";

export class WaitingTicks {
  private readonly waiting = new Set<string>();

  constructor(private readonly context: JobContext) {}

  async start(): Promise<void> {
    const { records, signal, background } = this.context;
    const watch = await records.waiting.watch(
      { pattern: keyPatterns.waiting, from: "current", signal },
      ({ key, op }) => {
        const parsed = parseStoreKey(key);
        if (op === "delete" || parsed.kind !== "waiting") return void this.waiting.delete(key);
        this.waiting.add(key);
        // The run may have finished before the record was written.
        this.runSettled({ graph: parsed.graph, partition: parsed.partition });
      },
    );
    background.run(watch.done);
  }

  runSettled(name: RunName): void {
    if (this.waiting.size === 0 || !this.waiting.has(storeKeys.waiting(name))) return;
    const logError = (error: unknown): void => {
      if (!(error instanceof UserError)) throw error;
      this.context.log(
        "error",
        "firing_failed",
        `the firing that waited for ${runLabel(name)} failed: ${error.message}`,
        { ...name },
      );
    };
    this.context.background.run(this.release(name).catch(logError));
  }

  private async release(name: RunName): Promise<void> {
    const { context } = this;
    const { records, log } = context;
    const tick = await records.waiting.get(storeKeys.waiting(name));
    if (!tick) return;
    const record = (await graphRecord(context, name.graph))?.value;
    if (record?.schedule?.current && !record.paused) {
      const definition = { hash: record.definition, graph: await records.definitions.get(record.definition) };
      await ownAssets(context, definition.graph, false);
      const result = await applyDemand(context, definition, {
        ...name,
        atMs: tick.value.at_ms,
        kind: "current",
        isOwn: true,
      });
      if (result === "busy") return;
      const at = formatTime(tick.value.at_ms);
      if (result === "made")
        log("info", "fired", `fired ${runLabel(name)} for ${at}, once its run had settled`, { ...name, at });
    }
    await records.waiting.delete(tick.key, { expect: tick.revision, sync: false });
  }
}
