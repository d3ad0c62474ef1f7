// Divides the files that a batch used among its partitions, so that a corrected file makes only its own stale.

import { groupBy } from "../../util/collections/get-or-create.js";
import { firstWhere } from "../../util/collections/sorted.js";
import type { Bounds } from "../partitions/partition.js";
import { comparePathDate, hasDateInPath, spanNear } from "../staleness/dated-paths.js";
import { isWithin } from "../staleness/file-names.js";
import type { FileAccess, Trace } from "../staleness/trace.js";

interface Dated {
  readonly access: FileAccess;
  readonly name: string;
}

export interface TraceDivision {
  readonly partitions: readonly Bounds[];
  /** Returns a path without the project's own folder. */
  nameOf(path: string): string;
}

/** Paths that differ only in their digits are one series, such as a file for each day. */
const seriesOf = ({ name }: Dated): string => name.replace(/\d+/g, "0");

/** Returns each partition's files that have one of the `dates`. A file is compared only with the partitions near it. */
function filesByPartition(files: readonly Dated[], partitions: readonly Bounds[], dates: readonly unknown[]) {
  const found = partitions.map((): Dated[] => []);
  for (const file of files) {
    const { start, end } = spanNear(file.name);
    const first = firstWhere(partitions, ({ end_ms }) => end_ms > start);
    for (let at = first; (partitions[at]?.start_ms ?? Infinity) < end; at++)
      if (dates.includes(comparePathDate(file.name, partitions[at]))) found[at]?.push(file);
  }
  return found;
}

/** Returns the files of one series that count for each partition. */
function divideSeries(series: readonly Dated[], isMatched: boolean, partitions: readonly Bounds[], datedBy?: string) {
  const datedAs = (dates: readonly unknown[], files = series) => filesByPartition(files, partitions, dates);
  if (isMatched) {
    // In Hive's layout, a folder gives the rows their date, whatever date the file's own name has.
    const folderOf = (name: string) => name.split("/").find((part) => datedBy && part.startsWith(`${datedBy}=`)) ?? "";
    const byFolder = series.map(({ access, name }) => ({ access, name: folderOf(name) }));
    if (byFolder.every(({ name }) => hasDateInPath(name))) return datedAs(["own"], byFolder);
    // Any of the files may hold a partition's rows. One that is dated far from it counts only for the latest period.
    return datedAs(["own", "recent"]).map((near, at) =>
      near.length > 0 && at < partitions.length - 1 ? near : series,
    );
  }
  const own = datedAs(["own"]);
  const isForMost = 2 * own.filter((files) => files.length > 0).length > partitions.length;
  // A file from outside the range shows that a partition needs others' files too.
  if (!isForMost || new Set(own.flat()).size < series.length) return partitions.map(() => series);
  // One without a file may have used another's, as a weekend uses Friday's.
  const near = own.some((files) => files.length === 0) ? datedAs(["recent"]) : [];
  return own.map((files, at) => [files, near[at]].find((some) => some?.length) ?? series);
}

/** Returns each partition's trace, which lacks the dated files that it is known not to depend on. */
export function divideTrace(trace: Trace, division: TraceDivision): Trace[] {
  const [shared, dated]: [FileAccess[], Dated[]] = [[], []];
  for (const access of trace.accesses) {
    const name = division.nameOf(access.path);
    if (access.use === "code" || comparePathDate(name, division.partitions[0]) === undefined) shared.push(access);
    else dated.push({ access, name });
  }
  // A query reads whatever its pattern matches, whichever partitions it is for.
  const patterns = trace.accesses.filter(({ use, reach }) => use === "list" && reach === "all");
  const isMatched = ({ access }: Dated): boolean => patterns.some(({ path }) => isWithin(path, access.path));
  const divided = Array.from(groupBy(dated, seriesOf).values(), (series) =>
    divideSeries(series, series.some(isMatched), division.partitions, trace.datedBy),
  );
  return division.partitions.map((_, at) => {
    const own = divided.flatMap((files) => files[at] ?? []).map(({ access }) => access);
    return { ...trace, accesses: [...shared, ...own] };
  });
}
