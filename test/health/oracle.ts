// A reference model of the health of the graphs in scenario.ts. It reads the stored records, and imports nothing from
// src/.

const dayOf = (partition) => partition.slice(0, 8);
const latestFirst = (partitions) => partitions.toSorted().reverse();

/**
 * Returns the expected health. `records` is by store key, as `freshet records` prints them. `version` is what clean.sh
 * prints now.
 */
export function healthOf(records, version) {
  const runsOf = (graph) =>
    latestFirst(Object.keys(records).flatMap((key) => key.match(`^swale/runs/${graph}/(.+)`)?.[1] ?? []));
  const runs = runsOf("up");
  const isNewest = (partition) => dayOf(partition) === dayOf(runs[0]);
  const asset = (name, partition) => records[`swale/assets/${name}/${partition}`];
  const task = (name, partition) => records[`swale/tasks/up/${partition}/${name}`];
  const cancelled = (record) => record?.status === "cancelled";
  const before = ({ run, node, rerun }) => records[`freshet/history/${run}/${node}/${rerun - 1}`];
  const failed = (record) => (cancelled(record) ? failed(before(record)) : record?.status === "failed");
  const hasData = (record) => record?.status === "succeeded" && !record.skipped;
  const where = (holds) => runs.filter(holds);

  const failing = Object.fromEntries([
    ...["raw", "clean"].map((name) => [name, where((partition) => failed(asset(name, partition)))]),
    ...["hard", "soft"].map((name) => [name, where((partition) => failed(task(name, partition)))]),
  ]);
  const skipped = where((partition) => isNewest(partition) && asset("raw", partition)?.skipped);
  const stale = where(
    (partition) => hasData(asset("clean", partition)) && asset("clean", partition).output.version !== version,
  );
  const unchecked = where((partition) => cancelled(task("hard", partition)) && !failed(task("hard", partition)));
  const staleTotals = runsOf("down").filter(
    (day) => asset("total", day)?.status === "succeeded" && stale.some((partition) => dayOf(partition) === day),
  );
  const holding = [...failing.hard, ...unchecked];
  const isAwaited = (partition) => isNewest(partition) || runsOf("down").includes(dayOf(partition));
  const stopping = [...failing.raw, ...failing.hard];
  const usual = (name, partitions) => (partitions.some((each) => hasData(asset(name, each))) ? "made" : "missing");
  const first = (...states) => states.find(Boolean);
  const some = (partitions, state) => partitions.length > 0 && state;
  // A result from before the check's rerun still exists.
  const lacksClean = (partition) => !asset("clean", partition);
  const heldUp = [
    some(holding.filter(lacksClean), "clean"),
    some(holding.filter(lacksClean).filter(isAwaited), "total"),
  ].filter(Boolean);
  const [newestTotal] = runsOf("down");
  return {
    failing,
    stale,
    staleTotals,
    unchecked,
    failedRuns: where((partition) => [...stopping, ...failing.clean].includes(partition)),
    heldUp: heldUp.length > 0 ? heldUp : undefined,
    states: {
      clean: first(
        some(failing.clean, "failed"),
        some([...failing.raw, ...holding].filter(lacksClean), "blocked"),
        some(stale, "stale"),
        some(skipped, "skipped"),
        usual("clean", runs),
      ),
      raw: first(
        some(stopping, "failed"),
        some(failing.soft, "warning"),
        some(unchecked, "cancelled"),
        some(skipped, "skipped"),
        usual("raw", runs),
      ),
      total: first(
        some([...stopping, ...unchecked.filter(lacksClean), ...failing.clean].filter(isAwaited), "blocked"),
        some(staleTotals, "stale"),
        newestTotal && (asset("total", newestTotal)?.skipped ?? false) && "skipped",
        usual("total", runsOf("down")),
      ),
    },
    /** By day: the sum of what raw gave, in hundredths. */
    sums: Object.fromEntries(
      [...new Set(where((partition) => hasData(asset("raw", partition))).map(dayOf))].map((day) => [
        day,
        where((partition) => dayOf(partition) === day && hasData(asset("raw", partition)))
          .map((partition) => Math.round(100 * asset("raw", partition).output.amount))
          .reduce((sum, each) => sum + each),
      ]),
    ),
  };
}
