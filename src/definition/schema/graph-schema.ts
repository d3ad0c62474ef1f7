// Builds the JSON Schema of a graph file. It checks each field separately, and accepts all that the validator accepts.
import { alertEvents } from "../../core/graph/alerts.js";
import { namePattern } from "../../core/graph/graph.js";
import { varName } from "../../core/graph/vars.js";
import { limits } from "../../core/limits.js";
import { readAlert } from "../validate/alert.js";
import { checkDefaults } from "../validate/defaults.js";
import { readHeader } from "../validate/graph.js";
import { readNode } from "../validate/node.js";
import { operatorNames, readParams } from "../validate/params.js";
import { readSource } from "../validate/source.js";
import { Table } from "../validate/table.js";
import { descriptions } from "./descriptions.js";
import { keywordSchema, type Schema, type Surveyed, survey } from "./survey.js";

type ByKey<T> = Readonly<Record<string, T>>;

const name = { type: "string", pattern: namePattern.source };
const texts = { additionalProperties: { type: "string" } };
const noTemplate = () => [];

/** Returns a table's schema. `finer` adds the rules that a reader checks by hand, which a survey cannot see. */
function tableOf({ properties, required }: Surveyed, described: ByKey<string>, finer: ByKey<Schema> = {}): Schema {
  const keys = Object.entries(properties).map(([key, schema]) => [
    key,
    { description: described[key], ...schema, ...finer[key] },
  ]);
  return { type: "object", properties: Object.fromEntries(keys), required, additionalProperties: false };
}

const paramsOf = (surveyed: Surveyed, described: ByKey<string>): Schema =>
  tableOf(surveyed, described, { env: texts, headers: texts, argv: { minItems: 1 } });

function nodeSchema({ properties, required }: Surveyed): Schema {
  const operators = operatorNames.map((operator) => ({
    operator,
    params: survey((table) => readParams(operator, table, noTemplate)),
  }));
  // Editors do not offer fields from conditional schemas, and the operator may come from [defaults].
  const ofAny = { properties: Object.assign({}, ...operators.map(({ params }) => params.properties)), required: [] };
  const finer = {
    name,
    produces: { ...name, type: ["string", "array"], items: name, minItems: 1, uniqueItems: true },
    params: paramsOf(ofAny, descriptions.params),
  };
  return {
    ...tableOf({ properties, required: required.filter((key) => key !== "operator") }, descriptions.node, finer),
    allOf: operators.map(({ operator, params }) => ({
      if: { properties: { operator: keywordSchema([operator]) }, required: ["operator"] },
      // biome-ignore lint/suspicious/noThenProperty: it is JSON Schema's word.
      then: { properties: { params: paramsOf(params, {}) }, required: ["params"] },
    })),
  };
}

function graphSchema(): Schema {
  const { header } = readHeader(new Table({}, [], "", []));
  const context = { header, vars: undefined, hasBounds: true, origin: "toml" } as const;
  const source = survey((table) => readSource(table, header, []));
  const defaults = survey((table) => checkDefaults(table, noTemplate));
  const properties = {
    graph: tableOf(survey(readHeader), descriptions.graph, {
      name,
      keys: {
        items: { type: "string", minLength: 1, maxLength: limits.keyCharacters },
        minItems: 1,
        uniqueItems: true,
      },
      keys_from: name,
      // Editors pass TOML dates to the schema as strings.
      start: { type: ["string", "integer"] },
    }),
    node: { type: "array", minItems: 1, items: nodeSchema(survey((table) => readNode(table, 0, context))) },
    source: { type: "array", items: tableOf(source, descriptions.source, { name, asset: name }) },
    vars: { type: "object", propertyNames: { pattern: varName.source } },
    defaults: tableOf(defaults, descriptions.defaults, { env: texts }),
    alert: {
      type: "array",
      items: tableOf(survey(readAlert), descriptions.alert, { on: { items: keywordSchema(alertEvents), minItems: 1 } }),
    },
  };
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "A freshet graph",
    ...tableOf({ properties, required: ["graph", "node"] }, descriptions.file),
  };
}

export const graphSchemaText = (): string => JSON.stringify(graphSchema(), null, 2);
