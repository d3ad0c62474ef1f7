// The two kinds of conversion from format 1. Each must be safe to repeat, also on what it has converted. Programs that
// watch a key under `swale.` take a rewrite for news, so those records are left alone where possible.

import type { AppContext } from "../features/context.js";
import type { Entry } from "../storage/contract/records.js";

/** Converts one record at a time. After a kill, it goes on from the page that it had reached. */
export interface RecordStep {
  /** Names the step in the progress of a migration. */
  readonly name: string;
  /** The keys of the records to convert. */
  readonly pattern: string;
  /** Returns the record's new text, or undefined to leave it. It may also write other records and blobs. */
  convert(entry: Entry, app: AppContext): string | undefined | Promise<string | undefined>;
}

/** Works on the whole store. After a kill, it starts again. */
export interface StoreStep {
  readonly name: string;
  /** `checkpoint` must be awaited after each page that is read. It throws if the step has to stop. */
  run(app: AppContext, checkpoint: () => Promise<void>): Promise<void>;
}

export type Step = RecordStep | StoreStep;
