// Variables, partition keys, labels and skips, as the API accepts and reports them.
import { expect, test } from "vitest";
import { Project, sh } from "../support/project.js";
import { serve } from "../support/web.js";

const daily = { partition: "daily", start: "2026-01-01" };
const run = "/graphs/g/runs/20260102";
const pluck = ({ items }, field) => items.map((item) => item[field]);

async function publish(project, nodes, graph, tables = "") {
  project.graph(nodes, graph);
  project.write("graph.toml", `${project.read("graph.toml")}\n${tables}`);
  expect(await project.freshet("publish graph.toml")).toMatchObject({ exit: 0 });
  return project;
}

test("variables are declared, given, planned with and kept; skips, items and labels are reported", async () => {
  const project = await publish(
    new Project(),
    [
      sh("a", `test {{ vars.least }} -lt 9 || exit 99; echo '{"clean": {{ vars.least }}, "rejects": 0}'`, {
        produces: ["clean", "rejects"],
        skip_on: 99,
        tags: ["pii"],
      }),
      sh("b", "true", { produces: "parts", consumes: ["clean"], each: '["x", {"y": 1}]', owner: "bo" }),
      sh("hidden", "true", { each: '["{{ env.HOME }}"]' }),
      sh("mail", "true", { after: ["hidden"], once: true }),
    ],
    { ...daily, owner: "ann", tags: ["core"] },
    '[vars]\nleast = 0\nunit = "m"',
  );
  const { get, post, call, endsAs, reaches } = await serve(project);
  expect(await get("/graphs/g")).toMatchObject({
    vars: { least: 0, unit: "m" },
    owner: "ann",
    nodes: [{ assets: ["clean", "rejects"], tags: ["core", "pii"] }, { owner: "bo" }, {}, { once: true }],
  });
  expect(await get("/labels")).toEqual({ owners: ["ann", "bo"], tags: ["core", "pii"] });
  expect(pluck(await get("/graphs?owner=bo"), "graph")).toEqual(["g"]);
  expect(pluck(await get("/graphs?tag=other"), "graph")).toEqual([]);
  expect(pluck(await get("/assets?tag=pii,other"), "asset")).toEqual(["clean", "rejects"]);
  expect(pluck(await get("/assets?owner=ann&cursor=d"), "asset")).toEqual(["rejects"]);

  await post(run, { vars: { least: 2 } });
  expect(await endsAs(run, "complete")).toMatchObject({ vars: { least: 2, unit: "m" }, given_vars: ["least"] });
  expect(pluck(await get(`${run}/nodes/b/members`), "item")).toEqual(['"x"', '{"y":1}']);
  expect(pluck(await get(`${run}/nodes/hidden/members`), "item")).toEqual([undefined]);
  const planWith = (vars) => `${run}/plan?vars=${encodeURIComponent(vars)}`;
  expect((await get(planWith('{"unit": "km"}'))).items).toEqual([]);
  expect((await get(planWith('{"least": 9}'))).items).toMatchObject([
    { node: "a", reason: "the variable least changed from 2 to 9" },
    { node: "b" },
  ]);

  const backfill = { from: "2026-01-02", to: "2026-01-02", stale: true };
  expect((await post("/graphs/g/backfills", { ...backfill, dry_run: true })).total).toBe(0);
  await post("/graphs/g/backfills", { ...backfill, vars: { least: 9 } });
  const skipped = await reaches(run, ({ state, vars }) => state === "complete" && vars.least === 9);
  expect(skipped.nodes[0]).toMatchObject({ state: "skipped", skip_reason: expect.stringContaining("99") });
  const cells = async () => (await get("/graphs/g/grid?partitions=20260102")).columns[0].cells;
  // `b` still has the record of its earlier success.
  expect(await cells()).toEqual(["skipped", "skipped", "succeeded", "succeeded"]);
  expect(pluck(await get(`${run}/nodes/a/history`), "skipped")).toEqual([true, undefined]);
  expect((await call("GET", `${run}/nodes/a/output?rerun=0`)).body).toEqual({ clean: 2, rejects: 0 });
  project.write("graph.toml", project.read("graph.toml").replace("-lt 9", "-lt 10"));
  await project.freshet("publish graph.toml");
  expect((await cells())[0]).toBe("stale");

  for (const [method, path, body, detail] of [
    ["GET", planWith("least=1"), undefined, "give a JSON object"],
    ["GET", planWith('{"lest": 1}'), undefined, 'did you mean "least"'],
    ["POST", `${run}/nodes/a/rerun`, { vars: { least: "1" } }, "takes a number"],
    ["POST", "/graphs/g/backfills", { ...backfill, keys: ["a"] }, "has no keys"],
    ["GET", "/graphs/g/keys", undefined, "has no keys"],
  ]) {
    expect((await call(method, path, { body })).body).toMatchObject({
      status: 400,
      detail: expect.stringContaining(detail),
    });
  }
});

