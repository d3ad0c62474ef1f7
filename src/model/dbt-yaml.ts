// The entries of dbt's YAML files: for each model, source or test, the part of a shared file that applies to it.
import { defineScalarTag, FAILSAFE_SCHEMA, loadAll, mergeTag, NOT_RESOLVED, nullYaml11Tag } from "js-yaml";
import { destinationsIn } from "./dbt-profile.js";
import { partsOfEntry } from "./entry-paths.js";

export type Table = Readonly<Record<string, unknown>>;

export const projectFile = "dbt_project.yml";

const unquoted = "\0";
const typedShape = /^([-+]?(0x[\da-f_]+|\.?\d[\d_:.-]*(e[-+]?\d+)?)|true|false|yes|no|on|off)$/i;

/** Numbers and booleans keep their spelling, since `1`, `1.0` and `"1"` all give different SQL. */
const schema = FAILSAFE_SCHEMA.withTags(
  nullYaml11Tag,
  mergeTag,
  defineScalarTag("!unquoted", {
    implicit: true,
    resolve: (source) => (typedShape.test(source) ? unquoted + source : NOT_RESOLVED),
    identify: () => false,
  }),
);

const isTable = (value: unknown): value is Table =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const tablesIn = (list: unknown): Table[] => (Array.isArray(list) ? list.filter(isTable) : []);
export const textOf = (value: unknown): string => (typeof value === "string" ? value.replace(unquoted, "") : "");
export const hasJinja = (text: string): boolean => /\{[{%]/.test(text);

const without = (table: Table, keys: readonly string[]): Table =>
  Object.fromEntries(Object.entries(table).filter(([key]) => !keys.includes(key)));

/** Undefined for text that is not YAML. As in dbt, the last of two equal keys wins. */
export function parseYaml(text: string): Table | undefined {
  try {
    const [document] = loadAll(text, { schema, json: true });
    // An anchor that holds itself has no end.
    JSON.stringify(document);
    return isTable(document) ? document : {};
  } catch {
    return undefined;
  }
}

const indexes = new WeakMap<object, Map<string, Table[]>>();

/** One whose name is a template may be anyone's, and so has none. */
const nameOf = (item: Table, key: string): string => (hasJinja(textOf(item[key])) ? "" : textOf(item[key]));

function itemsNamed(list: unknown, name: string, key = "name"): Table[] {
  if (!Array.isArray(list)) return [];
  let index = indexes.get(list);
  if (!index) {
    index = new Map();
    for (const item of tablesIn(list)) {
      const own = nameOf(item, key);
      index.set(own, [...(index.get(own) ?? []), item]);
    }
    indexes.set(list, index);
  }
  return [...(index.get(name) ?? []), ...(index.get("") ?? [])];
}

const testKeys = ["tests", "data_tests"];

/** Drops the data tests of all columns but `tested`. Without `tested`, the entry's own tests go too. */
function withTestsOf(entry: Table, tested: string | undefined): Table {
  const kept = { ...(tested === undefined ? without(entry, testKeys) : entry) };
  const bare = (name: string): string => name.replace(/["`[\]]/g, "").toLowerCase();
  const isTested = (name: string): boolean => tested !== undefined && (hasJinja(name) || bare(name) === bare(tested));
  if (Array.isArray(entry.columns))
    kept.columns = tablesIn(entry.columns).map((each) =>
      isTested(textOf(each.name)) ? each : without(each, testKeys),
    );
  if (Array.isArray(entry.versions)) kept.versions = tablesIn(entry.versions).map((each) => withTestsOf(each, tested));
  return kept;
}

function propertiesOf(document: Table, parts: readonly string[]): Table[] {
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

/** What has entries of its own, and what has no bearing on the data that a model makes. */
const notSettings = [
  ...["vars", "models", "seeds", "snapshots", "functions", "sources", "tests", "data_tests", "unit_tests"],
  ...["analyses", "exposures", "metrics", "semantic-models", "saved-queries", "dbt-cloud"],
  ...["version", "config-version", "require-dbt-version", "clean-targets", "query-comment", "on-run-end"],
  ...["target-path", "log-path", "analysis-paths", "asset-paths", "docs-paths"],
];

/** Configs whose value is a table, and which dbt has taken without their "+". */
const tableConfigs =
  /^(column_types|meta|persist_docs|grants|quoting|docs|contract|partition_by|labels|(pre|post).hook)$/;

/** The configs of each folder on the way to a resource. Any other table is another folder's. */
function configsAlong(section: unknown, fqn: readonly string[]): Table[] {
  const levels: Table[] = [];
  let level = section;
  for (let depth = 0; isTable(level); depth++) {
    const own = Object.entries(level).filter(
      ([key, value]) => key.startsWith("+") || hasJinja(key) || tableConfigs.test(key) || (value && !isTable(value)),
    );
    if (own.length > 0) levels.push(Object.fromEntries(own));
    level = Object.entries(level).find(([key]) => textOf(key) === fqn[depth])?.[1];
  }
  return levels;
}

function settingsOf(document: Table, [section = "", ...rest]: readonly string[]): unknown[] {
  if (section === "settings") return [without(document, notSettings)];
  if (section === "data_tests") return testKeys.flatMap((key) => configsAlong(document[key], rest));
  if (section !== "vars") return configsAlong(document[section], rest);
  const [name] = rest;
  if (name === undefined || !isTable(document.vars)) return [document.vars ?? {}];
  // A table among the variables may hold those of one package.
  return [["", document.vars] as const, ...Object.entries(document.vars)].flatMap(([scope, vars]) =>
    isTable(vars) && Object.hasOwn(vars, name) ? { [scope]: vars[name] } : [],
  );
}

/** What a file of properties speaks of, for an index of many files. */
export function subjectsIn(document: Table): string[] {
  return Object.entries(document).flatMap(([section, list]) =>
    tablesIn(list).map((item) => `${section} ${nameOf(item, section === "unit_tests" ? "model" : "name")}`),
  );
}

/** The subjects under which an entry may stand. */
export function subjectsOf(entry: string): string[] {
  const parts = partsOfEntry(entry);
  const [section, name] = parts.slice(parts[0] === "tests" ? 1 : 0);
  return [`${section} ${name}`, `${section} `];
}

/** All that a file says under an entry's name. */
export function entryIn(file: string, document: Table, entry: string): unknown[] {
  if (entry === "all") return [document];
  if (entry.startsWith("profiles")) return destinationsIn(document, partsOfEntry(entry).slice(1));
  return (file.split("/").at(-1) === projectFile ? settingsOf : propertiesOf)(document, partsOfEntry(entry));
}
