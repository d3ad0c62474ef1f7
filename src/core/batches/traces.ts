// Divides the files that a batch used among its partitions, so that a corrected file makes only its own stale.

import { groupBy } from "../../util/collections/get-or-create.js";
import type { Bounds } from "../partitions/partition.js";
import { comparePathDate } from "../staleness/dated-paths.js";
import { isWithin } from "../staleness/file-names.js";
import type { FileAccess, Trace } from "../staleness/trace.js";

interface Dated {
  readonly access: FileAccess;
  readonly name: string;
}

/** Paths that differ only in their digits are one series, such as a file for each day. */
const seriesOf = ({ name }: Dated): string => name.replace(/\d+/g, "0");

/**
 * Returns each partition's trace. A file counts only for the partitions that its date names, if its series has a file
 * for most of them and the task chose none from outside the range. Such a file would show that a partition needs
 * others' files too, and then all count for all. `nameOf` gives a path without the project's own folder.
 */
export function divideTrace(trace: Trace, partitions: readonly Bounds[], nameOf: (path: string) => string): Trace[] {
  const [shared, dated]: [FileAccess[], Dated[]] = [[], []];
  for (const access of trace.accesses) {
    const name = nameOf(access.path);
    if (access.use === "code" || comparePathDate(name, partitions[0]) === undefined) shared.push(access);
    else dated.push({ access, name });
  }
  // A query reads whatever its pattern matches, and then filters the rows.
  const patterns = trace.accesses.filter(({ use, reach }) => use === "list" && reach === "all");
  const wasChosen = ({ access }: Dated): boolean => !patterns.some(({ path }) => isWithin(path, access.path));
  const own = partitions.map((): FileAccess[] => []);
  for (const series of groupBy(dated, seriesOf).values()) {
    const owned = partitions.map((bounds) => series.filter(({ name }) => comparePathDate(name, bounds) === "own"));
    const inRange = new Set(owned.flat());
    const isByPartition =
      2 * owned.filter((files) => files.length > 0).length > partitions.length &&
      !series.some((file) => !inRange.has(file) && wasChosen(file));
    for (const [at, accesses] of own.entries())
      for (const { access } of (isByPartition && owned[at]) || series) accesses.push(access);
  }
  return own.map((accesses) => ({ ...trace, accesses: [...shared, ...accesses] }));
}
