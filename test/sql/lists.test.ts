// @module-tag tools
import { expect, test } from "vitest";
import { Project, sh } from "../support/project.js";
import { planOf, sql } from "./support.js";

const list = (name, query) => ({ ...sql(name, query), params: { query, output: "json" } });

test('a query with output = "json" gives an exact list, for "each" and for partition keys', async () => {
  const project = new Project();
  const ids = "from (values ('b'), ('a')) t(id)";
  const exact = `select 9007199254740993 "a ""b", 12345678901234567890.25 d, date '2026-01-02' as day, null n, [{x: 1}] l`;
  const each = (name, over) => sh(name, "echo {{ item.id | json }}", { each: `{{ upstream.${over} }}`, after: [over] });
  const nodes = [
    list("ordered", `${ids} order by id desc`),
    list("exact", exact),
    list("none_left", "select filename from read_blob('in/*')"),
    list("nan", "select 'nan'::double as x"),
    list("late", "select if(range = 900000, error('too far'), '') as x from range(1000000)"),
    sql("stored", ids),
    each("mapped", "ids"),
    each("unmapped", "stored"),
  ];
  project.graph([list("ids", ids), ...nodes]);
  await project.run();
  const output = async (node, run = "g none") => (await project.freshet(`output ${run} ${node}`)).stdout.trim();
  expect(await output("ids")).toBe('[{"id":"a"},{"id":"b"}]');
  expect(await output("ordered")).toBe('[{"id":"b"},{"id":"a"}]');
  expect(await output("exact")).toBe(
    '[{"a \\"b":9007199254740993,"d":12345678901234567890.25,"day":"2026-01-02","l":[{"x":1}],"n":null}]',
  );
  expect(await output("none_left")).toBe("[]");
  expect(await output("mapped")).toBe('["a","b"]');
  expect(await project.nodes()).toMatchObject({
    nan: { error: expect.stringContaining("JSON cannot hold") },
    late: { error: expect.stringContaining("too far") },
    unmapped: { error: expect.stringContaining('a table; a query gives a list with output = "json"') },
  });

  const keyed = (from) => {
    const node = 'name = "n"\noperator = "shell"\nparams.command = "echo 1"';
    project.write("keyed.toml", `[graph]\nname = "keyed"\nkeys_from = "${from}"\n[[node]]\n${node}\n`);
    return project.freshet("run keyed.toml");
  };
  expect((await keyed("stored")).stderr).toContain('is a table; a query gives a list with output = "json"');
  await keyed("ids");
  expect(await output("n", "keyed none=b")).toBe("1");

  project.graph([sql("ids", ids), ...nodes]);
  expect(await planOf(project)).toContainEqual(expect.stringMatching(/^ids: /));
});
