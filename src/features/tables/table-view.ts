// Puts an asset's checked tables together as one, and says which partitions it lacks and why.

import { join } from "node:path";
import { nodeProducingId } from "../../core/graph/graph.js";
import { shownPartition } from "../../core/partitions/partition-keys.js";
import { combine, hasNoRows, labelColumns } from "../../core/tables/combine.js";
import type { Column, LocalTable, StoredTable } from "../../core/tables/description.js";
import { noPlaceForTables } from "../../core/tables/ports.js";
import { checkedVersionOf } from "../../engine/sources/checked-version.js";
import { skippedResult } from "../../engine/sources/source-partition.js";
import { loadOutput } from "../../storage/records/blob-values.js";
import type { Records } from "../../storage/records/records.js";
import { tableFilesOf } from "../../storage/records/tables.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { pushTo } from "../../util/collections/get-or-create.js";
import { TaskError, UserError } from "../../util/errors.js";
import { clauses, someOf } from "../../util/text.js";
import type { AppContext } from "../context.js";
import { wasRemoved } from "./keep.js";
import { isRegular, newestTable, type Periods, partitionsOf, type TableAsset } from "./table-asset.js";

/** A partition whose latest result a view does not show. */
export interface Gap {
  readonly partition: string;
  readonly kind: "older" | "left_out" | "removed";
  readonly reason: string;
}

export interface Selection extends Periods {
  /** Narrows the partitions down, before any of their records is read. */
  pick?(partitions: readonly string[]): Promise<readonly string[]> | readonly string[];
  /** True if `from` and `to` are a name, whose partitions are read although they are not regular. */
  readonly isNamed?: boolean;
  /** Gives the view the columns of every partition, and not only of those that it reads and of the newest. */
  readonly hasAllColumns?: boolean;
}

export interface ViewPart {
  readonly path: string;
  readonly partition?: string;
  readonly key?: string;
  /** The columns that the file has. */
  readonly columns: readonly Column[];
}

export interface TableView {
  readonly asset: TableAsset;
  readonly table: LocalTable;
  readonly parts: readonly ViewPart[];
  readonly gaps: readonly Gap[];
  /** Lets a cache drop the files. */
  release(): void;
}

type Tables = (readonly [partition: string, StoredTable])[];

const atOnce = 64;
const notRegular = "it has a name of its own, or is not among the partitions that the graph has now";

/** Explains a run that has no result for the asset, unless the asset has no rows there by right. */
async function gapInRun(records: Records, { id, graph, node }: TableAsset, partition: string): Promise<Gap[]> {
  const name = { graph: graph.name, partition };
  const run = await records.getRun(name);
  const definition = run && (await records.definitions.tryGet(run.definition));
  const own = definition ? nodeProducingId(definition, id) : node;
  if (!run || !own) return [];
  if (run.state === "expired") {
    const reason = node.keepMs === undefined ? "its run has expired" : 'its run has expired, past the asset\'s "keep"';
    return [{ partition, kind: "removed", reason }];
  }
  if (await skippedResult(records, name, run, own)) return [];
  const reason = run.state === "active" ? "it has yet to be made" : "its run ended without making it";
  return [{ partition, kind: "left_out", reason }];
}

async function readPartition(records: Records, asset: TableAsset, partition: string) {
  const { result, tables, reason } = await checkedVersionOf(records, asset.id, partition);
  const gap = (kind: Gap["kind"], text: string) => ({ tables, gaps: [{ partition, kind, reason: text }] });
  if (reason !== undefined) return gap(tables.length > 0 ? "older" : "left_out", reason);
  if (!result || tables.length > 0) return { tables, gaps: [] };
  if (result.marked) return gap("left_out", "it was marked as succeeded, without a table");
  const isEmpty = hasNoRows(await loadOutput(records.blobs, result));
  return isEmpty ? { tables, gaps: [] } : gap("left_out", "its output is not a table");
}

