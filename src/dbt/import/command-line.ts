// Builds the command line of a node that calls dbt. It is a template, and `runDbtTask` receives it rendered.

import type { Vars } from "../../core/graph/vars.js";
import { boundsOf, latestPartition, partitionKinds } from "../../core/partitions/partition.js";
import { withKey } from "../../core/partitions/partition-keys.js";
import { safePartition } from "../../core/runs/ids.js";
import { formatTime } from "../../util/time/duration.js";
import type { Resource } from "../project/manifest.js";
import { type ParseOptions, type Project, targetFlags } from "./load-project.js";
import type { DbtOptions } from "./options.js";

export interface GraphFacts {
  readonly name: string;
  readonly hasBounds: boolean;
  readonly hasKeys: boolean;
  readonly vars: readonly string[];
}

/** Escapes text from dbt or from the user, so that its braces do not start a template. */
export const escapeTemplate = (text: string): string => text.replaceAll("{{", '{{ "{{" }}');

/** Replaces spaces, commas and similar characters with a wildcard, since dbt's selectors cannot escape them. */
const pattern = (text: string): string => text.replace(/[^\p{L}\p{N}_.-]/gu, "?");

/** Returns a selector for one resource. dbt cannot select by id, and a bare name also selects a folder of that name. */
export function selectorOf({ fqn, resource_type, original_file_path }: Resource): string {
  const file = original_file_path.split(/[/\\]/).at(-1) ?? "";
  return `fqn:${pattern(fqn.join("."))},resource_type:${resource_type},file:${pattern(file)}`;
}

/** Returns a selector that separates a test from others of the same name and file, by its kind and its parents. */
export function narrowingSelector(test: Resource, parents: readonly Resource[]): string {
  const below = parents.map(({ source_name, package_name, name, fqn }) =>
    source_name === undefined
      ? `fqn:${pattern(fqn.join("."))}+1`
      : `source:${[package_name, source_name, name].map((part) => pattern(part).replaceAll(".", "?")).join(".")}+1`,
  );
  const kind = test.test_metadata?.name;
  return [`package:${pattern(test.package_name)}`, ...(kind ? [`test_name:${pattern(kind)}`] : []), ...below].join();
}

/** Escapes Jinja in a var's value. dbt renders vars as templates, and a partition key may be untrusted text. */
export const escapeJinja = (text: string): string => (/\{[{%#]/.test(text) ? text.replaceAll("{", "{{ '{' }}") : text);

/** Returns the vars for parsing a project: the graph's defaults, and a sample partition. */
export function varsForParsing(kind: string, key: string | undefined, defaults: Vars): ParseOptions {
  const by = key === undefined ? {} : { partition_by: escapeJinja(key) };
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

function varsOf({ hasBounds, hasKeys, vars }: GraphFacts): string {
  const parts = [...(hasBounds ? ["start", "end", "date"] : []), ...(hasKeys ? ["by"] : [])];
  const pairs = [
    ["partition", "partition"],
    ...parts.map((part) => [`partition_${part}`, `partition.${part}`]),
    ...vars.map((name) => [name, `vars.${name}`]),
  ];
  return `{ ${pairs.map(([name, reference]) => `"${name}": {{ ${reference} | json }}`).join(", ")} }`;
}

/** The adapters that keep the warehouse in a file, which only one process at a time may write. */
const singleWriterAdapters = ["duckdb", "sqlite"];

export interface DbtCall {
  /** The resources that must appear in dbt's results, by their names in the graph. */
  readonly expected: ReadonlyMap<string, Resource>;
  readonly selection: readonly string[];
  readonly flags?: readonly string[];
}

export function argvOf({ manifest }: Project, options: DbtOptions, graph: GraphFacts, call: DbtCall): string[] {
  const hasBatches = [...call.expected.values()].some(({ config }) => config?.incremental_strategy === "microbatch");
  return [
    ...["freshet", "dbt", ...(call.flags ?? [])],
    ...(singleWriterAdapters.includes(manifest.adapter ?? "") ? ["--one-writer"] : []),
    ...(hasBatches && graph.hasBounds ? ["--batches", "{{ partition.start }}/{{ partition.end }}"] : []),
    ...Array.from(call.expected, ([name, { unique_id }]) => escapeTemplate(`--expect=${name}=${unique_id}`)),
    ...["--", "build", ...[...call.selection, ...targetFlags(options)].map(escapeTemplate), "--vars", varsOf(graph)],
  ];
}

/** The key under which a single build node's output lists its tests. It is not a valid asset name. */
export const testsKey = "dbt-tests";

/** The exit status of a call that fails only because a test warns. */
export const warnedStatus = 1;
