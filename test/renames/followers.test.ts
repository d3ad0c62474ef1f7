// Renames of assets that other graphs read, and renames while a daemon works.
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { awaitFile, Project, sh, until } from "../support/project.js";
import { ask, serve } from "../support/web.js";

const daily = { partition: "daily", start: "2026-01-01" };

function write(project, name, graph, node, source) {
  project.write(`${name}.toml`, stringify({ graph: { name, ...graph }, source, node }));
}

async function ok(project, line) {
  const result = await project.freshet(line);
  expect(result.exit, result.stderr).toBe(0);
  return result;
}

const orders = (name, rest) => sh(name, "echo o >> ran; cat value", { produces: name, ...rest });

function follower(project, asset, graph, source) {
  const sum = sh("sum", `echo s >> ran; echo {{ upstream.${asset} }}`, { produces: "sum", consumes: [asset] });
  write(project, "f", graph, [sum], [{ asset, ...source }]);
}

function producing(graph = {}, nodes = [orders("orders")]) {
  const project = new Project();
  project.write("value", "1");
  write(project, "p", graph, nodes);
  return project;
}

test.each([
  ["is not edited", "orders", ["p.toml"]],
  ["is published after its producer", "sales", ["p.toml", "f.toml"]],
  ["is published before its producer", "sales", ["f.toml", "p.toml"]],
  ["is published with its producer", "sales", ["f.toml p.toml"]],
])("a follower that %s stays up to date, and sees later results", async (_, source, publishes) => {
  const project = producing();
  follower(project, "orders");
  for (const line of ["publish p.toml f.toml", "run p.toml", "run f.toml"]) await ok(project, line);
  write(project, "p", {}, [orders("sales", { renamed_from: "orders" })]);
  follower(project, source);
  for (const files of publishes) await ok(project, `publish ${files}`);
  expect(await project.json("plan f.toml")).toEqual([]);
  expect(await project.json("assets")).toMatchObject([
    { asset: "sales", downstream: ["sum"] },
    { asset: "sum", upstream: ["sales"] },
  ]);

  project.write("value", "2");
  await ok(project, "run p.toml --all");
  await ok(project, "run f.toml --stale");
  expect((await ok(project, "output f none sum")).stdout).toBe("2\n");
  write(project, "p", {}, [orders("other")]);
  expect((await project.freshet("publish p.toml")).stderr).toContain(`would no longer produce the asset "${source}"`);
});

test("a follower reads the present holder of a name, and is named when that changes", async () => {
  const project = producing();
  follower(project, "orders");
  for (const line of ["publish p.toml f.toml", "run p.toml", "run f.toml"]) await ok(project, line);
  write(project, "p", {}, [orders("raw", { renamed_from: "orders" }), sh("orders", "echo 9", { produces: "orders" })]);
  expect((await ok(project, "publish p.toml")).stderr).toContain('f reads "orders", which now names another asset');
  await ok(project, "run p.toml --stale");
  await ok(project, "run f.toml --stale");
  expect((await ok(project, "output f none sum")).stdout).toBe("9\n");
});

test("keys_from and a latest source follow a rename", async () => {
  const project = producing();
  project.write("value", '["acme"]');
  follower(project, "orders", { keys_from: "orders" }, { latest: true });
  for (const line of ["run p.toml", "run f.toml"]) await ok(project, line);
  write(project, "p", {}, [orders("shops", { renamed_from: "orders" })]);
  await ok(project, "run p.toml");
  for (const name of ["orders", "shops"]) {
    follower(project, name, { keys_from: name }, { latest: true });
    await ok(project, "run f.toml --stale");
  }
  expect(project.lines("ran")).toEqual(["o", "s"]);
});

test("a graph's own past follows a rename, once its source has the new name", async () => {
  const project = new Project();
  const save = (name, asset, rest) => {
    const node = sh(name, "echo x >> ran; echo [{{ upstream.before }}]", {
      produces: name,
      consumes: ["before"],
      ...rest,
    });
    write(project, "p", daily, [node], [{ name: "before", asset, offset: -1 }]);
  };
  save("total", "total");
  await ok(project, "run p.toml --from 2026-01-01 --to 2026-01-02");
  save("running", "total", { renamed_from: "total" });
  expect((await project.freshet("plan p.toml")).stderr).toContain('reads "total", which is its own asset "running"');
  save("running", "running", { renamed_from: "total" });
  await ok(project, "run p.toml --from 2026-01-01 --to 2026-01-03 --stale");
  expect(project.lines("ran")).toHaveLength(3);
  expect((await ok(project, "output p 2026-01-03 running")).stdout).toBe("[[[null]]]\n");
});

