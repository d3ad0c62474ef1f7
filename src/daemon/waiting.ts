// Applies the ticks of `current` schedules that found their run active. Such a tick waits in a record, which later
// ticks overwrite, until the run finishes.
import { ownAssets } from "../control/owners.js";
import { graphRecord } from "../control/published.js";
import { formatTime } from "../model/duration.js";
import { UserError } from "../model/errors.js";
import { keys, parseKey, patterns, runLabel } from "../model/keys.js";
import type { RunName } from "../model/records.js";
import type { Context } from "./context.js";
import { applyDemand } from "./firing.js";

export class WaitingFirings {
  private readonly waiting = new Set<string>();

  constructor(private readonly context: Context) {}

  async start(): Promise<void> {
    const { records, signal, background } = this.context;
    const watch = await records.waiting.watch({ pattern: patterns.waiting, from: "current", signal }, ({ key, op }) => {
      const parsed = parseKey(key);
      if (op === "delete" || parsed.kind !== "waiting") return void this.waiting.delete(key);
      this.waiting.add(key);
      // The run may have finished before the record was written.
      this.runSettled({ graph: parsed.graph, partition: parsed.partition });
    });
    background.run(watch.done);
  }

  runSettled(name: RunName): void {
    if (this.waiting.size === 0 || !this.waiting.has(keys.waiting(name))) return;
    const tell = (error: unknown): void => {
      if (!(error instanceof UserError)) throw error;
      this.context.log(
        "error",
        "firing_failed",
        `the firing that waited for ${runLabel(name)} failed: ${error.message}`,
        { ...name },
      );
    };
    this.context.background.run(this.release(name).catch(tell));
  }

  private async release(name: RunName): Promise<void> {
    const { context } = this;
    const { records, log } = context;
    const firing = await records.waiting.get(keys.waiting(name));
    if (!firing) return;
    const record = (await graphRecord(context, name.graph))?.value;
    if (record?.schedule?.current && !record.paused) {
      const definition = { hash: record.definition, graph: await records.definitions.get(record.definition) };
      await ownAssets(context, definition.graph, false);
      const result = await applyDemand(context, definition, {
        ...name,
        atMs: firing.value.at_ms,
        kind: "current",
        isOwn: true,
      });
      if (result === "busy") return;
      const at = formatTime(firing.value.at_ms);
      if (result === "made")
        log("info", "fired", `fired ${runLabel(name)} for ${at}, once its run had settled`, { ...name, at });
    }
    await records.waiting.delete(firing.key, { expect: firing.revision, ordered: true });
  }
}
