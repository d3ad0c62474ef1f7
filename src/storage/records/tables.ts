// Finds a store's tables, and removes the files that no result names.

import { isAbsolute, join } from "node:path";
import type { Node } from "../../core/graph/graph.js";
import type { Platform } from "../../core/platform.js";
import type { RunName, RunRecord, StoredOutput } from "../../core/records/records.js";
import { keyPatterns, parseStoreKey, storeKeys } from "../../core/records/store-keys.js";
import { definitionsOf } from "../../core/runs/definitions.js";
import type { RunView } from "../../core/runs/run-view.js";
import { storedFilesIn, type TableFile } from "../../core/tables/description.js";
import {
  type ListedFile,
  nodeInFileName,
  type TableFiles,
  type TablesRecord,
  writerOf,
} from "../../core/tables/ports.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { ignoring, UserError } from "../../util/errors.js";
import { shellWord } from "../../util/text.js";
import { loadMarks, loadOutput } from "./blob-values.js";
import { lastingName } from "./graph-naming.js";
import type { Records } from "./records.js";
import { resultKeysOf } from "./result-keys.js";

export interface TablesContext {
  readonly records: Records;
  readonly platform: Pick<Platform, "openTables" | "disk">;
}

/** Returns where a store keeps its tables unless it is told otherwise. A store on a server has none. */
export const ownTablesLocation = ({ location, kind }: Records): string | undefined =>
  kind === "bucket" ? `${location}/tables` : isAbsolute(location) ? join(location, "tables") : undefined;

export async function tableFilesAt(
  { records, platform }: TablesContext,
  place: TablesRecord | undefined,
): Promise<TableFiles | undefined> {
  if (place?.location !== undefined) return platform.openTables?.(`${place.location}/${place.id}`, false);
  const own = ownTablesLocation(records);
  return own === undefined ? undefined : platform.openTables?.(own, true);
}

const placeOf = async ({ records, platform }: TablesContext): Promise<TablesRecord | undefined> =>
  platform.openTables && records.tables.read(storeKeys.tables);

/** Returns where the store's tables lie, or undefined for a store on a server that has not been told. */
export const tableFilesOf = async (context: TablesContext): Promise<TableFiles | undefined> =>
  tableFilesAt(context, await placeOf(context));

/** Returns where tasks write their tables. @throws UserError while they are being moved. */
export async function tableFilesToWrite(context: TablesContext): Promise<TableFiles | undefined> {
  const place = await placeOf(context);
  if (place?.moving_to === undefined) return tableFilesAt(context, place);
  throw new UserError(
    `the store's tables are being moved; wait, or if that was cut off, repeat "freshet tables ${shellWord(place.moving_to)}"`,
  );
}

/** Returns what tells a store's folder or prefix from a copy of it. */
export const storeIdentityOf = ({ records: { location, kind }, platform }: TablesContext): string | undefined =>
  kind === "bucket" ? location : isAbsolute(location) ? platform.disk.realPath(location) : undefined;

/** Checks whether a store was copied or moved after it chose its tables' location. Another may use them. */
export const mayShareTables = (context: TablesContext, place: TablesRecord | undefined): boolean =>
  place?.location !== undefined && place.store !== undefined && place.store !== storeIdentityOf(context);

/** Returns the store's tables, unless it must not remove any. */
export async function tableFilesToRemove(context: TablesContext): Promise<TableFiles | undefined> {
  const place = await placeOf(context);
  return mayShareTables(context, place) ? undefined : tableFilesAt(context, place);
}

/** Returns the files of the tables in an output that is not trimmed. @throws LostError */
export const filesNamedBy = async ({ blobs }: Records, stored: StoredOutput | undefined): Promise<TableFile[]> =>
  storedFilesIn(stored?.output_blob?.has_tables ? await loadOutput(blobs, stored) : stored?.output);

export interface RunTables {
  /** The files that results name, each with the id of its node. */
  readonly named: ReadonlyMap<string, string>;
  /** Checks whether no result names a file or ever will. The file must have been listed before this was read. */
  isStray(file: string): boolean;
}

/** Reads which files a run's results name. The run may be active. @throws LostError */
export async function readRunTables(records: Records, name: RunName, run: RunRecord): Promise<RunTables> {
  const { taskStates, outcomes, blobs } = records;
  const [named, busy] = [new Map<string, string>(), new Set<string>()];
  const add = async (node: string, stored: StoredOutput): Promise<void> => {
    for (const { file } of await filesNamedBy(records, stored)) named.set(file, node);
  };
  // An output moves from a mark to a task state, to a head and on to the history, so this order cannot miss one.
  if (run.marks) for (const [node, mark] of await loadMarks(blobs, run.marks)) await add(node, mark);
  for await (const page of taskStates.scan(keyPatterns.taskStates(run.id))) {
    for (const { key, value } of page) {
      const task = parseStoreKey(key);
      if (task.kind !== "task_state") continue;
      if (value.state === "ended") await add(task.node, value);
      // Even a finished run may have an attempt under way, as of a node that its present definition lacks.
      else if (value.state !== "idle") busy.add(nodeInFileName(task.node));
    }
  }
  const latest = await records.getRun(name);
  const definitions = [run, ...(latest?.id === run.id ? [latest] : [])].flatMap(definitionsOf);
  const addHead = async (key: string): Promise<void> => {
    const head = await outcomes.read(key);
    if (head?.run === run.id) await add(head.node, head);
  };
  await mapConcurrently(
    [...(await resultKeysOf(records, { ...name, definitions: [...new Set(definitions)] }))],
    addHead,
    64,
  );
  for await (const page of outcomes.scan(keyPatterns.history(run.id)))
    for (const { value } of page) await add(value.node, value);
  return {
    named,
    isStray(file) {
      const writer = writerOf(file);
      return writer !== undefined && writer.epoch <= run.epoch && !busy.has(writer.node) && !named.has(file);
    },
  };
}

export const namesOf = (files: readonly ListedFile[]): string[] => files.map(({ file }) => file);

/** Removes the files of a run's killed and overtaken attempts, once it has finished. Retention repeats a failure. */
export async function collectTablesOf(context: TablesContext, view: RunView): Promise<void> {
  const { graph, ref, run } = view;
  const isPlain = (node: Node): boolean => {
    const record = view.recordOf(node);
    return !node.each && record?.status === "succeeded" && !record.skipped && record.attempts === 1;
  };
  // Most runs leave nothing behind, and a listing costs a request.
  if (!context.platform.openTables || (run.epoch === 0 && graph.nodes.every(isPlain))) return;
  const collect = async (): Promise<void> => {
    const files = await tableFilesToRemove(context);
    const listed = await files?.list(ref.id);
    if (!files || !listed?.length) return;
    const { isStray } = await readRunTables(context.records, lastingName(context.records, ref), run);
    await files.remove(namesOf(listed).filter(isStray));
  };
  await collect().catch(ignoring(UserError));
}
