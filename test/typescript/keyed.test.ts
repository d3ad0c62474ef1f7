import { expect, test } from "vitest";
import { graph } from "../../src/sdk/index.js";
import { runGraph } from "../../src/sdk/testing.js";

const rows = { acme: [1, 5, 9], idle: [] };
const usage = graph({ name: "usage", partition: "daily", keys: ["idle", "acme"], vars: { min: 2 } })
  .assets("sort", { produces: ["clean", "rejects"] }, ({ partition, vars, skip }) => {
    const own = rows[partition.by];
    if (own.length === 0) return skip("no rows");
    return { clean: own.filter((row) => row >= vars.min), rejects: own.filter((row) => row < vars.min) };
  })
  .asset("doubled", { each: "clean" }, ({ item }) => item * 2)
  .asset("review", { consumes: ["rejects"] }, ({ inputs }) => inputs.rejects)
  .task("tidy", { after: ["doubled"], triggerRule: "all_done" }, ({ partition }) => partition.key);

test("a function gets its run's key and variables, and each consumer its own asset of a step with several", async () => {
  expect(await runGraph(usage, { partition: "2026-09-15", vars: { min: 6 } })).toEqual({
    status: "complete",
    outputs: {
      sort: { clean: [9], rejects: [1, 5] },
      clean: [9],
      rejects: [1, 5],
      doubled: [18],
      review: [1, 5],
      tidy: "20260915=acme",
    },
    skipped: [],
    errors: {},
  });
});

test("a function gets a key of any text as it is, beside a partition that can name a file", async () => {
  const names = graph({ name: "names", keysFrom: "list" }).task("a", ({ partition }) => partition);
  expect((await runGraph(names, { partition: "none=../Acme, Inc." })).outputs.a).toEqual({
    by: "../Acme, Inc.",
    item: "../Acme, Inc.",
    key: expect.stringMatching(/^none=_Acme_Inc_=[0-9a-f]{20}$/),
  });
});

test("a skip passes to all that depends on the node, but not to an all_done handler", async () => {
  expect(await runGraph(usage, { partition: "2026-09-15=idle" })).toEqual({
    status: "complete",
    outputs: { tidy: "20260915=idle" },
    skipped: ["sort", "doubled", "review"],
    errors: {},
  });
});

test("a step that leaves out one of its assets fails, and names it", async () => {
  const { errors } = await runGraph(usage, { stubs: { sort: { clean: [] } } });
  expect(errors.sort).toMatch("rejects");
});

test("a variable that is unknown, or of another type than its default, rejects", async () => {
  await expect(runGraph(usage, { vars: { mim: 1 } })).rejects.toThrow('no variable "mim"; did you mean "min"?');
  await expect(runGraph(usage, { vars: { min: "1" } })).rejects.toThrow('the variable min takes a number, not "1"');
});
