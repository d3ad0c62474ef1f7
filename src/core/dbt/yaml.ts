// Splits dbt's YAML files into entries. An entry is the part of a shared file that applies to one model, source or
// test.

import { defineScalarTag, FAILSAFE_SCHEMA, loadAll, mergeTag, NOT_RESOLVED, nullYaml11Tag } from "js-yaml";
import { groupBy } from "../../util/collections/get-or-create.js";
import { partsOfEntry } from "./entry-paths.js";
import { destinationsIn } from "./profile.js";

export type YamlTable = Readonly<Record<string, unknown>>;

export const projectFile = "dbt_project.yml";

/** The prefix of a number or boolean that was written without quotes. */
const unquoted = "\0";
const typedShape = /^([-+]?(0x[\da-f_]+|\.?\d[\d_:.-]*(e[-+]?\d+)?)|true|false|yes|no|on|off)$/i;

/** A YAML schema in which numbers and booleans keep their spelling, since `1`, `1.0` and `"1"` give different SQL. */
const schema = FAILSAFE_SCHEMA.withTags(
  nullYaml11Tag,
  mergeTag,
  defineScalarTag("!unquoted", {
    implicit: true,
    resolve: (source) => (typedShape.test(source) ? unquoted + source : NOT_RESOLVED),
    identify: () => false,
  }),
);

const isTable = (value: unknown): value is YamlTable =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const tablesIn = (list: unknown): YamlTable[] => (Array.isArray(list) ? list.filter(isTable) : []);
export const yamlText = (value: unknown): string => (typeof value === "string" ? value.replace(unquoted, "") : "");
export const hasJinja = (text: string): boolean => /\{[{%]/.test(text);

const without = (table: YamlTable, keys: readonly string[]): YamlTable =>
  Object.fromEntries(Object.entries(table).filter(([key]) => !keys.includes(key)));

/** Parses YAML, or returns undefined if it is invalid. As in dbt, the last of two equal keys wins. */
export function parseYaml(text: string): YamlTable | undefined {
  try {
    const [document] = loadAll(text, { schema, json: true });
    // This throws if an anchor contains itself.
    JSON.stringify(document);
    return isTable(document) ? document : {};
  } catch {
    return undefined;
  }
}

const indexes = new WeakMap<object, Map<string, YamlTable[]>>();

/** Returns an item's name. A name that is a template could match any resource, and is returned as "". */
const nameOf = (item: YamlTable, key: string): string => (hasJinja(yamlText(item[key])) ? "" : yamlText(item[key]));

function itemsNamed(list: unknown, name: string, key = "name"): YamlTable[] {
  if (!Array.isArray(list)) return [];
  const index = indexes.get(list) ?? groupBy(tablesIn(list), (item) => nameOf(item, key));
  indexes.set(list, index);
  return [...(index.get(name) ?? []), ...(index.get("") ?? [])];
}

const testKeys = ["tests", "data_tests"];

/** Drops the data tests of all columns but `tested`. Without `tested`, it drops the entry's own tests too. */
function withTestsOf(entry: YamlTable, tested: string | undefined): YamlTable {
  const kept = { ...(tested === undefined ? without(entry, testKeys) : entry) };
  const bare = (name: string): string => name.replace(/["`[\]]/g, "").toLowerCase();
  const isTested = (name: string): boolean => tested !== undefined && (hasJinja(name) || bare(name) === bare(tested));
  if (Array.isArray(entry.columns))
    kept.columns = tablesIn(entry.columns).map((each) =>
      isTested(yamlText(each.name)) ? each : without(each, testKeys),
    );
  if (Array.isArray(entry.versions)) kept.versions = tablesIn(entry.versions).map((each) => withTestsOf(each, tested));
  return kept;
}

function propertiesOf(document: YamlTable, parts: readonly string[]): YamlTable[] {
  const isTest = parts[0] === "tests";
  const [section = "", name = "", ...rest] = parts.slice(isTest ? 1 : 0);
  if (section === "unit_tests") return itemsNamed(document.unit_tests, name, "model");
  const items = itemsNamed(document[section], name);
  const column = isTest ? (rest[section === "sources" ? 1 : 0] ?? "") : undefined;
  if (section !== "sources") return items.map((item) => withTestsOf(item, column));
  return items.flatMap((source) => {
    const tables = itemsNamed(source.tables, rest[0] ?? "").map((table) => withTestsOf(table, column));
    return tables.length > 0 || source.overrides ? { ...source, tables } : [];
  });
}

/** The project's fields that have entries of their own, or that do not affect a model's data. */
const notSettings = [
  ...["vars", "models", "seeds", "snapshots", "functions", "sources", "tests", "data_tests", "unit_tests"],
  ...["analyses", "exposures", "metrics", "semantic-models", "saved-queries", "dbt-cloud"],
  ...["version", "config-version", "require-dbt-version", "clean-targets", "query-comment", "on-run-end"],
  ...["target-path", "log-path", "analysis-paths", "asset-paths", "docs-paths"],
];

/** The configs whose value is a table, and which dbt accepts without their "+". */
const tableConfigs =
  /^(column_types|meta|persist_docs|grants|quoting|docs|contract|partition_by|labels|(pre|post).hook)$/;

/** Returns the configs of each folder on the path to a resource. Any other nested table belongs to another folder. */
function configsAlong(section: unknown, fqn: readonly string[]): YamlTable[] {
  const levels: YamlTable[] = [];
  let level = section;
  for (let depth = 0; isTable(level); depth++) {
    const own = Object.entries(level).filter(
      ([key, value]) => key.startsWith("+") || hasJinja(key) || tableConfigs.test(key) || (value && !isTable(value)),
    );
    if (own.length > 0) levels.push(Object.fromEntries(own));
    level = Object.entries(level).find(([key]) => yamlText(key) === fqn[depth])?.[1];
  }
  return levels;
}

function settingsOf(document: YamlTable, [section = "", ...rest]: readonly string[]): unknown[] {
  if (section === "settings") return [without(document, notSettings)];
  if (section === "data_tests") return testKeys.flatMap((key) => configsAlong(document[key], rest));
  if (section !== "vars") return configsAlong(document[section], rest);
  const [name] = rest;
  if (name === undefined || !isTable(document.vars)) return [document.vars ?? {}];
  // A table among the vars may hold the vars of one package.
  return [["", document.vars] as const, ...Object.entries(document.vars)].flatMap(([scope, vars]) =>
    isTable(vars) && Object.hasOwn(vars, name) ? { [scope]: vars[name] } : [],
  );
}

/** Returns the resources that a properties file describes, as keys for an index of many files. */
export function subjectsIn(document: YamlTable): string[] {
  return Object.entries(document).flatMap(([section, list]) =>
    tablesIn(list).map((item) => `${section} ${nameOf(item, section === "unit_tests" ? "model" : "name")}`),
  );
}

/** Returns the index keys under which an entry may be found. */
export function subjectsOf(entry: string): string[] {
  const parts = partsOfEntry(entry);
  const [section, name] = parts.slice(parts[0] === "tests" ? 1 : 0);
  return [`${section} ${name}`, `${section} `];
}

/** Returns all of a file's YAML that belongs to an entry. */
export function entryIn(file: string, document: YamlTable, entry: string): unknown[] {
  if (entry === "all") return [document];
  if (entry.startsWith("profiles")) return destinationsIn(document, partsOfEntry(entry).slice(1));
  return (file.split("/").at(-1) === projectFile ? settingsOf : propertiesOf)(document, partsOfEntry(entry));
}