test("keys are backfilled, listed, paged and shown by times, and one that goes keeps its history", async () => {
  const nodes = [sh("a", "test {{ partition.by }} != north-wind", { produces: "raw" })];
  const project = await publish(new Project(), nodes, { ...daily, keys: ["acme", "north-wind", "zed"] });
  const { get, post, call, reaches } = await serve(project);
  const range = { from: "2026-01-02", to: "2026-01-03" };
  expect(await post("/graphs/g/backfills", { ...range, dry_run: true })).toMatchObject({ total: 6, key_count: 3 });
  expect(await post("/graphs/g/backfills", { ...range, keys: ["north-wind", "acme"] })).toMatchObject({
    total: 4,
    key_count: 2,
  });
  await reaches("/backfills", ({ items }) => items[0].state === "failed");

  expect((await get("/graphs/g/key-grid?partitions=2026-01-01,2026-01-02&keys=acme,north-wind,zed")).columns).toEqual([
    { partition: "20260101", cells: ["missing", "missing", "missing"] },
    { partition: "20260102", cells: ["complete", "failed", "missing"] },
  ]);
  expect(pluck(await get("/graphs/g/partitions?until=2026-01-03"), "state")).toEqual(["keyed", "keyed", "missing"]);
  const ofKey = "/graphs/g/partitions?key=north-wind&limit=2";
  const first = await get(`${ofKey}&until=2026-01-04`);
  expect(first.items).toEqual([
    { partition: "20260104=north-wind", state: "missing", dated: true },
    { partition: "20260103=north-wind", state: "failed", dated: true },
  ]);
  expect(pluck(await get(`${ofKey}&cursor=${first.next}`), "state")).toEqual(["failed", "missing"]);
  const { next } = await get("/graphs/g/runs?limit=2");
  expect(pluck(await get(`/graphs/g/runs?cursor=${next}`), "partition")).toEqual([next, "20260102=acme"]);
  expect((await get("/graphs/g/grid?partitions=2026-01-02=acme")).columns[0].cells).toEqual(["succeeded"]);
  expect(pluck(await get("/attention"), "partition")).toEqual(["20260103=north-wind", "20260102=north-wind"]);

  const many = Array.from({ length: 9999 }, (_, at) => `shop-${at}`);
  await publish(project, nodes, { ...daily, keys: ["acme", ...many] });
  expect(await get("/graphs/g/keys?limit=2")).toEqual({
    items: [
      { key: "acme", current: true },
      { key: "north-wind", current: false },
    ],
    next: "shop-0",
    count: 10_000,
  });
  expect(pluck(await get("/graphs/g/keys?q=P-999&cursor=shop-9997"), "key")).toEqual(["shop-9997", "shop-9998"]);
  const preview = await post("/graphs/g/backfills", { ...range, dry_run: true });
  expect([preview.total, preview.key_count, preview.work.length]).toEqual([19_998, 10_001, 1000]);
  const tooMany = `/graphs/g/key-grid?keys=${many.slice(0, 500)}&partitions=${Array(41).fill("latest")}`;
  expect((await call("GET", tooMany)).body.detail).toContain("up to 40 partitions");

  await publish(project, nodes, { ...daily, keys_from: "shops" });
  expect(await get("/graphs/g")).toMatchObject({ keyed: true, keys_from: "shops" });
  expect(await get("/graphs/g/keys")).toMatchObject({
    items: [{ key: "acme" }, { key: "north-wind" }],
    count: 0,
    warning: expect.stringContaining("takes its keys from shops"),
  });
});

test("the preview of a mark for a time covers the runs of its keys", async () => {
  const nodes = [sh("a", "true"), sh("b", "true", { after: ["a"] })];
  const project = await publish(new Project(), nodes, { ...daily, keys: ["acme"] });
  await project.run("--partition 2026-01-02");
  const { post } = await serve(project, "", { command: "web" });
  expect(await post(`${run}/nodes/a/mark`, { dry_run: true })).toMatchObject({
    marked: ["a"],
    remade: ["b"],
    unblocked: [],
  });
});
