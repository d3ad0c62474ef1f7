import { expect, test } from "vitest";
import { installPythonTool } from "../../scripts/python-tools.mjs";
import { chain, daily, days, expectFullBatches } from "../batches/support.js";
import { withBucket } from "../support/buckets.js";
import { PythonProject } from "../support/python.js";

test("a store in a bucket keeps the tables of batches", async () => {
  const project = await withBucket("s3");
  project.env.FRESHET_STORE = "s3://lake/store";
  project.graph(chain, daily);
  project.write("go");
  expect(await project.run(days(1, 20))).toMatchObject({ exit: 0 });
  await expectFullBatches(project);
});

const bin = installPythonTool("data");

test.skipIf(!bin)("the parts of a frame keep the types that only Arrow knows", async () => {
  const project = new PythonProject(
    `
    import pandas as pd
    @g.asset
    def plain(ctx):
        at = pd.to_datetime([f"{ctx.partition.date} 23:59:59.999999999Z"]).tz_convert("Asia/Tokyo")
        return pd.DataFrame({"at": at, "took": pd.to_timedelta(["1h"]), "kind": pd.Categorical(["a"])})
    @g.asset(batch=5, partition_by="at")
    def split(plain: pd.DataFrame):
        return plain[["at", "_partition", "took", "kind"]]
    @g.asset
    def same(plain: pd.DataFrame, split: pd.DataFrame):
        pd.testing.assert_frame_equal(plain, split)
    `,
    'partition="daily"',
  );
  project.env.PATH = `${bin}:${project.env.PATH}`;
  expect(await project.run(days(1, 2))).toMatchObject({ exit: 0, stderr: "" });
});
