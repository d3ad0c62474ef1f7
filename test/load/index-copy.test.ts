import { expect, test } from "vitest";
import { openRecords } from "../../src/storage/records/records.js";
import { openSqliteStore } from "../../src/storage/sqlite/store.js";
import { Project, sh } from "../support/project.js";

test("status counts runs that were written past it, from a copy of its index, through a forget and a restore", async () => {
  const project = new Project([sh("a", "true")], { partition: "daily" });
  await project.freshet("publish graph.toml");
  await project.freshet("mark g 2026-01-01");
  const store = await openSqliteStore(project.path("store"));
  const { runs, indexCopies } = openRecords(store);
  const { value } = await runs.get("swale.runs.g.20260101");
  const add = (year, state) => runs.put(`swale.runs.g.${year}0101`, { ...value, id: `${year}`, state });
  await Promise.all(Array.from({ length: 1000 }, (_, i) => add(1000 + i, "complete")));
  expect(await project.json("status")).toMatchObject([{ complete: 1001, failed: 0 }]);
  expect((await indexCopies.get("index.runs")).value.graphs).toHaveLength(1);

  await Promise.all([add(1100, "failed"), add(2000, "cancelled")]);
  await store.close();
  expect(await project.json("status")).toMatchObject([{ complete: 1000, failed: 1, cancelled: 1 }]);
  await project.freshet("forget g 2026-01-01 --yes");
  const counts = [{ complete: 999, failed: 1, cancelled: 1, latest: { partition: "20000101" } }];
  expect(await project.json("status")).toMatchObject(counts);
  await project.freshet("backup b");
  project.env.FRESHET_STORE = project.path("restored");
  await project.freshet("restore b");
  expect(await project.json("status")).toMatchObject(counts);
});