test("a daemon carries on through a rename: active runs, triggers, refresh and reports", { tags: "slow" }, async () => {
  const nodes = (name, renamed_from) => [
    orders(name, { renamed_from, fresh_within: "9999w" }),
    sh(`${name}_check`, `${awaitFile("go{{ partition }}")}; echo c >> ran`, { checks: name }),
  ];
  const project = producing(daily, nodes("orders"));
  follower(project, "orders", { ...daily, trigger: "sources", refresh: true });
  await ok(project, "publish p.toml f.toml");
  const site = await serve(project);
  const sumOf = (day) => project.freshet(`output f 2026010${day} sum`).then(({ stdout }) => stdout.trim());
  project.write("go20260101");
  await ok(project, "start p 20260101 20260102");
  await until(async () => (await sumOf(1)) === "1" && project.lines("ran").length === 4);

  write(project, "p", daily, nodes("sales", "orders"));
  await ok(project, "publish p.toml");
  project.write("go20260102");
  await until(async () => (await sumOf(2)) === "1");
  expect(project.lines("ran").sort().join("")).toBe("ccooss");

  const run = await site.get("/graphs/p/runs/20260101");
  expect(run.nodes).toMatchObject([
    { node: "sales", asset: "sales" },
    { node: "sales_check", checks: "sales" },
  ]);
  expect(await site.get("/assets/sales")).toMatchObject({
    freshness: "fresh",
    checks: [{ check: "sales_check", state: "passed" }],
    partitions: [{ partition: "20260101" }, { partition: "20260102" }],
    lineage: [{ asset: "sales" }, { asset: "sum", upstream: ["sales"] }],
  });
  expect((await site.get("/assets/orders")).asset).toBe("sales");
  expect((await site.get("/assets/sales/history")).points).toHaveLength(2);
  expect((await ask(`${site.url}metrics`, { token: site.token })).text).toContain('asset="sales"');

  project.write("value", "2");
  await site.post("/graphs/p/runs/20260101/nodes/sales/rerun", {});
  await until(async () => (await sumOf(1)) === "2");
  follower(project, "sales", { ...daily, trigger: "sources", refresh: true });
  await ok(project, "publish f.toml");
  project.write("go20260103");
  await ok(project, "backfill p --from 20260101 --to 20260103 --stale --only sales_check");
  await until(async () => (await sumOf(3)) === "2");
  expect(project.lines("ran").sort().join("")).toBe("ccccoooossss");
});

test("a daemon refreshes a follower when the name that it reads goes to a new asset", { tags: "slow" }, async () => {
  const project = producing();
  follower(project, "orders", { refresh: true });
  for (const line of ["publish p.toml f.toml", "run p.toml", "run f.toml"]) await ok(project, line);
  await startDaemon(project);
  write(project, "p", {}, [
    orders("raw", { renamed_from: "orders" }),
    sh("orders", "cat other", { produces: "orders" }),
  ]);
  await ok(project, "publish p.toml");
  for (const [value, line] of [
    ["8", "start p none --stale"],
    ["9", "rerun p none orders"],
  ]) {
    project.write("other", value);
    await ok(project, line);
    await until(async () => (await project.freshet("output f none sum")).stdout === `${value}\n`);
  }
});

test("in an earlier run, a name that a new asset has taken no longer finds the renamed one", async () => {
  const project = producing(daily);
  await ok(project, "run p.toml --partition 2026-01-01");
  write(project, "p", daily, [orders("raw", { renamed_from: "orders" }), orders("orders")]);
  await ok(project, "publish p.toml");
  expect((await ok(project, "output p 2026-01-01 raw")).stdout).toBe("1\n");
  expect(await project.freshet("output p 2026-01-01 orders")).toMatchObject({ exit: 1, stdout: "" });
});
