// Puts a diff into words, which the terminal, Markdown and the web UI share.

import { groupBy } from "../../util/collections/get-or-create.js";
import type {
  AssetDiff,
  BranchDiff,
  DownstreamNodes,
  FailedCheck,
  PartitionDiff,
  RowChanges,
  TableDiff,
} from "./report.js";

export const digits = (count: number): string => count.toLocaleString("en");
export const counted = (count: number, noun: string): string => `${digits(count)} ${noun}${count === 1 ? "" : "s"}`;

const sum = (numbers: readonly number[]): number => numbers.reduce((all, each) => all + each, 0);

/** Checks for a partition with data that could not be compared, and so is in no total. */
const isUncompared = ({ change, error }: PartitionDiff): boolean => error !== undefined && /new|changed/.test(change);

export type RowCounts = Pick<RowChanges, "rows_added" | "rows_removed" | "rows_changed">;

/** Adds up the counts of the partitions whose rows were compared, if there are any. */
export function totalsOf(partitions: readonly PartitionDiff[]): RowCounts | undefined {
  const all = partitions.flatMap(({ table }) => table?.rows ?? []);
  const changed = all.flatMap(({ rows_changed }) => rows_changed ?? []);
  if (all.length === 0) return undefined;
  return {
    rows_added: sum(all.map(({ rows_added }) => rows_added)),
    rows_removed: sum(all.map(({ rows_removed }) => rows_removed)),
    rows_changed: changed.length > 0 ? sum(changed) : undefined,
  };
}

/** Returns "2 rows added, 1 changed", or nothing if no row differs. */
export function describeCounts({ rows_added, rows_removed, rows_changed = 0 }: RowCounts): string {
  return Object.entries({ added: rows_added, removed: rows_removed, changed: rows_changed })
    .filter(([, count]) => count > 0)
    .map(([verb, count], at) => `${at === 0 ? counted(count, "row") : digits(count)} ${verb}`)
    .join(", ");
}

function describeTable({ rows, rows_before, rows_after, columns, columns_before }: TableDiff): string {
  const sizes = `${counted(rows_before, "row")} before, ${digits(rows_after)} after`;
  if (!rows) return sizes;
  if (!columns) return `${columns_before.length > 0 ? "no longer" : "now"} a table (${sizes})`;
  if (describeCounts(rows)) return `${describeCounts(rows)} (${sizes})`;
  const where = columns.added.length + columns.removed.length > 0 ? " in the columns that both have" : "";
  return `the same ${counted(rows_after, "row")}${where}${rows.rows_reordered ? ", in another order" : ""}`;
}

export function describePartition({ change, table, values_changed = 0 }: PartitionDiff): string {
  if (change === "new") return table ? `new, with ${counted(table.rows_after, "row")}` : "new";
  if (change !== "changed") return `${change} on the branch`;
  return table ? describeTable(table) : `its output differs in ${counted(values_changed, "place")}`;
}

function columnNotesOf({ columns, columns_reordered }: TableDiff): string[] {
  return [
    ...(columns?.added ?? []).map(({ name, type }) => `added the column ${name} (${type})`),
    ...(columns?.removed ?? []).map(({ name, type }) => `removed the column ${name} (${type})`),
    ...(columns?.retyped ?? []).map(({ name, type, was }) => `changed the column ${name} from ${was} to ${type}`),
    ...(columns_reordered ? ["put the columns in another order"] : []),
  ];
}

/** Says once for all partitions what happened to the columns, and to the values in each. */
export function describeColumns(partitions: readonly PartitionDiff[]): string[] {
  const tables = partitions.flatMap(({ table }) => (table?.columns ? table : []));
  const notes = Array.from(
    groupBy(tables.flatMap(columnNotesOf), (note) => note),
    ([note, { length }]) => (length === tables.length ? note : `${note}, in ${counted(length, "partition")}`),
  );
  const byColumn = groupBy(
    tables.flatMap(({ rows }) => rows?.changes_by_column ?? []),
    ({ name }) => name,
  );
  const values = Array.from(
    byColumn,
    ([name, each]) => `changed the values of ${name} in ${counted(sum(each.map(({ rows }) => rows)), "row")}`,
  );
  return [...notes, ...values];
}

