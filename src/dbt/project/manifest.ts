// Reads the parts of dbt's manifest.json that a graph needs.

import { readFileSync } from "node:fs";
import { reachable } from "../../util/collections/reachable.js";
import { decodeText, utf16Refusal } from "../../util/encoding.js";
import { errorCode, messageOf, UserError } from "../../util/errors.js";

interface Rows {
  readonly fixture?: string | null;
}

/** A model, seed, snapshot, function, test or source. The field names are dbt's. */
export interface Resource {
  readonly unique_id: string;
  readonly resource_type: string;
  readonly name: string;
  readonly package_name: string;
  readonly fqn: readonly string[];
  readonly original_file_path: string;
  /** The YAML file that describes the resource, as `package://path`. */
  readonly patch_path?: string | null;
  readonly description?: string | null;
  readonly tags?: readonly string[];
  readonly version?: string | number | null;
  readonly source_name?: string;
  readonly relation_name?: string | null;
  /** The node whose YAML declares this generic test. */
  readonly attached_node?: string | null;
  /** The YAML entry that declares this generic test, such as `models.orders`. */
  readonly file_key_name?: string | null;
  readonly column_name?: string | null;
  readonly test_metadata?: { readonly name?: string };
  readonly language?: string;
  readonly raw_code?: string;
  readonly compiled_path?: string | null;
  /** The input rows of a unit test. */
  readonly given?: readonly Rows[];
  readonly expect?: Rows;
  readonly unrendered_config?: { readonly enabled?: unknown };
  readonly depends_on?: { readonly nodes?: readonly string[]; readonly macros?: readonly string[] };
  readonly config?: {
    readonly enabled?: boolean;
    readonly materialized?: string;
    readonly incremental_strategy?: string | null;
    /** The strategy of a snapshot. */
    readonly strategy?: string | null;
    readonly severity?: string;
    readonly persist_docs?: Readonly<Record<string, unknown>> | null;
    readonly full_refresh?: boolean | null;
    /** The file of a dbt-duckdb external model. */
    readonly location?: string | null;
    readonly meta?: { readonly freshet?: Partial<Record<"ignore_env" | "all_partitions", unknown>> | null } | null;
  };
}

type Block = Pick<Resource, "name" | "package_name" | "original_file_path">;

export type Macro = Block & Pick<Resource, "depends_on"> & { readonly macro_sql?: string };

export interface Manifest {
  readonly project: string;
  readonly adapter: string | undefined;
  readonly resources: ReadonlyMap<string, Resource>;
  readonly macros: ReadonlyMap<string, Macro>;
  readonly docs: readonly Block[];
  /** The ids of the resources that exist but are disabled. */
  readonly disabled: ReadonlySet<string>;
}

type Document = Partial<Record<"nodes" | "sources" | "functions" | "unit_tests", Record<string, Resource>>> & {
  readonly metadata?: Partial<Record<"dbt_schema_version" | "project_name" | "adapter_type", string>>;
  readonly macros?: Record<string, Macro>;
  readonly docs?: Record<string, Block>;
  readonly disabled?: Record<string, unknown> | null;
};

/** The manifest version of dbt 1.6, the first that names the project. */
const oldestSchema = 10;
const remedy = 'write it again with "dbt parse"';

function readDocument(file: string): Document | null {
  try {
    const bytes = readFileSync(file);
    const refusal = utf16Refusal("it", bytes);
    if (refusal) throw new Error(refusal);
    return JSON.parse(decodeText(bytes));
  } catch (error) {
    if (errorCode(error) === "ENOENT")
      throw new UserError(`there is no manifest at ${file}; write one with "dbt parse"`);
    throw new UserError(`cannot read ${file} (${messageOf(error)}); ${remedy}`);
  }
}

const isComplete = (resource: Resource | null): boolean =>
  Array.isArray(resource?.fqn) &&
  [resource.unique_id, resource.resource_type, resource.name, resource.original_file_path].every(
    (text) => typeof text === "string",
  );

export function readManifest(file: string): Manifest {
  const { metadata, nodes, sources, functions, unit_tests, macros, docs, disabled } = readDocument(file) ?? {};
  const schema = /\/manifest\/v(\d+)/.exec(metadata?.dbt_schema_version ?? "")?.[1];
  if (schema && Number(schema) < oldestSchema)
    throw new UserError(`${file} is a manifest of version ${schema}, which is too old; ${remedy}, in dbt 1.6 or later`);
  const resources = Object.entries({ ...sources, ...functions, ...nodes, ...unit_tests });
  if (!schema || !metadata?.project_name || !resources.every(([, resource]) => isComplete(resource)))
    throw new UserError(`${file} is not a dbt manifest; ${remedy}`);
  // The manifest still lists a test of a disabled model. dbt also skips a model or a test whose file is empty.
  const isEnabled = ({ config, resource_type, raw_code }: Resource): boolean =>
    config?.enabled !== false && !(["model", "test"].includes(resource_type) && raw_code?.trim() === "");
  const enabled = new Map(resources.filter(([, resource]) => isEnabled(resource)).sort(([a], [b]) => (a < b ? -1 : 1)));
  const listed = [...Object.keys(disabled ?? {}), ...resources.map(([id]) => id)];
  return {
    project: metadata.project_name,
    adapter: metadata.adapter_type,
    // Sorted, since dbt's order depends on what it parsed last.
    resources: enabled,
    macros: new Map(Object.entries(macros ?? {})),
    docs: Object.values(docs ?? {}),
    disabled: new Set(listed.filter((id) => !enabled.has(id))),
  };
}

export const isTest = ({ resource_type }: Resource): boolean => resource_type === "test";
export const isSource = ({ resource_type }: Resource): boolean => resource_type === "source";
export const isEphemeral = ({ config }: Resource): boolean => config?.materialized === "ephemeral";

/** Checks whether dbt creates an object in the warehouse for a resource. */
export const isBuilt = (resource: Resource): boolean =>
  ["model", "seed", "snapshot", "function"].includes(resource.resource_type) && !isEphemeral(resource);

/** Returns the resources that have these ids and are enabled. */
export const resourcesOf = ({ resources }: Manifest, ids: Iterable<string> = []): Resource[] =>
  [...ids].flatMap((id) => resources.get(id) ?? []);

export const parentsOf = (manifest: Manifest, { depends_on }: Resource): Resource[] =>
  resourcesOf(manifest, new Set(depends_on?.nodes));

export const idsOf = (resources: Iterable<Pick<Resource, "unique_id">>): string[] =>
  Array.from(resources, ({ unique_id }) => unique_id);

/** Returns the ancestors of `start`. The walk continues only through resources that `passes` accepts. */
export function ancestorsOf(manifest: Manifest, start: Resource, passes = (_: Resource) => true): Resource[] {
  return [...reachable([start], (each) => (each === start || passes(each) ? parentsOf(manifest, each) : []))].slice(1);
}
