// @module-tag tools
import { expect, test } from "vitest";
import { days, writeGraph } from "../batches/support.js";
import { Project } from "../support/project.js";
import { faultsOf, sql } from "./support.js";

test("one bad file is no error of the graph, and `why` leads from a total to it", async () => {
  const loaded = (column) => [sql("loaded", "from read_csv('{{ partition.date }}.csv')", { not_null: [column] })];
  const project = new Project(loaded("id"), { partition: "daily" });
  const source = [{ asset: "loaded", all: true }];
  writeGraph(
    project,
    "mart.toml",
    { name: "mart", partition: "none", start: undefined },
    [sql("total", "from loaded")],
    { source },
  );
  project.write("2026-01-01.csv", "id,n\n1,2\n");
  project.write("2026-01-02.csv", "other,n\n1,2\n");
  await project.freshet("publish graph.toml");
  await project.run(days(1, 1));
  expect(await project.freshet("run mart.toml")).toMatchObject({ exit: 0 });
  expect(await project.run(days(2, 2))).toMatchObject({ exit: 1 });

  expect(await project.json(`plan graph.toml ${days(1, 2)}`)).toMatchObject([{ node: "loaded_not_null" }]);
  const { stdout } = await project.freshet("why mart none total");
  expect(stdout).toMatch(/rerun g 20260102 loaded_not_null\n.*mart\.toml/);

  project.graph(loaded("di"), { partition: "daily" });
  expect(await faultsOf(project)).toEqual([expect.stringContaining('"di" not found')]);
});
