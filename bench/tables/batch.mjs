// A year of flights as one batch, beside one DuckDB query that writes the same partitions.

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { prepareData, sums } from "../flights/workload.mjs";
import { figure, median, printTable } from "../report.mjs";
import { inNewFolder, timeCommand } from "../timing.mjs";
import { expectSame, firstRow, freshet, writeQueries } from "./commands.mjs";

const days = 365;
const flights = (landing, start, end) =>
  `select make_date(year, month, day) as date, * from '${landing}/*.parquet' where date >= ${start} and date < ${end}`;

export async function measureBatch({ rounds, scratch }) {
  const landing = prepareData(scratch).FLIGHTS;
  const alone = async (cwd) => {
    const query = flights(landing, "timestamptz '2013-01-01'", "timestamptz '2014-01-01'");
    const { ms } = await timeCommand(
      [process.execPath, fileURLToPath(new URL("bare-partitions.mjs", import.meta.url)), query],
      { cwd },
    );
    expectSame("DuckDB", readdirSync(join(cwd, "out")).length, days);
    return ms;
  };
  const batched = async (cwd) => {
    const query = flights(landing, "{{ partition.start }}", "{{ partition.end }}");
    writeQueries(cwd, { flights: query }, { partition: "daily" }, { batch: days, partition_by: "date" });
    const { ms } = await timeCommand(freshet("run", "graph.toml", "--from=2013-01-01", "--to=2013-12-31"), { cwd });
    const found = firstRow(cwd, "select count(*) filter (date = _partition), count(distinct _partition) from flights");
    expectSame("freshet", found, [sums[days][0], days]);
    return ms;
  };
  const [ours, theirs] = [[], []];
  for (let round = 0; round < 3 * rounds; round++) {
    ours.push(await inNewFolder(scratch, batched));
    theirs.push(await inNewFolder(scratch, alone));
  }
  printTable([
    ["a year of flights into 365 tables", "s"],
    ["one DuckDB query", figure(median(theirs) / 1000)],
    ["freshet, with batch = 365", figure(median(ours) / 1000)],
  ]);
  return [["a year of flights in one batch, against one DuckDB query", median(ours) / median(theirs), { most: 3 }]];
}
