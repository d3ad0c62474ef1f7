// The parameters of the operator `sql`.

import { canonicalJson, type Json, jsonItems, jsonOf } from "../../util/json/text.js";
import type { Duration, Table } from "../graph/table.js";
import type { Vars } from "../graph/vars.js";
import { type Reference, referencesOf, type Template } from "../templates/parse.js";
import { type TemplateScope, valueOfReference } from "../templates/scope.js";
import { type BoundValue, boundValue, type QueryFacts } from "./query.js";

export interface QueryParams {
  readonly file: string | undefined;
  readonly timeout: Duration | undefined;
  /** True if the rows are output as a list of objects, and not stored as a table. */
  readonly isJson: boolean;
  /** The query's text. `withQuery` sets the other fields, and this one too for a query in a file. */
  readonly written: string;
  readonly query: Template;
  /** What the query means, and the names of the tables that it reads. See `normalizeQuery`. */
  readonly words: readonly string[];
  readonly inputs: readonly string[];
  readonly tables: QueryFacts["tables"];
  readonly isOrdered: boolean;
  readonly readsFiles: boolean;
  /** Set by rendering: the value of each reference. */
  readonly bound: readonly BoundValue[];
}

const boundJson = (reference: Reference, json: Json): BoundValue =>
  boundValue(reference, json, json[0] === "[" ? [...jsonItems(json)] : undefined);

/** Returns a value of the type that a reference will have, if that is known before its task. */
export function boundDefault(reference: Reference, vars: Vars | undefined): BoundValue | undefined {
  const { source } = reference;
  if (source.kind === "plain" && /^partition\.(date|start|end)$/.test(source.name))
    return boundJson(reference, jsonOf("2000-01-01"));
  if (reference.text === "partitions") return boundJson(reference, canonicalJson('["20000101"]'));
  const value = source.kind === "var" && source.path.length === 0 ? vars?.[source.name] : undefined;
  return value === undefined ? undefined : boundJson(reference, canonicalJson(JSON.stringify(value)));
}

export const sqlOperator = {
  kind: "call" as const,
  read(table: Table): QueryParams {
    const written = table.string("query", "A SELECT in DuckDB's SQL, which names assets and sources as tables.");
    const file = table.string("file", "A file that holds the query, from the graph's folder.");
    if (table.has("query") && table.has("file")) table.refuse(["file"], 'it has both "query" and "file"', "keep one");
    else if (!table.has("file") && (!table.has("query") || written === ""))
      table.report([], 'it needs a "query" or a "file"', 'add query = "select 1" under [node.params]');
    const timeout = table.duration("timeout", 'The time limit for one attempt, such as "1h30m".');
    const output = table.keyword("output", ["table", "json"], '"json" outputs the rows as a list of objects.');
    const unparsed = { query: [], words: [], inputs: [], tables: [], isOrdered: false, readsFiles: false, bound: [] };
    return { file, timeout, isJson: output === "json", written: written ?? "", ...unparsed };
  },
  templates: ({ query }: QueryParams): Template[] => [query],
  render(params: QueryParams, scope: TemplateScope): QueryParams {
    const bound = referencesOf(params.query).map((reference) =>
      boundJson(reference, valueOfReference(reference, scope)),
    );
    return { ...params, bound };
  },
};
