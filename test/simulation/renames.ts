// Renames at random, and the invariant that a rename loses and reruns nothing. A new name is the first with a suffix, so
// the checker can tell what it stands for without asking the engine.
import { isDeepStrictEqual } from "node:util";
import { bind } from "../../src/features/renames/bind.js";
import { Planner } from "../../src/features/staleness/planner.js";

const suffix = "_new";

export const firstName = (name) => name.replace(suffix, "");

/** Renames some nodes, assets and sources of a graph file. */
export function withRenames(rng, { graph, source, node }) {
  const renamed = new Set();
  const now = (name) => (renamed.has(name) ? name + suffix : name);
  for (const { name, produces } of node) {
    if (rng.chance(0.5)) renamed.add(name);
    // Every graph renames its root's asset, so that a follower can always use the new name.
    for (const asset of [produces ?? []].flat()) if (name === "root" || rng.chance(0.5)) renamed.add(asset);
  }
  for (const { name } of source) if (rng.chance(0.5)) renamed.add(name);
  const inTemplate = (text) => text?.replace(/(?<=upstream\.|")\w+/g, now);
  const renameNode = (each) => {
    const { name, produces, consumes, after, checks, params } = each;
    // A node with assets needs no line for its own name.
    const lines = [produces ?? name].flat().flatMap((old) => (renamed.has(old) ? [[now(old), old]] : []));
    return {
      ...each,
      name: now(name),
      produces: Array.isArray(produces) ? produces.map(now) : produces && now(produces),
      renamed_from: lines.length > 0 ? Object.fromEntries(lines) : undefined,
      consumes: consumes?.map(now),
      after: after?.map(now),
      checks: checks && now(checks),
      each: inTemplate(each.each),
      params: { argv: params.argv.map(inTemplate) },
    };
  };
  const renameSource = (each) => ({
    ...each,
    name: now(each.name),
    asset: renamed.has(each.asset) || rng.chance(0.5) ? each.asset + suffix : each.asset,
  });
  return { graph, source: source.map(renameSource), node: node.map(renameNode) };
}

const withKeys = (object, rename) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [rename(key), value]));

/** Keys a task's inputs as records are. A name that the task's definition does not have then matches no record. */
export function inputsById(node, inputs) {
  const entries = Object.entries(inputs).map(([name, output]) => {
    const input = [...node.inputs, ...node.sources].find((each) => each.name === name);
    const hasParts = input?.assets?.length > 1 && output?.constructor === Object;
    const partOf = (key) => (key === "items" ? key : (input.assetIds[input.assets.indexOf(key)] ?? `unknown ${key}`));
    return [input?.id ?? `unknown ${name}`, hasParts ? withKeys(output, partOf) : output];
  });
  return Object.fromEntries(entries);
}

export class Renames {
  #ids = new Map();

  constructor(checker) {
    this.checker = checker;
  }

  idOf = (graph, name) => this.#ids.get(`${graph} ${firstName(name)}`);

  /** Keys the output of a node with several assets as records are. */
  outputById = (graph, output) =>
    output.constructor === Object ? withKeys(output, (key) => this.idOf(graph, key) ?? key) : output;

  /** Checks that everything in a definition has the id that it has in every other. */
  bound({ name: graph, nodes, sources }) {
    const assets = nodes.flatMap(({ assets, assetIds }) => assets.map((name, at) => ({ name, id: assetIds[at] })));
    const hasResults = (id) => [...this.checker.history.under("swale.tasks.")].some(([key]) => key.endsWith(`.${id}`));
    for (const { name, id, check } of [...nodes, ...sources, ...assets]) {
      const earlier = this.idOf(graph, name) ?? id;
      // A check that has no history to lose may be taken for the successor of another.
      const known = check && earlier === name && !hasResults(earlier) ? id : earlier;
      this.#ids.set(`${graph} ${firstName(name)}`, known);
      if (name !== id) this.checker.count("rename bound");
      this.checker.check(id === known, 11, `${name} of ${graph} has lost its history`);
    }
  }
}

/** Checks that two files that differ only in names have the same plan for every run. */
export async function checkPlansAgree(hand, { graphs, checker }, dirs) {
  for (const { name, definitions } of graphs) {
    for (const [key, run] of checker.history.under(`swale.runs.${name}.`)) {
      const plans = [];
      for (const file of [definitions[0], definitions[2]]) {
        const { graph } = (await bind(hand, file)).definition;
        const plan = await new Planner(hand, graph, dirs).plan(key.split(".")[3]);
        plans.push(Array.from(plan, ([{ id }, { kind }]) => `${id} ${kind}`));
      }
      // Retention may have expired the run between the two plans.
      if (checker.history.values.get(key) !== run) continue;
      checker.count("renamed plan");
      checker.check(isDeepStrictEqual(...plans), 11, `a rename changes the plan of ${key}: ${plans.join(" to ")}`);
    }
  }
}
