import { stringify } from "smol-toml";
import { expect } from "vitest";
import { sql } from "../sql/support.js";
import { awaitFile, jsonLines, sh } from "../support/project.js";

export const daily = { partition: "daily", start: "2026-01-01" };

/** The flags for some days of January 2026. */
export const days = (from, to) => `--from 202601${`${from}`.padStart(2, "0")} --to 202601${`${to}`.padStart(2, "0")}`;

export function writeGraph(project, file, graph, node, rest = {}) {
  project.write(file, stringify({ graph: { ...daily, ...graph }, node, ...rest }));
}

/** An asset whose program notes the range of each attempt in the file NAME.log, and then runs `command`. */
export const noting = (name, batch, command = "true", rest = {}) =>
  sh(name, `echo $FRESHET_PARTITION | sed 's/202601//g' >> ${name}.log; ${command}`, {
    produces: name,
    batch,
    ...rest,
  });

/** Returns the batches that made an asset's present results, as `01-05`. */
export async function batchesOf(project, asset) {
  const records = Object.values(await project.records(`swale/assets/${asset}/`));
  const spans = records.map(({ batch }) => `${batch.first}-${batch.last}`.replaceAll("202601", ""));
  return [...new Set(spans)].sort();
}

/** Returns a query's rows, each as its values with spaces between. */
export async function query(project, text) {
  const { stdout, stderr } = await project.freshet(["query", text, "--json"]);
  return stderr ? [stderr] : jsonLines(stdout).map((row) => Object.values(row).join(" "));
}

/** Returns what is stale in some days, as `DAY NODE`. */
export const staleIn = async (project, range, file = project.file) =>
  (await project.json(`plan ${file} ${range}`)).map(({ partition, node }) => `${partition.slice(6)} ${node}`);

export const errorOf = async (project, node, run = "g 20260101") => (await project.nodes(run))[node].error;

const hours = "select range as at from range({{ partition.start }}, {{ partition.end }}, interval 1 hour)";
/** A chain of batches, whose first waits for the file `go`. */
export const chain = [
  noting("first", 10, awaitFile("go")),
  sql("hours", hours, { batch: 10, partition_by: "at", consumes: ["first"] }),
  sql("counts", "select _partition, count(*) as n from hours group by all", { batch: 10, partition_by: "_partition" }),
];

export async function expectFullBatches(project) {
  expect(await batchesOf(project, "counts")).toEqual(["01-10", "11-20"]);
  expect(await query(project, "select count(*), min(n), max(n) from counts")).toEqual(["20 24 24"]);
}
