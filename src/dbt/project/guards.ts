// Checks that a graph still matches its dbt project. The graph has the shape that dbt parsed at the import, but each
// task parses again with its own vars and target. Flags tell the task what to expect, and are not fingerprinted.
import { someOf } from "../../util/text.js";
import {
  ancestorsOf,
  idsOf,
  isBuilt,
  isEphemeral,
  isTest,
  type Manifest,
  parentsOf,
  type Resource,
  resourcesOf,
} from "./manifest.js";

export interface Guards {
  /** The ids that the graph builds before the node, or undefined to skip this check. */
  readonly parents?: readonly string[];
  /** The ids that the graph leaves out because they were disabled. */
  readonly absent?: readonly string[];
  /** The ids with an `enabled` setting, which a run's vars or target may turn off. */
  readonly optional?: readonly string[];
}

export const importAgain = "import or publish the project again, with the variables and target of its runs";

export const builtParentsOf = (manifest: Manifest, resource: Resource): string[] =>
  idsOf(ancestorsOf(manifest, resource, isEphemeral).filter(isBuilt));

/** Checks whether a resource can be disabled. dbt disables a test along with the resource that it tests. */
export function isOptional(manifest: Manifest, resource: Resource): boolean {
  const isTied = isTest(resource) || resource.resource_type === "unit_test";
  const deciding = [resource, ...(isTied ? parentsOf(manifest, resource) : [])];
  return deciding.some(({ unrendered_config }) => unrendered_config?.enabled !== undefined);
}

export function guardFlags(guards: Guards): string[] {
  return (["parents", "absent", "optional"] as const).flatMap((flag) => {
    const ids = guards[flag];
    if (!ids || (ids.length === 0 && flag !== "parents")) return [];
    return `--${flag}=${ids.map(encodeURIComponent).sort().join()}`;
  });
}

/** Returns why the graph no longer builds what dbt would, or undefined if the two match. */
export function mismatchOf(
  manifest: Manifest,
  own: readonly Resource[],
  { parents, absent }: Guards,
): string | undefined {
  const enabled = idsOf(resourcesOf(manifest, absent));
  if (enabled.length > 0) return `dbt now builds ${someOf(enabled)}, which the graph leaves out; ${importAgain}`;
  if (!parents) return undefined;
  const known = new Set(
    idsOf(resourcesOf(manifest, parents).flatMap((each) => [each, ...ancestorsOf(manifest, each)])),
  );
  for (const resource of own) {
    const unknown = builtParentsOf(manifest, resource).filter((id) => !known.has(id));
    if (unknown.length > 0)
      return `${resource.unique_id} now needs ${someOf(unknown)}, which the graph does not build ahead of it; ${importAgain}`;
  }
  return undefined;
}
