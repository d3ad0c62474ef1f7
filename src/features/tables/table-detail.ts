// What an asset's page shows of its table from the records alone: its columns, when they changed, and its versions.

import { resolvePartition } from "../../core/partitions/partition.js";
import { partitionKeyOf, shownPartition } from "../../core/partitions/partition-keys.js";
import type { NodeRecord } from "../../core/records/records.js";
import { sha256 } from "../../core/runs/ids.js";
import { type ColumnChanges, columnChanges, hasChanges } from "../../core/tables/column-changes.js";
import { combinedShape, mergeColumns } from "../../core/tables/combine.js";
import type { Column, StoredTable, TableShape } from "../../core/tables/description.js";
import { checkedVersionOf, versionsOf } from "../../engine/sources/checked-version.js";
import type { Records } from "../../storage/records/records.js";
import { NotFoundError } from "../../util/errors.js";
import { clauses } from "../../util/text.js";
import { formatTime } from "../../util/time/duration.js";
import type { AppContext } from "../context.js";
import { latestPartitions, newestTable, type TableAsset } from "./table-asset.js";

export interface TableVersion {
  readonly partition: string;
  readonly made_at: string;
  readonly rows: number;
}

export interface SchemaChange extends TableVersion, ColumnChanges {}

export interface TableDetail extends TableVersion {
  /** Identifies the table's columns and rows. */
  readonly id: string;
  readonly bytes: number;
  readonly columns: readonly Column[];
  /** Why this is not the partition's latest result. */
  readonly reason: string | undefined;
  /** The changes that led to these columns, newest first: in this partition's versions, then in earlier periods. */
  readonly changes: readonly SchemaChange[];
  /** The earliest period that was searched for changes, if there are more before it. */
  readonly searched_to: string | undefined;
  /** This partition's versions that the store still has, checked or not, oldest first. */
  readonly versions: readonly TableVersion[];
}

export interface AssetTable {
  /** Absent if the asset has no table that has passed its checks. */
  readonly table: TableDetail | undefined;
}

interface Made {
  readonly partition: string;
  readonly result?: NodeRecord;
  readonly tables: readonly StoredTable[];
}

/** How far back changes are searched for: in periods, and in the partitions of all keys. */
const searchedMax = { periods: 400, partitions: 20_000 };
const versionsMax = 120;

/** Returns the tables of a node's members as one. @throws TaskError if their types clash. */
export const shapeOf = (tables: readonly StoredTable[]): TableShape =>
  combinedShape(tables, mergeColumns(tables.map((table, at) => [`member ${at}`, table])));

const shownVersion = ({ partition, result, tables }: Made): TableVersion => ({
  partition,
  made_at: formatTime(result?.terminated_at_ms ?? 0),
  rows: tables.reduce((sum, { rows }) => sum + rows, 0),
});

function changeBetween(before: Made, after: Made): SchemaChange[] {
  const columnsOf = ({ tables }: Made) => tables.flatMap(({ columns }) => columns);
  const changes = columnChanges(columnsOf(before), columnsOf(after));
  return hasChanges(changes) ? [{ ...shownVersion(after), ...changes }] : [];
}

const changesIn = (newestFirst: readonly Made[]): SchemaChange[] =>
  newestFirst.slice(1).flatMap((before, at) => changeBetween(before, newestFirst[at] as Made));

/** Returns the checked tables of the same key in earlier periods, latest first. */
async function earlierPeriods(records: Records, asset: TableAsset, shown: string) {
  const found: Made[] = [];
  let [periods, partitions] = [0, 0];
  for await (const partition of asset.hasTimes ? latestPartitions(records, asset, shown) : []) {
    if (++partitions > searchedMax.partitions || periods === searchedMax.periods)
      return { found, searchedTo: found.at(-1)?.partition ?? shown };
    if (partition === shown || partitionKeyOf(partition) !== partitionKeyOf(shown)) continue;
    periods++;
    const version = await checkedVersionOf(records, asset.id, partition);
    if (version.tables.length > 0) found.push({ ...version, partition });
  }
  return { found, searchedTo: undefined };
}

/** Returns a partition's checked table, or else the newest, if there is one. @throws NotFoundError for a partition */
export async function chosenTable({ records }: AppContext, asset: TableAsset, typed: string | undefined) {
  if (typed === undefined) return newestTable(records, asset);
  const partition = resolvePartition(typed, asset.partitioning);
  const version = await checkedVersionOf(records, asset.id, partition);
  if (version.tables.length > 0) return { ...version, partition };
  throw new NotFoundError(clauses(`${asset.name} has no table in ${shownPartition(partition)}`, version.reason));
}

/** @throws NotFoundError */
export async function tableDetail(app: AppContext, asset: TableAsset, typed: string | undefined): Promise<AssetTable> {
  const shown = await chosenTable(app, asset, typed);
  if (!shown) return { table: undefined };
  const { partition, tables, reason, result } = shown;
  const { bytes, columns } = shapeOf(tables);
  const versions = (await versionsOf(app.records, asset.id, partition)).flatMap((each) =>
    each.tables.length > 0 && !each.result.restored && !each.result.reused && !each.result.amendment
      ? { ...each, partition }
      : [],
  );
  const own = versions.filter((each) => each.result.terminated_at_ms <= (result?.terminated_at_ms ?? 0));
  const { found, searchedTo } = await earlierPeriods(app.records, asset, partition);
  return {
    table: {
      ...shownVersion(shown),
      id:
        tables.length === 1
          ? (tables[0]?.$table ?? "")
          : sha256(tables.map(({ $table }) => $table).join()).slice(0, 32),
      bytes,
      columns,
      reason,
      changes: [...changesIn(own), ...changesIn([own.at(-1) ?? shown, ...found])],
      searched_to: searchedTo,
      versions: versions.slice(0, versionsMax).reverse().map(shownVersion),
    },
  };
}
