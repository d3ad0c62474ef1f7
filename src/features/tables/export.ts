// Writes an asset's tables in Hive's layout, which other tools read as one table.

import { constants, existsSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { chmod, copyFile, mkdir } from "node:fs/promises";
import { basename, dirname, join, resolve, sep } from "node:path";
import { isDayOff } from "../../core/partitions/calendar.js";
import { boundsOf, edgePartition, normalizePartition, resolvePartition } from "../../core/partitions/partition.js";
import { partitionKeyOf, timeOf } from "../../core/partitions/partition-keys.js";
import type { Environment } from "../../core/platform.js";
import { randomId } from "../../core/runs/ids.js";
import { latestIn } from "../../core/schedules/timeline.js";
import { isWithin } from "../../core/staleness/file-names.js";
import { labelColumns } from "../../core/tables/combine.js";
import type { Column } from "../../core/tables/description.js";
import type { ReadingSession } from "../../execution/sql/reading/session.js";
import { makeFolder, pathKind, realPathOf } from "../../platform/folders.js";
import { tableFilesOf } from "../../storage/records/tables.js";
import { errorCode, UsageError, UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import type { AppContext } from "../context.js";
import type { TableAsset } from "./table-asset.js";
import type { Selection, TableView, ViewPart } from "./table-view.js";

export interface TypedSelection {
  readonly partition?: string;
  readonly from?: string;
  readonly to?: string;
  readonly key?: readonly string[];
}

/** Marks a folder as an export. Other tools pass over an empty file whose name starts with an underscore. */
const marker = "_FRESHET_EXPORT";
const exportedPath = /^(partition_start_*=[^/]+\/?)?(partition_key_*=[^/]+\/?)?(data_\d+\.parquet)?$/;
const nameBytesMax = 255;

/** Returns the partitions that a user's flags select. @throws UsageError */
export function selectionOf(app: AppContext, asset: TableAsset, typed: TypedSelection): Selection {
  const { graph, partitioning } = asset;
  const resolved = (text: string): string => (text === "latest" ? latestIn(graph, app.platform.clock.now()) : text);
  const one = typed.partition === undefined ? undefined : resolvePartition(typed.partition, partitioning);
  const ownKey = one === undefined ? undefined : partitionKeyOf(one);
  const keys = [...(typed.key ?? []), ...(ownKey ? [ownKey] : [])];
  if (keys.length > 0 && !asset.hasKeys) throw new UsageError(`${asset.name} has no partition keys`);
  const time = one === undefined ? undefined : resolved(timeOf(one));
  const among = (partitions: readonly string[]): string[] => {
    const known = new Set(partitions.map(partitionKeyOf));
    // Commas separate keys, unless they are part of one.
    const wanted = new Set(keys.flatMap((key) => (known.has(key) || key === ownKey ? key : key.split(","))));
    return partitions.filter(
      (each) =>
        (time === undefined || timeOf(each) === time) && (keys.length === 0 || wanted.has(partitionKeyOf(each) ?? "")),
    );
  };
  const pick = time !== undefined || keys.length > 0 ? among : undefined;
  if (time !== undefined) {
    const isNamed = asset.hasTimes ? !boundsOf(time, partitioning) || isDayOff(partitioning, time) : time !== "none";
    return { from: time, to: time, pick, isNamed };
  }
  const edge = (text: string | undefined, side: "first" | "last"): string | undefined =>
    text && edgePartition(resolved(normalizePartition(text)), partitioning, side);
  const [from, to] = [edge(typed.from, "first"), edge(typed.to, "last")];
  if (from && to && from > to) throw new UsageError(`--from is ${from}, which is after --to, ${to}`);
  return { from, to, pick };
}

const percent = (text: string): string =>
  Array.from(Buffer.from(text), (byte) => `%${byte.toString(16).toUpperCase().padStart(2, "0")}`).join("");

/** Escapes a value for a folder's name. Tools take two plain words for null, so those are escaped too. */
const escaped = (value: string): string =>
  value.replace(/[^\w.-]|\.$|^(?=null$|__HIVE_DEFAULT_PARTITION__$)./giu, percent);

/** Returns a part's folders. Their names have no underscore in front, since Arrow would pass over them. */
function foldersOf({ partition, key }: ViewPart, columns: readonly Column[]): string[] {
  const folder = (name: string, value: string | undefined): string[] => {
    if (value === undefined) return [];
    if (columns.some((column) => column.name.toLowerCase() === name)) return folder(`${name}_`, value);
    const text = `${name}=${escaped(value)}`;
    if (text.length <= nameBytesMax) return [text];
    throw new UserError(`the key ${quote(value)} is too long for a folder's name; choose the others with --key`);
  };
  return [...folder("partition_start", partition), ...folder("partition_key", key)];
}

/** Returns what a folder holds, if an export may take its place. @throws UserError */
function replaceableIn(folder: string, replaces: boolean, ignored?: string): string[] {
  if (pathKind(folder) === "file") throw new UserError(`${folder} is a file; give a new or empty folder`);
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => name !== ignored) : [];
  if (names.length === 0) return [];
  if (!names.includes(marker)) throw new UserError(`${folder} has other files in it; give a new or empty folder`);
  if (!replaces) throw new UserError(`${folder} holds an earlier export; add --replace, or give a new folder`);
  const paths = readdirSync(folder, { recursive: true, encoding: "utf8" });
  const other = paths.find((path) => path !== marker && path.split(sep)[0] !== ignored && !exportedPath.test(path));
  if (other !== undefined)
    throw new UserError(`${folder} also holds ${quote(other)}, which no export wrote; move that away`);
  return names;
}

/** @throws UserError if an export may not be written to a folder. */
export async function checkFolder(app: AppContext, folder: string, replaces: boolean): Promise<void> {
  const files = await tableFilesOf(app);
  if (files && isWithin(realPathOf(files.folder), join(realPathOf(resolve(folder)), marker)))
    throw new UserError(`${folder} is where the store keeps its own tables; give another folder`);
  replaceableIn(folder, replaces);
}

async function writeParts({ asset, table, parts }: TableView, root: string, env: Environment): Promise<void> {
  const columns = table.columns.slice(0, table.columns.length - labelColumns(asset).length);
  const fileMode = statSync(root).mode & 0o666;
  const counts = new Map<string, number>();
  let session: ReadingSession | undefined;
  try {
    for (const part of parts) {
      const folder = join(root, ...foldersOf(part, columns));
      const count = counts.get(folder) ?? 0;
      counts.set(folder, count + 1);
      if (count === 0 && folder !== root && !(await mkdir(folder, { recursive: true })))
        throw new UserError(
          `this disk does not tell the key ${quote(part.key ?? "")} from another that differs only in case; export each with --key`,
        );
      const target = join(folder, `data_${count}.parquet`);
      // Most tools take the schema from one file, so every file must have all columns.
      if (JSON.stringify(part.columns) === JSON.stringify(columns))
        await copyFile(part.path, target, constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL);
      else {
        session ??= await (await import("../../execution/sql/reading/session.js")).ReadingSession.open(env);
        await session.rewrite(part, columns, target);
      }
      await chmod(target, fileMode);
    }
  } finally {
    session?.close();
  }
  writeFileSync(join(root, marker), "");
}

/** Writes a view to a folder. The files appear there only once all are written. @throws UserError */
export async function exportView(
  { platform }: AppContext,
  view: TableView,
  typed: string,
  replaces: boolean,
): Promise<void> {
  if (view.parts.length === 0) throw new UserError(`${view.asset.name} has no table in those partitions`);
  const folder = resolve(typed);
  // A folder that exists stays, since it may be a mount or have rights of its own.
  const exists = existsSync(folder);
  const hidden = `.${basename(folder).slice(0, 100)}.freshet-${randomId(platform.random)}`;
  const staging = join(exists ? folder : dirname(folder), hidden);
  makeFolder(dirname(staging));
  await mkdir(staging);
  try {
    await writeParts(view, staging, platform.env);
    const old = replaceableIn(typed, replaces, hidden);
    if (!exists) return renameSync(staging, folder);
    for (const name of old) if (name !== marker) rmSync(join(folder, name), { recursive: true });
    for (const name of readdirSync(staging)) renameSync(join(staging, name), join(folder, name));
  } catch (error) {
    if (errorCode(error) !== "ENOTEMPTY") throw error;
    throw new UserError(`something else wrote to ${typed} meanwhile; give a new or empty folder`);
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}
