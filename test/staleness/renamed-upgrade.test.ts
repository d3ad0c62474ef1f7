// Results of format 1 survive a rename, even one that is made before this release first sees the graph's file.
// @module-tag slow
import { join } from "node:path";
import { expect, test } from "vitest";
import { Project, repository } from "../support/project.js";

// The first release ran these two files with the name "orders", and made test/fixtures/upgrade/renames.gz.
const files = (name, line = "") => ({
  "graph.ts": `import { graph } from "freshet";
function ${name}() { return 1; }
export default graph({ name: "functions" })
  .asset("${name}", { ${line && 'renamedFrom: "orders"'} }, ${name})
  .asset("edited", { consumes: ["${name}"] }, ({ inputs: { ${name} } }) => ${name} + 1)
  .asset("data", { consumes: ["${name}"] }, ({ inputs }) => ["${name}", inputs.${name}])
  .asset("keys", { consumes: ["${name}"] }, ({ inputs }) => Object.keys(inputs))
  .asset("neighbour", () => "sales");
`,
  "graph.toml": `[graph]
name = "programs"
[[node]]
name = "${name}"
${line}
operator = "shell"
params.command = "echo 1"
[[node]]
name = "template"
after = ["${name}"]
operator = "shell"
params.command = "echo {{ upstream.${name} }}"
`,
});

test.each(["at once", "after a plan"])("an upgraded graph can be renamed %s", async (when) => {
  const project = new Project();
  const write = (...given) => Object.entries(files(...given)).map((file) => project.write(...file));
  const stale = async (file) => (await project.json(`plan ${file}`)).map(({ node }) => node);
  write("orders");
  expect(await project.freshet(["restore", join(repository, "test/fixtures/upgrade/renames.gz")])).toMatchObject({
    exit: 0,
  });
  if (when === "after a plan") expect(await stale("graph.ts")).toEqual([]);
  write("sales", 'renamed_from = "orders"');
  expect(await stale("graph.ts")).toEqual(["data", "keys"]);
  expect(await stale("graph.toml")).toEqual([]);
});
