// Writes a dbt project as a TOML graph file.
import { stringify } from "smol-toml";
import type { PartitionKind } from "../../core/partitions/partition.js";
import type { Project } from "./load-project.js";
import { toNodeName } from "./names.js";
import { dbtNodes } from "./nodes.js";
import type { DbtOptions } from "./options.js";

export interface ImportSettings {
  readonly name?: string;
  readonly partition: PartitionKind;
  readonly vars: Readonly<Record<string, string | number | boolean>>;
}

export function importedDocument(
  project: Project,
  options: DbtOptions,
  { partition, vars, ...header }: ImportSettings,
): object {
  const name = header.name ?? toNodeName(project.manifest.project);
  const graph = { name, hasBounds: partition !== "none", hasKeys: false, vars: Object.keys(vars) };
  const loaders = [...new Set(Object.values(options.sources ?? {}))];
  return {
    // Partitions share the warehouse's tables, so one run must not rebuild a model between the steps of another.
    graph: { name, partition, max_active_runs: 1 },
    vars: graph.vars.length > 0 ? vars : undefined,
    source: loaders.length > 0 ? loaders.map((asset) => ({ asset })) : undefined,
    node: dbtNodes(project, options, graph),
  };
}

export function tomlOf(document: object): string {
  const note = [
    '# Written by "freshet import dbt". Its paths start from the folder where that was typed, so keep it there.',
    "# Import again when models, tests, refs or overrides of dbt's macros come or go.",
  ];
  return `${note.join("\n")}\n\n${stringify(document).replaceAll("\n\n[node.params]\n", "\n[node.params]\n").trimEnd()}`;
}
