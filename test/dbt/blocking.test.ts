import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { Readiness } from "../../src/core/runs/readiness.js";
import { parseDefinition } from "../../src/definition/toml/parse.js";
import { Project } from "../support/project.js";
import { seededRng } from "../support/rng.js";
import { nodesFor, resource } from "./manifests.js";

function randomResources({ pick, chance, between }) {
  const made = [resource("seed.shop.raw"), resource("source.shop.clicks", [], { source_name: "web" })];
  const some = (count) => [...new Set(Array.from({ length: count }, () => pick(made).unique_id))];
  const tests = [];
  for (let at = 0; at < 8; at++) {
    const type = chance(0.1) ? "function" : "model";
    const config = type === "model" && chance(0.35) ? { materialized: "ephemeral" } : {};
    made.push(resource(`${type}.shop.m${at}`, some(between(1, 2)), { config }));
    if (config.materialized && chance(0.5)) tests.push(resource(`unit_test.shop.u${at}`, [`model.shop.m${at}`]));
  }
  for (let at = 0; at < 6; at++)
    tests.push(resource(`test.shop.t${at}`, some(between(1, 3)), { config: { severity: pick(["error", "warn"]) } }));
  return [...made, ...tests];
}

/** Returns the ids that dbt skips when one test fails, by a slow and direct reading of its rule. */
function skippedAfter(failed, resources) {
  const byId = new Map(resources.map((each) => [each.unique_id, each]));
  const above = (id) => byId.get(id).depends_on.nodes.flatMap((parent) => [parent, ...above(parent)]);
  const waits = (test, { unique_id, resource_type }) =>
    test.resource_type === "unit_test"
      ? test.depends_on.nodes[0] === unique_id
      : resource_type === "model" && test.depends_on.nodes.every((id) => above(unique_id).includes(id));
  const skipped = new Set(resources.filter((each) => waits(failed, each)).map(({ unique_id }) => unique_id));
  for (const id of skipped)
    for (const each of resources) if (each.depends_on.nodes.includes(id)) skipped.add(each.unique_id);
  skipped.delete(failed.unique_id);
  return [...skipped];
}

test("a failed test blocks what dbt build skips, in 150 random projects", async () => {
  const project = new Project();
  for (let seed = 0; seed < 150; seed++) {
    const resources = randomResources(seededRng(seed));
    const toml = stringify({ graph: { name: "shop" }, node: nodesFor(project, resources) });
    const { graph } = await parseDefinition("graph.toml", Buffer.from(toml));
    for (const failed of resources.filter(({ resource_type }) => resource_type.endsWith("test"))) {
      const facts = new Map();
      const readiness = new Readiness(graph, (node) => facts.get(node));
      const ready = () => graph.nodes.filter((node) => readiness.stateOf(node) === "ready");
      for (let nodes = ready(); nodes.length > 0; nodes = ready()) {
        for (const node of nodes) facts.set(node, node.name === failed.name ? "failed" : "succeeded");
        readiness.update(nodes);
      }
      const blocked = graph.nodes.filter((node) => !facts.has(node)).map(({ name }) => name);
      const skipped = skippedAfter(failed, resources).map((id) => id.split(".")[2]);
      expect(blocked.sort(), `${failed.name} of seed ${seed}`).toEqual(
        skipped.filter((name) => graph.byName.has(name)).sort(),
      );
    }
  }
});
