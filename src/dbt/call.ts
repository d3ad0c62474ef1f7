// The command line of a node that calls dbt. It is a template, which task.ts receives filled in.
import { formatTime } from "../model/duration.js";
import { safePartition } from "../model/ids.js";
import { withKey } from "../model/keyed.js";
import { boundsOf, latestPartition, partitionKinds } from "../model/partition.js";
import type { Resource } from "./manifest.js";
import type { DbtOptions } from "./options.js";
import type { Vars } from "./packages.js";
import { type Parsing, type Project, targetFlags } from "./project.js";

/** What the nodes need to know of their graph. */
export interface Surroundings {
  readonly name: string;
  readonly hasBounds: boolean;
  readonly hasKeys: boolean;
  readonly vars: readonly string[];
}

/** Text from dbt or the user, in which braces are only braces. */
export const literal = (text: string): string => text.replaceAll("{{", '{{ "{{" }}');

/** Spaces, commas and the like mean something in a selector and have no escape, so a wildcard stands for each. */
const pattern = (text: string): string => text.replace(/[^\p{L}\p{N}_.-]/gu, "?");

/** dbt cannot select by id, and a name alone also selects a folder of that name. */
export function selectorOf({ fqn, resource_type, original_file_path }: Resource): string {
  const file = original_file_path.split(/[/\\]/).at(-1) ?? "";
  return `fqn:${pattern(fqn.join("."))},resource_type:${resource_type},file:${pattern(file)}`;
}

/** Tells a test from others of its name and file, by its kind and by what it tests. */
export function narrowingOf(test: Resource, parents: readonly Resource[]): string {
  const below = parents.map(({ source_name, package_name, name, fqn }) =>
    source_name === undefined
      ? `fqn:${pattern(fqn.join("."))}+1`
      : `source:${[package_name, source_name, name].map((part) => pattern(part).replaceAll(".", "?")).join(".")}+1`,
  );
  const kind = test.test_metadata?.name;
  return [`package:${pattern(test.package_name)}`, ...(kind ? [`test_name:${pattern(kind)}`] : []), ...below].join();
}

/** dbt renders a var's value as a template, and a key may be any text from anywhere. */
export const asVar = (text: string): string => (/\{[{%#]/.test(text) ? text.replaceAll("{", "{{ '{' }}") : text);

/** What dbt parses a project with: the graph's defaults, and a partition such as its runs will have. */
export function varsForParsing(kind: string, key: string | undefined, defaults: Vars): Parsing {
  const by = key === undefined ? {} : { partition_by: asVar(key) };
  const known = partitionKinds.find((each) => each === kind) ?? "none";
  const partitioning = { kind: known, timezone: "UTC" };
  const partition = latestPartition(partitioning, Date.now());
  const bounds = boundsOf(partition, partitioning);
  const times = bounds && {
    partition_start: formatTime(bounds.start_ms),
    partition_end: formatTime(bounds.end_ms),
    partition_date: bounds.date,
  };
  return { vars: { ...by, ...defaults }, sample: { partition: safePartition(withKey(partition, key)), ...times } };
}

function varsOf({ hasBounds, hasKeys, vars }: Surroundings): string {
  const parts = [...(hasBounds ? ["start", "end", "date"] : []), ...(hasKeys ? ["by"] : [])];
  const pairs = [
    ["partition", "partition"],
    ...parts.map((part) => [`partition_${part}`, `partition.${part}`]),
    ...vars.map((name) => [name, `vars.${name}`]),
  ];
  return `{ ${pairs.map(([name, reference]) => `"${name}": {{ ${reference} | json }}`).join(", ")} }`;
}

/** These keep the warehouse in a file, which one process at a time may write. */
const oneWriter = ["duckdb", "sqlite"];

export interface Call {
  /** What must be among dbt's results, by its name in the graph. */
  readonly expected: ReadonlyMap<string, Resource>;
  readonly selection: readonly string[];
  readonly flags?: readonly string[];
}

export function argvOf({ manifest }: Project, options: DbtOptions, graph: Surroundings, call: Call): string[] {
  const hasBatches = [...call.expected.values()].some(({ config }) => config?.incremental_strategy === "microbatch");
  return [
    ...["freshet", "dbt", ...(call.flags ?? [])],
    ...(oneWriter.includes(manifest.adapter ?? "") ? ["--one-writer"] : []),
    ...(hasBatches && graph.hasBounds ? ["--batches", "{{ partition.start }}/{{ partition.end }}"] : []),
    ...Array.from(call.expected, ([name, { unique_id }]) => literal(`--expect=${name}=${unique_id}`)),
    ...["--", "build", ...[...call.selection, ...targetFlags(options)].map(literal), "--vars", varsOf(graph)],
  ];
}

/** Where the output of a whole selection has its tests. No asset can have this name. */
export const testsKey = "dbt-tests";
