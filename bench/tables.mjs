// Tables and SQL: a year of a real workload, models beside dbt and SQLMesh, a large table, and a query of one day.
import { dagsterOnFlights, freshetWithTables, plainScript, raceFlights } from "./flights/workload.mjs";
import { figure, median, printTable, printTargets } from "./report.mjs";
import { measureBatch } from "./tables/batch.mjs";
import { expectSame, freshet, writeQueries } from "./tables/commands.mjs";
import { measureLarge } from "./tables/large.mjs";
import { measureModels } from "./tables/models.mjs";
import { inNewFolder, timeCommand } from "./timing.mjs";

async function flights(options) {
  const times = await raceFlights([plainScript, freshetWithTables, dagsterOnFlights], { ...options, days: 365 });
  printTable([["a year of flights", "s"], ...Array.from(times, ([{ title }, ms]) => [title, figure(ms / 1000)])]);
  const ours = times.get(freshetWithTables);
  return [
    ["a year of flights, against the plain script", ours / times.get(plainScript), { most: 1 }],
    ["the same: times as fast as Dagster", times.get(dagsterOnFlights) / ours, { least: 10 }],
  ];
}

async function fill(cwd, days) {
  writeQueries(
    cwd,
    { sales: "select {{ partition.date }} as day, range as amount from range(100)" },
    { partition: "daily" },
  );
  const last = new Date(Date.UTC(2013, 0, days)).toISOString().slice(0, 10);
  await timeCommand(freshet("run", "graph.toml", "--from=2013-01-01", `--to=${last}`), { cwd });
}

function oneDay({ rounds, scratch }) {
  const query = freshet("query", "select max(day), sum(amount) from sales where _partition = '2013-06-01'", "--json");
  async function compare(folders) {
    const times = folders.map(() => []);
    for (let round = 0; round < 5 * rounds; round++)
      for (const [at, cwd] of folders.entries()) {
        const { ms, stdout } = await timeCommand(query, { cwd });
        expectSame("the query", Object.values(JSON.parse(stdout)), ["2013-06-01", 4950]);
        times[at].push(ms);
      }
    const [year, decade] = times.map(median);
    return [
      [`a query of one day among 3,650 (${decade.toFixed(0)} ms), against one among 365`, decade / year, { most: 1.5 }],
    ];
  }
  return inNewFolder(scratch, (year) =>
    inNewFolder(scratch, async (decade) => {
      await fill(year, 365);
      await fill(decade, 3650);
      return compare([year, decade]);
    }),
  );
}

const cases = {
  flights,
  "one batch": measureBatch,
  models: measureModels,
  "large table": measureLarge,
  "query of one day": oneDay,
};

export async function measure({ only, ...options }) {
  const targets = [];
  for (const [title, run] of Object.entries(cases)) if (only.test(title)) targets.push(...(await run(options)));
  printTargets(targets);
}
