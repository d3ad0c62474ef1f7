import { expect, test } from "vitest";
import { boundsOf } from "../../src/core/partitions/partition.js";
import { comparePathDate } from "../../src/core/staleness/dated-paths.js";

test.each([
  ["in/2026-09-15.csv", "20260915", "own"],
  ["in/orders_20260915.csv.gz", "20260915", "own"],
  ["in/2026/09/15/part-0001.csv", "20260915", "own"],
  ["year=2026/month=9/day=15/a.parquet", "20260915", "own"],
  ["in/15.09.2026.csv", "20260915", "own"],
  ["in/09-15-2026.csv", "20260915", "own"],
  ["in/20260915T021500.json", "20260915", "own"],
  ["in/2026-09.csv", "20260915", "own"],
  ["in/2026-W38.csv", "20260915", "own"],
  ["in/2026-09/2026-09-14.csv", "20260915", "recent"],
  ["in/2026-09-16.csv", "20260915", "recent"],
  ["in/2026-09-17.csv", "20260915", "later"],
  ["in/2026-07-01.csv", "20260915", "earlier"],
  ["in/2026-09-15T02.csv", "20260915T02", "own"],
  ["in/2026-09-15T01.csv", "20260915T02", "recent"],
  ["in/2026-09-20.csv", "2026W38", "own"],
  ["in/2026-09-30.csv", "202609", "own"],
  ["export-2026.csv", "20260915", undefined],
  ["order-9920260915001.csv", "20260915", undefined],
])("%s for %s is %s", (path, partition, dating) => {
  const kind = { 6: "monthly", 7: "weekly", 8: "daily", 11: "hourly" }[partition.length];
  for (const timezone of ["UTC", "Pacific/Auckland", "America/Los_Angeles"])
    expect(comparePathDate(path, boundsOf(partition, { kind, timezone }))).toBe(dating);
});
