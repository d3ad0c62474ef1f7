// Applies the steps to the store's records, a page at a time.

import { sleep } from "../core/platform.js";
import type { AppContext } from "../features/context.js";
import { LostError, StoreError } from "../storage/contract/errors.js";
import type { Entry } from "../storage/contract/records.js";
import { mapConcurrently } from "../util/async/map-concurrently.js";
import type { Position } from "./progress.js";
import type { RecordStep } from "./step.js";
import { steps } from "./steps.js";

/** Leaves a record that is malformed, or whose blob is lost, as it is. It must not hold up the rest of the store. */
async function convertOne(app: AppContext, step: RecordStep, entry: Entry): Promise<string | undefined> {
  try {
    return await step.convert(entry, app);
  } catch (error) {
    const isMalformed = (error instanceof StoreError ? error.cause : error) instanceof SyntaxError;
    if (!isMalformed && !(error instanceof LostError)) throw error;
    return undefined;
  }
}

/** Converts a page, and returns the present values of the records that changed meanwhile. */
async function convertPage(app: AppContext, step: RecordStep, page: readonly Entry[]): Promise<Entry[]> {
  const { records } = app;
  const writes = (
    await mapConcurrently(page, async (entry) => {
      const value = (await convertOne(app, step, entry)) ?? entry.value;
      return value === entry.value ? [] : { key: entry.key, value, expect: entry.revision };
    })
  ).flat();
  // The next write of the progress makes these durable.
  const results = writes.length > 0 ? await records.commit(writes, { sync: false }) : [];
  const changed = writes.filter((_, at) => typeof results[at] !== "number");
  return (await mapConcurrently(changed, ({ key }) => records.raw.get(key))).filter((entry) => entry !== undefined);
}

/**
 * Converts all records, or those from `start` on. `onPage` is awaited between reading a page and writing it, so if it
 * confirms that the migration is still this process's, no record of the new format is ever converted.
 */
export async function convertRecords(
  app: AppContext,
  start?: Position,
  onPage?: (position: Position) => Promise<void>,
): Promise<void> {
  const first = steps.findIndex(({ name }) => name === start?.step);
  for (const step of steps.slice(Math.max(first, 0))) {
    const checkpoint = async (from?: string): Promise<void> => {
      // A folder answers at once, and heartbeats, signals and health checks need their turn.
      await sleep(app.platform.clock, 0);
      await onPage?.({ step: step.name, from });
    };
    if ("run" in step) {
      await checkpoint();
      await step.run(app, () => checkpoint());
      continue;
    }
    for await (const page of app.records.raw.scan(step.pattern, step.name === start?.step ? start.from : undefined)) {
      for (let left: Entry[] = page; left[0]; left = await convertPage(app, step, left)) await checkpoint(left[0].key);
    }
  }
}
