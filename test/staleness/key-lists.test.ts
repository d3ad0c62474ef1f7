// `--upstream` and `--downstream` through a list of partition keys that has items.
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { Project, sh } from "../support/project.js";

test("plans across graphs follow a list's changed items and new keys", { tags: "slow" }, async () => {
  const project = new Project();
  const write = (graph, node, source = []) =>
    project.write(`${graph.name}.toml`, stringify({ graph, source, node: [node] }));
  const query = (name, text) => ({ name, produces: name, operator: "sql", params: { query: text } });
  const list = (prices) => {
    const items = JSON.stringify(Object.entries(prices).map(([id, price]) => ({ id, price })));
    write({ name: "crm" }, sh("list", `echo '${items}'`, { produces: "list", branchable: true }));
  };
  const must = async (line) => {
    const result = await project.freshet(line);
    expect(result.exit, result.stderr + result.stdout).toBe(0);
    return result;
  };
  const total = async (...flags) => JSON.parse((await must(["query", "from total", "--json", ...flags])).stdout).n;
  const planned = async (line) => (await project.json(`plan ${line}`)).map((row) => `${row.graph}/${row.partition}`);

  list({ a: 1, "b/c": 20 });
  write({ name: "each", keys_from: "list", trigger: "keys" }, query("price", "select {{ partition.item.price }} n"));
  write({ name: "mart", trigger: "sources" }, query("total", "select sum(n)::int n from price"), [
    { asset: "price", all: true },
  ]);
  await must("publish crm.toml each.toml mart.toml");
  await must("run crm.toml --downstream");
  expect(await total()).toBe(21);

  list({ a: 2, "b/c": 20, d: 300 });
  expect((await must("plan crm.toml --downstream")).stderr).toContain("the partition keys of each may change");
  await must("run crm.toml --downstream --branch dearer");
  expect([await total("--branch", "dearer"), await total()]).toEqual([322, 21]);
  await must("promote dearer --yes");
  expect([await total(), await planned("crm.toml --downstream")]).toEqual([322, []]);

  list({ a: 3, d: 300, e: 4000 });
  await must("publish crm.toml");
  await must("run crm.toml --stale");
  const behind = ["each/none=a", "each/none=e", "mart/none"];
  expect([await planned("crm.toml --downstream"), await planned("mart.toml --upstream")]).toEqual([behind, behind]);
  await must("run mart.toml --upstream");
  expect(await total()).toBe(4323);

  // Each partition's rows are read on their own, and must still line up.
  expect((await must(["query", "from price"])).stdout).toBe("   n  _key\n   3  a\n  20  b/c\n 300  d\n4000  e\n");
  for (const typed of ["d", "none=D"])
    expect((await project.freshet(`output each ${typed} price`)).stderr).toContain("did you mean none=d?");
});
