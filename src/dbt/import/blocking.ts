// Computes what `dbt build` skips when a test fails. A data test blocks each model, seed and snapshot that descends
// from all of the test's parents. A unit test blocks its own model. Both also block everything downstream of those.
import type { Manifest, Resource } from "../project/manifest.js";

const waitsForTests = ({ resource_type }: Resource): boolean => ["model", "seed", "snapshot"].includes(resource_type);

/** The resources that one test blocks. */
export interface Blocked {
  /** The nearest blocked resources that have a node. All other blocked nodes are downstream of these. */
  readonly first: readonly Resource[];
  has(resource: Resource): boolean;
}

export class Blocking {
  private readonly children = new Map<Resource, Resource[]>();
  private readonly descendants = new Map<Resource, ReadonlySet<Resource>>();

  constructor(
    private readonly manifest: Manifest,
    private readonly hasNode: (resource: Resource) => boolean,
  ) {
    for (const resource of manifest.resources.values())
      for (const parent of this.parentsOf(resource))
        this.children.get(parent)?.push(resource) ?? this.children.set(parent, [resource]);
  }

  private parentsOf({ depends_on }: Resource): Resource[] {
    return (depends_on?.nodes ?? []).flatMap((id) => this.manifest.resources.get(id) ?? []);
  }

  /** Returns the descendants of `starts`. The walk continues only through resources that `passes` accepts. */
  private descendantsOf(starts: readonly Resource[], passes: (resource: Resource) => boolean): Set<Resource> {
    const reached = new Set(starts.flatMap((start) => this.children.get(start) ?? []));
    for (const resource of reached)
      for (const child of passes(resource) ? (this.children.get(resource) ?? []) : []) reached.add(child);
    return reached;
  }

  private descendsFrom(resource: Resource, ancestor: Resource): boolean {
    if (resource.depends_on?.nodes?.includes(ancestor.unique_id)) return true;
    const all = this.descendants.get(ancestor) ?? this.descendantsOf([ancestor], () => true);
    this.descendants.set(ancestor, all);
    return all.has(resource);
  }

  blockedBy(test: Resource): Blocked {
    const isUnit = test.resource_type === "unit_test";
    const parents = this.parentsOf(test).slice(0, isUnit ? 1 : undefined);
    const isBelowAll = (resource: Resource): boolean => parents.every((each) => this.descendsFrom(resource, each));
    const has = (resource: Resource): boolean => {
      if (isUnit) return !(resource.resource_type === "unit_test" && this.parentsOf(resource)[0] === parents[0]);
      if (waitsForTests(resource)) return isBelowAll(resource);
      return this.parentsOf(resource).some((parent) => !parents.includes(parent) && has(parent));
    };
    const isFirst = (resource: Resource): boolean => resource !== test && this.hasNode(resource) && has(resource);
    const reached = this.descendantsOf(parents.slice(0, 1), (resource) => !isFirst(resource));
    return { first: [...reached].filter(isFirst), has };
  }
}
