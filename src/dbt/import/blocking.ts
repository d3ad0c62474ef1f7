// Computes what `dbt build` skips when a test fails. A data test blocks each model, seed and snapshot that descends
// from all of the test's parents. A unit test blocks its own model. Both also block everything downstream of those.

import { pushTo } from "../../util/collections/get-or-create.js";
import { memoize } from "../../util/collections/memoize.js";
import { reachable } from "../../util/collections/reachable.js";
import { type Manifest, parentsOf, type Resource } from "../project/manifest.js";

const waitsForTests = ({ resource_type }: Resource): boolean => ["model", "seed", "snapshot"].includes(resource_type);

/** The resources that one test blocks. */
export interface Blocked {
  /** The nearest blocked resources that have a node. All other blocked nodes are downstream of these. */
  readonly first: readonly Resource[];
  has(resource: Resource): boolean;
}

export class Blocking {
  private readonly children = new Map<Resource, Resource[]>();
  private readonly allDescendantsOf = memoize((start: Resource) => this.descendantsOf([start], () => true));

  constructor(
    private readonly manifest: Manifest,
    private readonly hasNode: (resource: Resource) => boolean,
  ) {
    for (const resource of manifest.resources.values())
      for (const parent of parentsOf(this.manifest, resource)) pushTo(this.children, parent, resource);
  }

  /** Returns the descendants of `starts`. The walk continues only through resources that `passes` accepts. */
  private descendantsOf(starts: readonly Resource[], passes: (resource: Resource) => boolean): Set<Resource> {
    const childrenOf = (resource: Resource): Resource[] => this.children.get(resource) ?? [];
    return reachable(starts.flatMap(childrenOf), (each) => (passes(each) ? childrenOf(each) : []));
  }

  private descendsFrom(resource: Resource, ancestor: Resource): boolean {
    return resource.depends_on?.nodes?.includes(ancestor.unique_id) || this.allDescendantsOf(ancestor).has(resource);
  }

  blockedBy(test: Resource): Blocked {
    const isUnit = test.resource_type === "unit_test";
    const parents = parentsOf(this.manifest, test).slice(0, isUnit ? 1 : undefined);
    const isBelowAll = (resource: Resource): boolean => parents.every((each) => this.descendsFrom(resource, each));
    const has = (resource: Resource): boolean => {
      if (isUnit)
        return !(resource.resource_type === "unit_test" && parentsOf(this.manifest, resource)[0] === parents[0]);
      if (waitsForTests(resource)) return isBelowAll(resource);
      return parentsOf(this.manifest, resource).some((parent) => !parents.includes(parent) && has(parent));
    };
    const isFirst = (resource: Resource): boolean => resource !== test && this.hasNode(resource) && has(resource);
    const reached = this.descendantsOf(parents.slice(0, 1), (resource) => !isFirst(resource));
    return { first: [...reached].filter(isFirst), has };
  }
}
