// Turns dbt's names into node names. dbt allows capitals, dots, spaces, any alphabet, any length, and duplicates.

import { sha256 } from "../../core/runs/ids.js";
import { groupBy } from "../../util/collections/get-or-create.js";
import type { Resource } from "../project/manifest.js";

export const toNodeName = (name: string): string =>
  name
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .replace(/[^a-z0-9_]+/g, "_");

function fullName({ name, version, source_name }: Resource): string {
  if (source_name !== undefined) return `source_${source_name}_${name}`;
  return version === undefined || version === null ? name : `${name}_v${version}`;
}

/** Names each resource. A name that would clash, be too long or have no letters left ends in a hash of dbt's id. */
export function nameAll(
  resources: readonly Resource[],
  project: string,
  prefix: string,
  lengthMax: number,
): Map<Resource, string> {
  const byName = groupBy(resources, (resource) => prefix + toNodeName(fullName(resource)));
  const names = new Map<Resource, string>();
  for (const [name, group] of byName) {
    // The project's own model keeps the plain name, since renaming it would detach it from its history.
    const owner =
      group.length === 1
        ? group[0]
        : group.find(
            (each) =>
              each.package_name === project && !each.resource_type.endsWith("test") && prefix + each.name === name,
          );
    const fits = name.length <= lengthMax && /[a-z0-9]/.test(name.slice(prefix.length));
    for (const resource of group) {
      const hashed = `${name.slice(0, Math.max(0, lengthMax - 9))}_${sha256(resource.unique_id).slice(0, 8)}`;
      names.set(resource, fits && resource === owner ? name : hashed);
    }
  }
  return names;
}
