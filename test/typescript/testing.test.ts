import { expect, test } from "vitest";
import { z } from "zod";
import { graph, http, PermanentError, shell } from "../../src/sdk/index.js";
import { runGraph } from "../../src/sdk/testing.js";

const sales = graph({ name: "sales", partition: "daily" })
  .asset("orders", http({ url: "http://127.0.0.1:1/never" }))
  .asset("regions", { consumes: ["orders"] }, ({ inputs }) => [...new Set(inputs.orders.map(({ region }) => region))])
  .asset("totals", { each: "regions", schema: z.string() }, ({ item, partition }) => `${item} ${partition.date}`)
  .task("count", { after: ["totals"] }, ({ inputs }) => inputs.totals.length);

const orders = [{ region: "north", at: new Date(0) }, { region: "south" }, { region: "north" }];

test("a stub stands in for a node, and values arrive as they would after JSON", async () => {
  expect(await runGraph(sales, { partition: "2026-09-15", stubs: { orders } })).toEqual({
    status: "complete",
    outputs: {
      orders: JSON.parse(JSON.stringify(orders)),
      regions: ["north", "south"],
      totals: ["north 2026-09-15", "south 2026-09-15"],
      count: 2,
    },
    skipped: [],
    errors: {},
  });
});

test("on a mapped node a value is the whole output, and a function runs for each item under the schema", async () => {
  const run = (totals) => runGraph(sales, { stubs: { orders: () => orders, totals } });
  expect((await run(["only"])).outputs.count).toBe(1);
  expect((await run(({ item }) => item.toUpperCase())).outputs.totals).toEqual(["NORTH", "SOUTH"]);
  expect(await run(() => 5)).toMatchObject({
    status: "failed",
    errors: { totals: expect.stringContaining("does not fit the schema") },
  });
});

test("retries do not wait, timeouts and handlers work, state starts empty, and an operator runs for real", async () => {
  const flaky = graph({ name: "flaky" })
    .task("heals", { retries: 5, retryDelay: "1h" }, async ({ state }) =>
      (await state.modify("n", (n = 0) => n + 1)).value < 4 ? JSON.parse("") : "healed",
    )
    .task("lasting", { retries: 5 }, ({ attempt }) => Promise.reject(new PermanentError(`attempt ${attempt}`)))
    .task("hangs", { timeout: "10ms" }, () => new Promise(() => {}))
    .task("blocked", { after: ["hangs"] }, () => 1)
    .task(
      "handler",
      { after: ["heals", "lasting"], triggerRule: "all_done" },
      shell({ command: "echo $SWALE_INPUTS" }),
    );
  for (const result of [await runGraph(flaky), await runGraph(flaky)]) {
    expect(result).toEqual({
      status: "failed",
      outputs: { heals: "healed", handler: { heals: "healed" } },
      skipped: [],
      errors: {
        lasting: expect.stringMatching(/^PermanentError: attempt 1\n.*testing\.test\.ts/),
        hangs: "timed out after 10ms",
      },
    });
  }
});

test("a graph with errors, a stub for no node and a wrong partition reject", async () => {
  await expect(runGraph(graph({ name: "g" }).asset("a", { consumes: ["b"] }, () => 1))).rejects.toThrow(
    'node "a": no node produces "b"',
  );
  await expect(runGraph(sales, { stubs: { order: [] } })).rejects.toThrow('did you mean "orders"?');
  await expect(runGraph(sales, { partition: "2026-02-30" })).rejects.toThrow("not a real time");
  await expect(runGraph([sales])).rejects.toThrow("takes one graph");
});

test("an optional source without a stub has not come, and nothing waits for it", async () => {
  const patient = graph({ name: "patient", refresh: true, debounce: "1h" })
    .source("late", { all: true, optional: true, timeout: "1h" })
    .asset("seen", { consumes: ["late"] }, ({ inputs }) => [inputs.late]);
  expect((await runGraph(patient)).outputs.seen).toEqual([null]);
  expect((await runGraph(patient, { stubs: { late: [1] } })).outputs.seen).toEqual([[1]]);
});
