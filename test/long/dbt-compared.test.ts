// freshet against `dbt build`, each in its own copy of a generated project. DBT_SEEDS=8,9 tries others.
import { expect } from "vitest";
import { Warehouse, withDbt } from "../support/dbt.js";
import { seededRng } from "../support/rng.js";
import { RandomProject } from "./dbt-projects.js";

const seeds = (process.env.DBT_SEEDS ?? "3,4,7").split(",").map(Number);
const editsEach = 8;

/** dbt's id, by the name of the node that runs it. */
const idsOf = (nodes) =>
  new Map(
    nodes
      .flatMap(({ params }) => params.argv?.join(" ").match(/(?<=--expect=)\S+/g) ?? [])
      .map((pair) => pair.split("=")),
  );

/** What dbt did with each node's resource, in freshet's words. */
async function built(app, ids) {
  const { exit, stdout } = await app.dbt("build");
  expect([0, 1], stdout).toContain(exit);
  const { results } = JSON.parse(app.read("shop/target/run_results.json"));
  const statuses = new Map(results.map(({ unique_id, status }) => [unique_id, status]));
  const words = { success: "succeeded", pass: "succeeded", error: "failed", fail: "failed", skipped: "blocked" };
  const known = new Set(ids.values());
  const states = {};
  for (const [node, id] of ids) states[node] = words[statuses.get(id)] ?? statuses.get(id);
  // The unit test of a model with a node is part of that node's task.
  for (const [id, status] of statuses) {
    const [type, , model] = id.split(".");
    if (type === "unit_test" && !known.has(id) && words[status] === "failed") states[model] = "failed";
    if (!known.has(id)) expect(type === "operation" || (type === "unit_test" && ids.has(model)), id).toBe(true);
  }
  return { exit, states };
}

async function made(shop, ids, flags) {
  const { exit } = await shop.run(flags);
  const nodes = await shop.nodes("shop none");
  const stateOf = ({ state, severity }) => (state === "failed" && severity === "warn" ? "warn" : state);
  return { exit, states: Object.fromEntries([...ids.keys()].map((node) => [node, stateOf(nodes[node])])) };
}

/** For each resource, its parents and all that dbt would run it with. */
async function compiled(app) {
  const { exit, stdout } = await app.dbt("compile", "--no-partial-parse");
  expect(exit, stdout).toBe(0);
  const { nodes, sources, unit_tests } = JSON.parse(app.read("shop/target/manifest.json"));
  return Object.entries({ ...nodes, ...sources, ...unit_tests }).map(([id, node]) => ({
    id,
    parents: node.depends_on?.nodes ?? [],
    meaning: JSON.stringify([
      node.compiled_code,
      node.config,
      node.relation_name,
      id.startsWith("seed") && node.checksum,
    ]),
  }));
}

function changed(before, after) {
  const was = new Map(before.map(({ id, meaning }) => [id, meaning]));
  const ids = new Set(after.filter(({ id, meaning }) => was.get(id) !== meaning).map(({ id }) => id));
  for (const id of ids) for (const child of after) if (child.parents.includes(id)) ids.add(child.id);
  return ids;
}

withDbt.each(seeds)("project %i is built, stopped and found stale as dbt has it", async (seed) => {
  const project = new RandomProject(seed);
  const [shop, app] = [new Warehouse(), new Warehouse()];
  const save = () => {
    for (const copy of [shop, app]) {
      copy.put(project.files);
      Object.assign(copy.env, project.env);
    }
  };
  const report = (what) => `${what}, of ${JSON.stringify(project)}`;
  save();
  for (const { exit, stdout } of await Promise.all([shop.dbt("deps"), app.dbt("deps")])) expect(exit, stdout).toBe(0);

  let ids = idsOf(await shop.import("--partition none"));
  const compare = async (what, flags) => {
    const [ours, theirs] = await Promise.all([made(shop, ids, flags), built(app, ids)]);
    expect(ours, report(what)).toEqual(theirs);
  };
  await compare("with faults");
  project.isFaulty = false;
  save();
  ids = idsOf(await shop.import("--partition none"));
  await compare("once mended", "--stale");
  expect(await shop.stale()).toEqual([]);

  const rng = seededRng(seed);
  const knobs = Object.keys(project.knobs);
  const before = await compiled(app);
  const turned = [];
  for (let edit = 0; edit < editsEach; edit++) {
    const [knob] = knobs.splice(rng.between(0, knobs.length - 1), 1);
    turned.push(knob);
    project.knobs[knob]++;
    save();
    const [stale, after] = await Promise.all([shop.stale(), compiled(app)]);
    const differing = changed(before, after);
    const expected = [...ids].filter(([, id]) => differing.has(id)).map(([node]) => node);
    expect(stale, report(`after an edit of ${knob}`)).toEqual(expected.sort());
    project.knobs[knob]--;
  }

  for (const knob of turned) project.knobs[knob]++;
  save();
  await compare("after the edits", "--stale");
  const tables = project.models.filter(({ materialized }) => materialized !== "ephemeral");
  const sql = tables.map(({ name }) => `select '${name}' as name, v from ${name}`).join(" union all ");
  expect(await shop.query(`${sql} order by name`)).toEqual(await app.query(`${sql} order by name`));
});
