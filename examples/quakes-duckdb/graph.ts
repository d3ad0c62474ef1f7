// A day of earthquakes, from CSV to Parquet, with DuckDB. The data and its credit are in ../quakes.
//
//   npm install
//   freshet run graph.ts --from 2018-01-31 --to 2018-02-07
//
//   landed -> events -+-> networks -> by_network (mapped) -+-> bulletin
//                     +-> strongest -----------------------+
import { writeFile } from "node:fs/promises";
import { graph, objectExists, PermanentError } from "freshet";
import { dataFile, outFile, query, writeParquet } from "./warehouse.js";

interface Quake {
  mag: number;
  place: string;
  time: string;
}

export default graph({ name: "quakes_duckdb", partition: "daily", schedule: "30 0 * * *" })
  .task(
    "landed",
    objectExists({ url: "file://{{ graph.dir }}/../quakes/data/{{ partition }}.csv", interval: "1s", timeout: "2s" }),
  )

  .asset("events", { after: ["landed"], retries: 2, timeout: "1m" }, async ({ partition, signal }) => {
    const select = "SELECT * FROM read_csv($csv) WHERE type = 'earthquake' AND mag IS NOT NULL ORDER BY time";
    const file = await outFile(partition.date, "events.parquet");
    const rows = await writeParquet(file, select, { csv: dataFile(partition.key) }, signal);
    if (rows === 0) throw new PermanentError(`${partition.date} has no earthquakes, so its file is broken`);
    console.log(`kept ${rows} earthquakes`);
    return { file, rows };
  })

  .asset("networks", { consumes: ["events"] }, async ({ inputs, signal }) => {
    const select = "SELECT DISTINCT net FROM read_parquet($file) ORDER BY net";
    return (await query<{ net: string }>(select, { file: inputs.events.file }, signal)).map(({ net }) => net);
  })

  .asset("by_network", { consumes: ["events"], each: "networks" }, async ({ inputs, item: net, partition, signal }) => {
    const file = await outFile(partition.date, `networks/${encodeURIComponent(net)}.parquet`);
    const select = "SELECT * FROM read_parquet($events) WHERE net = $net ORDER BY time";
    return { net, file, rows: await writeParquet(file, select, { events: inputs.events.file, net }, signal) };
  })

  .asset("strongest", { consumes: ["events"] }, ({ inputs, signal }) => {
    const select = `SELECT mag, place, strftime(time AT TIME ZONE 'UTC', '%H:%M') AS time
                    FROM read_parquet($file) ORDER BY mag DESC, id LIMIT 3`;
    return query<Quake>(select, { file: inputs.events.file }, signal);
  })

  .asset("bulletin", { consumes: ["events", "by_network", "strongest"] }, async ({ inputs, partition }) => {
    const lines = [
      `# ${inputs.events.rows} earthquakes on ${partition.date}`,
      "",
      ...inputs.strongest.map(({ mag, place, time }) => `- M ${mag} at ${time} UTC, ${place}`),
      "",
      `By network: ${inputs.by_network.map(({ net, rows }) => `${net} ${rows}`).join(", ")}.`,
    ];
    const file = await outFile(partition.date, "bulletin.md");
    await writeFile(file, `${lines.join("\n")}\n`);
    return file;
  });