async function readTables(records: Records, asset: TableAsset, selection: Selection) {
  const { made, all } = await partitionsOf(records, asset, selection);
  const isWanted = (partition: string): boolean => selection.isNamed === true || isRegular(asset, partition);
  const wanted = all.filter(isWanted);
  const picked = selection.pick ? await selection.pick(wanted) : wanted;
  const isWhole = !selection.pick && selection.from === undefined && selection.to === undefined;
  const others = isWhole ? [...made].filter((partition) => !isWanted(partition)) : [];
  const found = await mapConcurrently(
    picked,
    async (partition) =>
      made.has(partition)
        ? { partition, ...(await readPartition(records, asset, partition)) }
        : { partition, tables: [], gaps: await gapInRun(records, asset, partition) },
    atOnce,
  );
  return {
    tables: found.flatMap(({ partition, tables }): Tables => tables.map((table) => [partition, table])),
    gaps: [
      ...found.flatMap(({ gaps }) => gaps),
      ...others.map((partition): Gap => ({ partition, kind: "left_out", reason: notRegular })),
    ],
  };
}

/** Adds the columns of tables that are not read, before the labels. They are null, and so cannot clash. */
function withColumnsOf(asset: TableAsset, columns: readonly Column[], others: readonly StoredTable[]): Column[] {
  const known = new Set(columns.map(({ name }) => name.toLowerCase()));
  const added = others
    .flatMap((table) => table.columns)
    .filter(({ name }) => !known.has(name.toLowerCase()) && known.add(name.toLowerCase()));
  return columns.toSpliced(columns.length - labelColumns(asset).length, 0, ...added);
}

/** Describes gaps, with one line for each reason. */
export function describeGaps({ name, hasTimes, hasKeys }: TableAsset, gaps: readonly Gap[]): string[] {
  const verbs = { older: "is an older version", left_out: "is left out", removed: "was removed" };
  const groups = new Map<string, Gap[]>();
  for (const gap of gaps) pushTo(groups, `${verbs[gap.kind]}: ${gap.reason}`, gap);
  return Array.from(groups, ([text, group]) => {
    const partitions = group.map(({ partition }) => shownPartition(partition));
    const last = partitions.length > 10 ? `, up to ${partitions.at(-1)},` : "";
    const isOnly = !hasTimes && !hasKeys && partitions.join() === "none";
    return `${name} ${isOnly ? "" : `in ${someOf(partitions, 10)}${last} `}${text}`;
  });
}

function combined(asset: TableAsset, tables: Tables) {
  try {
    return combine(tables, asset);
  } catch (error) {
    throw error instanceof TaskError ? new UserError(`cannot read ${asset.name}: ${error.message}`) : error;
  }
}

/** Brings the files of some of an asset's partitions to this machine. @throws UserError if the asset has no table. */
export async function openView(app: AppContext, asset: TableAsset, selection: Selection): Promise<TableView> {
  const { records } = app;
  const { tables, gaps } = await readTables(records, asset, selection);
  const others = selection.hasAllColumns
    ? (await readTables(records, asset, {})).tables.map(([, table]) => table).reverse()
    : selection.isNamed
      ? []
      : ((await newestTable(records, asset))?.tables ?? []);
  if (tables.length === 0 && others.length === 0)
    throw new UserError(clauses(`the asset ${asset.name} has no table to read`, ...describeGaps(asset, gaps)));
  const files = await tableFilesOf(app);
  if (!files) throw new UserError(noPlaceForTables);
  const { missing, release } = await files.fetch(tables.map(([, table]) => table));
  try {
    const gone = new Set(missing);
    const lacking = new Map(
      tables.flatMap(([partition, { file }]) => (gone.has(file) ? [[partition, file] as const] : [])),
    );
    const removedGap = async ([partition, file]: [string, string]): Promise<Gap> => {
      const reason = wasRemoved(await records.getRun({ graph: asset.graph.name, partition }), file)
        ? 'it was older than the asset\'s "keep"'
        : `its file is missing from ${files.location}, or damaged; rerun it, or restore a backup`;
      return { partition, kind: "removed", reason };
    };
    const kept = tables.filter(([partition]) => !lacking.has(partition));
    const whole = combined(asset, kept);
    const parts = whole.parts.map(({ file, partition, key }) => ({ path: join(files.folder, file), partition, key }));
    return {
      asset,
      table: { ...whole, columns: withColumnsOf(asset, whole.columns, others), parts },
      parts: parts.map((part, at) => ({ ...part, columns: kept[at]?.[1].columns ?? [] })),
      gaps: [
        ...gaps.filter(({ partition }) => !lacking.has(partition)),
        ...(await mapConcurrently([...lacking], removedGap, atOnce)),
      ],
      release,
    };
  } catch (error) {
    release();
    throw error;
  }
}
