// What the stored records say of the health of the graphs in scenario.ts. It imports nothing of the product.

const dayOf = (partition) => partition.slice(0, 8);
const latestFirst = (partitions) => partitions.toSorted().reverse();

/** `records` is by key, as `freshet records` prints them. `version` is what clean.sh gives now. */
export function healthOf(records, version) {
  const runsOf = (graph) =>
    latestFirst(Object.keys(records).flatMap((key) => key.match(`^swale/runs/${graph}/(.+)`)?.[1] ?? []));
  const runs = runsOf("up");
  const isNewest = (partition) => dayOf(partition) === dayOf(runs[0]);
  const asset = (name, partition) => records[`swale/assets/${name}/${partition}`];
  const task = (name, partition) => records[`swale/tasks/up/${partition}/${name}`];
  const failed = (record) => record?.status === "failed";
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
  const isAwaited = (partition) => isNewest(partition) || runsOf("down").includes(dayOf(partition));
  const stopping = [...failing.raw, ...failing.hard];
  const usual = (name, partitions) => (partitions.some((each) => hasData(asset(name, each))) ? "made" : "missing");
  const first = (...states) => states.find(Boolean);
  const some = (partitions, state) => partitions.length > 0 && state;
  const [newestTotal] = runsOf("down");
  return {
    failing,
    stale,
    failedRuns: where((partition) => [...stopping, ...failing.clean].includes(partition)),
    heldUp: failing.hard.length === 0 ? undefined : failing.hard.some(isAwaited) ? ["clean", "total"] : ["clean"],
    states: {
      clean: first(
        some(failing.clean, "failed"),
        some(stopping, "blocked"),
        some(stale, "stale"),
        some(skipped, "skipped"),
        usual("clean", runs),
      ),
      raw: first(some(stopping, "failed"), some(failing.soft, "warning"), some(skipped, "skipped"), usual("raw", runs)),
      total: first(
        some([...stopping, ...failing.clean].filter(isAwaited), "blocked"),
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