/** Returns what an asset's heading says after its name. */
export function describeAsset(asset: AssetDiff): string {
  const { change, renamed_from, partitions, partitions_same, partitions_left_out } = asset;
  const failed = partitions.filter((each) => each.change === "failed").length;
  const differing = partitions.length - failed + partitions_left_out;
  const uncompared = partitions.filter(isUncompared).length;
  const isPartitioned = partitions.some(({ partition }) => partition !== "none");
  const some = `${partitions_left_out > 0 ? "up to " : ""}${counted(differing, "partition")}`;
  const words = {
    new:
      differing + failed === 0
        ? "new, and not made on the branch"
        : isPartitioned && differing > 0
          ? `new, with ${some}`
          : "new",
    removed: "removed",
    changed: differing > 0 && (isPartitioned || partitions_left_out > 0 ? `differs in ${some}` : "differs"),
    same: "no data differs",
  };
  return [
    renamed_from && `renamed from ${renamed_from}`,
    words[change],
    failed > 0 && (isPartitioned ? `failed in ${counted(failed, "partition")}` : "failed"),
    uncompared > 0 && (isPartitioned ? `not compared in ${digits(uncompared)}` : "not compared"),
    change === "changed" && partitions_same > 0 && `the same in ${digits(partitions_same)}`,
  ]
    .filter(Boolean)
    .join(", ");
}

export function describeCheck({ check, severity, fails_in_production }: FailedCheck): string {
  const verb = severity === "warn" ? "warns" : "fails";
  return `the check ${check} ${fails_in_production ? `${verb}, as it does in production` : `now ${verb}`}`;
}

/** Returns "2 tasks and 1 check", or nothing if none has failed. */
export function describeFailures(assets: readonly AssetDiff[]): string {
  const tasks = assets.flatMap(({ partitions }) => partitions.filter(({ change }) => change === "failed")).length;
  const checks = new Set(assets.flatMap((each) => each.failed_checks.map(({ check }) => `${each.graph} ${check}`)))
    .size;
  return [tasks > 0 && counted(tasks, "task"), checks > 0 && counted(checks, "check")].filter(Boolean).join(" and ");
}

export const describeOutdated = (results: number): string =>
  `The inputs of ${counted(results, "result")} have changed since the branch ran; run it again to see only its own changes.`;

/** Sums a diff up in a line. */
export function describeDiff({ asset, assets, same, promoted, outdated }: BranchDiff): string {
  const count = (change: AssetDiff["change"]): number => assets.filter((each) => each.change === change).length;
  const kinds = Object.entries({
    changed: count("changed"),
    new: count("new"),
    removed: count("removed"),
    renamed: assets.filter(({ renamed_from }) => renamed_from).length,
    "made again with the same data": same.length,
  })
    .filter(([, assets]) => assets > 0)
    .map(([words, assets], at) => `${at === 0 ? counted(assets, "asset") : digits(assets)} ${words}`);
  const uncompared = assets.flatMap(({ partitions }) => partitions.filter(isUncompared)).length;
  const lacking =
    uncompared > 0 ? ` The counts leave out ${counted(uncompared, "result")} that could not be compared.` : "";
  const failing = describeFailures(assets) && ` ${describeFailures(assets)} failed.`;
  const ending = promoted
    ? " The branch has been promoted already."
    : outdated > 0
      ? ` ${describeOutdated(outdated)}`
      : "";
  const none = asset === undefined ? "No asset differs from production" : "This asset does not differ from production";
  return `${kinds.join(", ") || none}.${failing}${lacking}${ending}`;
}

/** Returns all that lies downstream of some assets, with each graph once. */
export function downstreamOfAll(assets: readonly AssetDiff[]): DownstreamNodes[] {
  const byGraph = groupBy(
    assets.flatMap(({ downstream }) => downstream),
    ({ graph }) => graph,
  );
  return Array.from(byGraph, ([graph, each]) => ({
    graph,
    assets: [...new Set(each.flatMap((one) => one.assets))],
    tasks: [...new Set(each.flatMap((one) => one.tasks))],
  }));
}
