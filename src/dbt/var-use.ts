// Which of a call's vars shape the rows that a model's table holds.
import { dependenciesIn, type Tree } from "./dependencies.js";
import { ancestorsOf, isBuilt, isEphemeral, type Resource } from "./manifest.js";

const stored = ["table", "seed", "external"];
const derived = ["view", "materialized_view", "dynamic_table", "function"];

/**
 * A build replaces all of a `stored` table, and all of a `derived` one, which also follows its parents afterwards. It adds
 * to one that is `cumulative`. Of a custom materialization that is `unknown`.
 */
export function kindOf({ config = {}, resource_type }: Resource): "stored" | "derived" | "cumulative" | "unknown" {
  const { materialized = resource_type, full_refresh, meta } = config;
  if (meta?.freshet?.all_partitions === true || resource_type === "snapshot") return "cumulative";
  if (materialized === "incremental") return full_refresh === true ? "stored" : "cumulative";
  return stored.includes(materialized) ? "stored" : derived.includes(materialized) ? "derived" : "unknown";
}

/** Gives the names of those of `given` that a model uses, itself or through its parents. */
export function varUseIn(tree: Tree, given: readonly string[]): (model: Resource) => string[] {
  // A hook that logs the partition shapes no table.
  const dependenciesOf = dependenciesIn(tree, { hooks: false });
  const own = new Map<Resource, readonly string[]>();
  const usedBy = (resource: Resource): readonly string[] => {
    const known = own.get(resource);
    if (known) return known;
    const { vars } = dependenciesOf([resource]);
    const names = given.filter((name) => vars.has(name) || vars.has(""));
    own.set(resource, names);
    return names;
  };
  const passesOn = (each: Resource): boolean => isEphemeral(each) || (isBuilt(each) && kindOf(each) !== "cumulative");
  return (model) => {
    if (!passesOn(model)) return [];
    return [...new Set([model, ...ancestorsOf(tree.manifest, model, passesOn).filter(passesOn)].flatMap(usedBy))];
  };
}
