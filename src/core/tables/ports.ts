// What the engine needs in order to keep tables. It never reads their rows itself.

import type { StopSignal } from "../../util/async/stop-controller.js";
import { TaskError } from "../../util/errors.js";
import type { BatchPartition } from "../batches/range.js";
import type { LocalTable, StagedTable, StoredTable, TableFile, TableShape } from "./description.js";

/** Says where a store's tables lie, if not in its own folder. */
export interface TablesRecord {
  /** A folder or a URL. The files lie below it, under `id`. */
  readonly location?: string;
  /** Keeps this store's files apart from those of any other that was given the same location. */
  readonly id: string;
  /** The folder or URL of the store that chose the location. A copy of that store must not remove its files. */
  readonly store?: string;
  /** Set while the last files are copied to another location. No task may start meanwhile. */
  readonly moving_to?: string;
  /** The place before the last move, until its files have been removed. */
  readonly moved_from?: Pick<TablesRecord, "location" | "id">;
}

export type ListedFile = Omit<TableFile, "sha256">;

export const noPlaceForTables =
  'a store on a server has no folder of its own for tables; say where they lie, with "freshet tables LOCATION"';

/** Where a store's tables lie. A file is written once, and is invisible until a result names it. */
export interface TableFiles {
  /** A folder or a URL, for messages. */
  readonly location: string;
  /** The folder on this machine in which a task writes a file, and finds one that was fetched, under its name. */
  readonly folder: string;
  /** Makes a file that was written and synced in `folder` readable by every process. @throws UserError */
  publish(file: TableFile): Promise<void>;
  /**
   * Brings files into `folder`, and returns the names of those that are missing or damaged. The others stay there until
   * `release` is called. @throws UserError
   */
  fetch(files: readonly TableFile[]): Promise<{ readonly missing: readonly string[]; release(): void }>;
  /** Returns a file's content from the location itself, unchecked, or undefined if it is missing. @throws UserError */
  read(name: string): Promise<AsyncIterable<Uint8Array> | undefined>;
  /** Lists the files of one run, or of all. Other folders are left out, since they are a user's. @throws UserError */
  list(runId?: string): Promise<ListedFile[]>;
  /** Removes files. Their folder stays, since another attempt may be about to write there. @throws UserError */
  remove(names: readonly string[]): Promise<void>;
  /** Removes all that some runs have. @throws UserError */
  removeRuns(runIds: readonly string[]): Promise<void>;
  /** Makes the location ready for use, and checks that it takes writes. @throws UserError */
  prepare(): Promise<void>;
  /** Checks whether a file is missing or cut short. A location for which `list` is cheaper does not have this. */
  lacks?(file: TableFile): boolean;
  /** Returns a path at which a fetched file stays until the parent process ends. A folder needs no such thing. */
  lend?(path: string): string;
  /** Drops what an attempt wrote on this machine and did not publish. `start` is how its files' names start. */
  discard?(start: string): void;
  /** Drops the folders that attempts left on this machine. Call it only while none is running. */
  tidy?(): void;
}

export interface SealRequest extends StagedTable {
  /** Where the file belongs. It is moved or copied there if it lies elsewhere. */
  readonly target: string;
  /** The table that this one replaces, to compare it with. */
  readonly previous?: StoredTable & { readonly path: string };
  /** A regular expression for the text that the table may not hold. */
  readonly refused?: string;
}

export interface FoundText {
  readonly column: string;
  readonly text: string;
}

export interface Sealed extends TableShape {
  readonly sha256: string;
  /** True if it has the schema and the rows of the previous table. */
  readonly isIdentical: boolean;
  /** Set if it holds refused text. Its file has then been removed. */
  readonly found?: FoundText;
}

/** Says how the table of a batch becomes one file for each partition. */
export interface SplitPlan extends Pick<SealRequest, "refused"> {
  /** The column that dates the rows. */
  readonly by: string;
  readonly partitions: readonly BatchPartition[];
  readonly targets: readonly string[];
  readonly timezone: string;
  /** True if the partitions are shorter than a day. */
  readonly needsTimes: boolean;
  /** True for the rows that a check has found, which are only counted. */
  readonly isCheck: boolean;
}

export type SplitRequest = SplitPlan & StagedTable;

/** Works on table files, outside the engine's process. */
export interface TableWorker {
  /** Checks a file, syncs it and describes it. @throws TaskError */
  seal(request: SealRequest, cwd: string, signal: StopSignal): Promise<Sealed>;
  /** Writes the targets, unless it finds refused text. @throws TaskError */
  split(request: SplitRequest, cwd: string, signal: StopSignal): Promise<FoundText | null>;
  /** Writes a table of several parts as one file. @throws TaskError */
  merge(table: LocalTable, target: string, cwd: string, signal: StopSignal): Promise<void>;
}

/** Returns the path at which an attempt writes its Nth table. @throws TaskError if the store has no place for it. */
export function tablePath({ tableStart }: { readonly tableStart: string | undefined }, position: number): string {
  if (tableStart === undefined) throw new TaskError(noPlaceForTables);
  return `${tableStart}-${position}.parquet`;
}

const fileName = /^(\w+)\/(\d+)\.([\w-]+)[\w.-]*\.parquet$/;

/** Returns a node's id as its files' names have it. The whole id may be too long for a name. */
export const nodeInFileName = (nodeId: string): string => nodeId.slice(0, 64);

/** Returns the run, epoch and node of the attempt that wrote a file, or undefined for a name that no table has. */
export function writerOf(name: string): { runId: string; epoch: number; node: string } | undefined {
  const [, runId, epoch, node = ""] = fileName.exec(name) ?? [];
  return runId === undefined ? undefined : { runId, epoch: Number(epoch), node };
}
