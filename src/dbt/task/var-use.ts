import { memoize } from "../../util/collections/memoize.js";
import { dependencyFinder, type ProjectTree } from "../project/dependencies.js";
import { ancestorsOf, isBuilt, isEphemeral, type Resource } from "../project/manifest.js";

const stored = ["table", "seed", "external"];
const derived = ["view", "materialized_view", "dynamic_table", "function"];

/**
 * Classifies a model by what a build does to its table. A build replaces a `stored` table. It also replaces a `derived`
 * one, such as a view, which then follows its parents. It adds to a `cumulative` one. The effect of a custom
 * materialization is `unknown`.
 */
export function tableKindOf({ config = {}, resource_type }: Resource): "stored" | "derived" | "cumulative" | "unknown" {
  const { materialized = resource_type, full_refresh, meta } = config;
  if (meta?.freshet?.all_partitions === true || resource_type === "snapshot") return "cumulative";
  if (materialized === "incremental") return full_refresh === true ? "stored" : "cumulative";
  return stored.includes(materialized) ? "stored" : derived.includes(materialized) ? "derived" : "unknown";
}

/** Returns a function that lists the `given` vars that affect a model's rows, directly or through its parents. */
export function varUseFinder(tree: ProjectTree, given: readonly string[]): (model: Resource) => string[] {
  // Hooks are left out: one that logs the partition affects no table.
  const dependenciesOf = dependencyFinder(tree, { hooks: false });
  const usedBy = memoize((resource: Resource) => {
    const { vars } = dependenciesOf([resource]);
    return given.filter((name) => vars.has(name) || vars.has(""));
  });
  const passesOn = (each: Resource): boolean =>
    isEphemeral(each) || (isBuilt(each) && tableKindOf(each) !== "cumulative");
  return (model) => {
    if (!passesOn(model)) return [];
    return [...new Set([model, ...ancestorsOf(tree.manifest, model, passesOn).filter(passesOn)].flatMap(usedBy))];
  };
}
