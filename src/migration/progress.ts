// A migration keeps its progress in the format record. Whoever last wrote that record is the only one who may go on.

import { storeKeys } from "../core/records/store-keys.js";
import { currentFormat } from "../storage/format.js";
import type { Records } from "../storage/records/records.js";

export interface BackupPlace {
  readonly host: string;
  readonly file: string;
  /** The name under which it is written. */
  readonly partial: string;
}

/** The step that is under way, and the first key that it may not have converted. */
export interface Position {
  readonly step: string;
  readonly from?: string;
}

export interface Progress {
  /** The heartbeat of the process that migrates. */
  readonly holder: string;
  /** The backup that is being written, or was. An empty store gets none. */
  readonly backup?: BackupPlace;
  /** Set once the backup is durable. No record is converted before that, and no backup is taken after it. */
  readonly is_backed_up?: true;
  readonly position?: Position;
}

/** Checks whether a migration is only that of an empty store, which is not worth a message. */
export const isOfEmptyStore = ({ backup, is_backed_up }: Progress): boolean => is_backed_up === true && !backup;

/** Another process has taken over the migration, since this one seemed dead. */
export class OvertakenError extends Error {}

export class ProgressRecord {
  constructor(
    private readonly records: Records,
    public value: Progress,
    private revision: number,
  ) {}

  /** Records progress. The record's `file` makes the older release refuse the store. @throws OvertakenError */
  async save(change: Partial<Progress> = {}, urgent = false): Promise<void> {
    const migration = { ...this.value, ...change };
    await this.write({ ...currentFormat, format: 1, migration }, urgent);
    this.value = migration;
  }

  finish(): Promise<void> {
    return this.write(currentFormat, false);
  }

  /** Gives the store back to the older release. */
  async abandon(): Promise<void> {
    await this.records.format.delete(storeKeys.format, { expect: this.revision, urgent: true });
  }

  private async write(record: object, urgent: boolean): Promise<void> {
    const write = this.records.raw.writeOf(storeKeys.format, JSON.stringify(record), this.revision);
    const [written] = await this.records.commit([write], { urgent });
    if (typeof written !== "number") throw new OvertakenError();
    this.revision = written;
  }
}
