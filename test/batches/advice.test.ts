// @module-tag slow
import { expect, test } from "vitest";
import { Project } from "../support/project.js";
import { daily, days, noting } from "./support.js";

test("`why` gives one command that mends all the partitions of a batch that failed", async () => {
  const project = new Project([noting("a", 6, "test -e arrived")], daily);
  await project.freshet("publish graph.toml");
  await project.freshet(`backfill g ${days(1, 3)}`);
  expect(await project.freshet("daemon --once")).toMatchObject({ exit: 1 });
  const mend = "backfill g --from 20260101 --to 20260103 --retry-failed";
  expect((await project.freshet("why g 20260102 a")).stdout).toContain(mend);
  project.write("arrived", "");
  await project.freshet(mend);
  expect(await project.json("daemon --once")).toMatchObject([{ complete: 3, failed: [] }]);
});
