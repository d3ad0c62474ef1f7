// A script's definition is hashed and stored, so the names in it must not follow a rename in the code.
import { expect, test } from "vitest";
import { functionOf } from "../../src/core/graph/graph.js";
import { parseStored } from "../../src/definition/load/stored.js";
import { PackageSources } from "../../src/definition/typescript/bundle/package-sources.js";
import { scriptHashes } from "../../src/definition/typescript/reach/script-hashes.js";

test("a script's hashes are stored under fixed names, and a node finds its function by them", async () => {
  const bundle = { code: '// graph.ts\ng.asset("a", () => 1);\n', sourceMap: '{"sources":["graph.ts"]}' };
  const built = [{ kind: "asset", name: "a", text: "() => 1" }];
  const [{ script }] = await scriptHashes(bundle, [built], new PackageSources(), async () => []);
  expect(Object.keys(script)).toEqual(["places", "functions", "captured"]);

  const nodes = [{ kind: "asset", name: "a", options: {}, body: "function" }];
  const manifest = { format: 2, bundle: "0", script, graph: { name: "g" }, nodes };
  const { graph } = await parseStored("g", Buffer.from(JSON.stringify(manifest)));
  expect(functionOf(graph, graph.nodes[0])).toEqual({ body: expect.any(String), helpers: expect.any(String) });
});
