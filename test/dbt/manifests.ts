// Manifests as dbt writes them, for tests that need no dbt.

import { loadProject } from "../../src/dbt/import/load-project.js";
import { dbtNodes } from "../../src/dbt/import/nodes.js";

export function resource(id, parents = [], rest = {}) {
  const [resource_type, package_name, name] = id.split(".");
  const original_file_path = `${resource_type}s/${name}.sql`;
  const own = { unique_id: id, resource_type, package_name, name, fqn: [package_name, name], original_file_path };
  return { ...own, depends_on: { nodes: parents }, ...rest };
}

export const macro = (id, body = "") => resource(`macro.${id}`, [], { macro_sql: body });

/** The nodes for the dbt project in the folder `shop`. */
export function nodesFor(project, resources, options = {}, graph = {}) {
  const byId = (isMacro) =>
    Object.fromEntries(
      resources.filter((each) => (each.resource_type === "macro") === isMacro).map((each) => [each.unique_id, each]),
    );
  const metadata = { dbt_schema_version: "dbt/manifest/v12.json", project_name: "shop", adapter_type: "duckdb" };
  if (!project.has("shop/dbt_project.yml")) project.write("shop/dbt_project.yml");
  project.write("manifest.json", JSON.stringify({ metadata, nodes: byId(false), macros: byId(true) }));
  const loaded = loadProject(project.path("shop"), {}, project.path("manifest.json"));
  return dbtNodes(
    loaded,
    { project: "shop", ...options },
    { name: "shop", hasBounds: false, hasKeys: false, vars: [], ...graph },
  );
}
