// A graph file from the first release names whole YAML files, and only the macros that are called by name.
import { expect, test } from "vitest";
import { Project } from "../support/project.js";
import { macro, nodesFor, resource } from "./manifests.js";

const standIn = `#!/bin/sh
while [ "$1" != --target-path ]; do case $1 in fqn:*) name=\${1#fqn:shop.}; name=\${name%%,*};; esac; shift; done
cp "$HOME/manifest.json" "$2"
echo '{"results": [{"unique_id": "model.shop.'$name'", "status": "success"}]}' > "$2/run_results.json"`;

async function ranFromOldFile(extra = []) {
  const project = new Project();
  project.write("bin/dbt", standIn, 0o755);
  const files = {
    "dbt_project.yml": "name: shop",
    "models/schema.yml": "models: [{ name: a, x: 1 }, { name: b, x: 2 }]",
  };
  for (const [path, text] of Object.entries(files)) project.write(`shop/${path}`, text);
  for (const path of ["models/a.sql", "models/b.sql", "macros/net.sql", ...extra]) project.write(`shop/${path}`, "1");
  const patch_path = "shop://models/schema.yml";
  const nodes = nodesFor(project, [
    resource("model.shop.a", [], { raw_code: "{{ apply(net, env_var('RATE')) }}", patch_path }),
    resource("model.shop.b", [], { raw_code: "select 1", patch_path }),
    macro("shop.net"),
  ]);
  project.graph(
    nodes.map(({ params, reads_env: _, ...node }) => ({
      ...node,
      reads: [...Object.keys(files), `models/${node.name}.sql`, ...extra].map((path) => `shop/${path}`),
      params: { ...params, argv: params.argv.filter((word) => !word.startsWith("--parents=")) },
    })),
  );
  const { exit, stdout, stderr } = await project.run();
  expect(exit, stdout + stderr).toBe(0);
  const edit = (path, before, after) =>
    project.write(`shop/${path}`, project.read(`shop/${path}`).replace(before, after));
  const stale = async () => (await project.json("plan graph.toml")).map(({ node }) => node);
  return { project, edit, stale, importAgain: () => project.graph(nodes) };
}

test.each([0, 70])("with %i more files, a new import stales nothing, and later edits count by entry", async (count) => {
  const { project, edit, stale, importAgain } = await ranFromOldFile(
    Array.from({ length: count }, (_, at) => `macros/${at}.sql`),
  );
  importAgain();
  expect(await stale()).toEqual([]);
  edit("models/schema.yml", "x: 2", "x: 3");
  expect(await project.json("plan graph.toml")).toMatchObject([
    { node: "b", reason: "shop/models/schema.yml#models.b changed" },
  ]);
  await project.freshet("accept graph.toml");
  expect(await stale()).toEqual([]);
  edit("macros/net.sql", "1", "2");
  expect(await stale()).toEqual(["a"]);
});

test("an edit from before the new import still counts", async () => {
  const { edit, stale, importAgain } = await ranFromOldFile();
  edit("models/b.sql", "1", "2");
  importAgain();
  expect(await stale()).toEqual(["b"]);
});

test("under the old file, a task reports the macro and the variable that it lacks", async () => {
  const { project, edit, stale } = await ranFromOldFile();
  project.env.RATE = "2";
  expect(await stale()).toEqual(["a"]);
  delete project.env.RATE;
  expect(await stale()).toEqual([]);
  edit("macros/net.sql", "1", "2");
  expect(await stale()).toEqual(["a"]);
});
