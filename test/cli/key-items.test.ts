// The items of partition keys, in programs, plans, branches and tests.
import { expect, test } from "vitest";
import { graph } from "../../src/sdk/index.js";
import { runGraph } from "../../src/sdk/testing.js";
import { Project, sh } from "../support/project.js";

test("an item reaches programs as text, stales its run, stays with it, and is promoted with it", async () => {
  const nodes = [
    sh("part", "printf %s {{ partition.item.note | json }}", { produces: "part", branchable: true }),
    sh("whole", 'printf %s "$FRESHET_PARTITION_ITEM"', { produces: "whole", branchable: true }),
  ];
  const project = new Project(nodes, { keys_from: "files" });
  project.graph([sh("list", "cat list.json", { produces: "files" })], { name: "h" }, "h.toml");
  const list = async (text) => {
    project.write("list.json", text);
    expect(await project.freshet("run h.toml --all")).toMatchObject({ exit: 0 });
  };
  const output = async (node) => (await project.freshet(`output g none=a ${node}`)).stdout.trim();
  const first = `{"id":"a","n":12345678901234567890,"note":"'; $(touch hacked) {{ run.id }}"}`;
  await list(`[${first}, {"id": "b", "note": ""}]`);
  await project.freshet("publish graph.toml");
  await project.run();
  expect([await output("whole"), await output("part"), project.has("hacked")]).toEqual([
    first,
    `"'; $(touch hacked) {{ run.id }}"`,
    false,
  ]);

  await list('[{"note": "", "id": "b"}]');
  expect(await project.json("plan graph.toml")).toEqual([]);
  await project.freshet("run graph.toml --key a --all");
  expect(await output("whole")).toBe(first);

  await list('[{"id": "a", "note": "new"}]');
  const stale = { partition: "none=a", reason: "the item of its partition key changed" };
  expect(await project.json("plan graph.toml")).toMatchObject([stale, stale]);
  expect(await project.freshet("run graph.toml --stale --branch b")).toMatchObject({ exit: 0 });
  expect(await project.freshet("promote b --yes")).toMatchObject({ exit: 0 });
  await list("[]");
  expect([await output("part"), await project.json("plan graph.toml")]).toEqual(['"new"', []]);

  await list(JSON.stringify([{ id: "big", note: "x".repeat(17_000) }]));
  expect((await project.run()).stderr).toContain('whose item for the key "big" is past the limit of 16 KiB');
});

test("runGraph takes an item, whose id is the key", async () => {
  const loads = graph({ name: "loads", keysFrom: "files", trigger: "keys" }).task("a", ({ partition }) => partition);
  const item = { id: 7, size: 2 };
  expect((await runGraph(loads, { partitionItem: item })).outputs).toEqual({ a: { key: "none=7", by: "7", item } });
  expect((await runGraph(loads, { partition: "none=x" })).outputs.a.item).toBe("x");
  await expect(runGraph(loads, { partition: "none=x", partitionItem: item })).rejects.toThrow(
    "another key than its item",
  );
});
