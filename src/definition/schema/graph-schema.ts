// Builds the JSON Schema of a graph file. It checks each field separately, and accepts all that the validator accepts.
import { alertEvents } from "../../core/graph/alerts.js";
import { namePattern } from "../../core/graph/graph.js";
import { operatorNames, readParams } from "../../core/graph/operators.js";
import { Table } from "../../core/graph/table.js";
import { varName } from "../../core/graph/vars.js";
import { limits } from "../../core/limits.js";
import { groupBy } from "../../util/collections/get-or-create.js";
import { readAlert } from "../validate/alert.js";
import { checkDefaults } from "../validate/defaults.js";
import { readHeader } from "../validate/graph.js";
import { readLoneNode } from "../validate/node.js";
import { readPoolTerms } from "../validate/pools.js";
import { readSource } from "../validate/source.js";
import { keywordSchema, type Schema, type Survey, survey } from "../validate/survey.js";

const name = { type: "string", pattern: namePattern.source };
const pool = { type: ["string", "array"], items: { type: "string" }, minItems: 1 };
const noTemplate = () => [];

/** Returns a table's schema. `finer` adds the rules that a reader checks by hand, which a survey cannot see. */
function tableOf(
  { properties, required }: Pick<Survey, "properties" | "required">,
  finer: Survey["properties"] = {},
): Schema {
  const fields = Object.entries(properties).map(([key, schema]) => [key, { ...schema, ...finer[key] }]);
  return { type: "object", properties: Object.fromEntries(fields), required, additionalProperties: false };
}

function nodeSchema(): Schema {
  const finerParams = { argv: { minItems: 1 } };
  const operators = operatorNames.map((operator) => ({
    operator,
    params: survey((table) => readParams(operator, table, noTemplate)),
  }));
  // Editors do not offer fields from conditional schemas, and the operator may come from [defaults]. So `params` also
  // lists the fields of all operators, and each description names the operators that it is for.
  const ofAny: Survey["properties"] = Object.assign({}, ...operators.map(({ params }) => params.properties));
  for (const key of Object.keys(ofAny)) {
    const users = operators.filter(({ params }) => key in params.properties);
    const texts = Array.from(
      groupBy(users, ({ params }) => params.properties[key]?.description),
      ([text, group]) => `${group.map(({ operator }) => operator).join(", ")}: ${text}`,
    );
    ofAny[key] = { ...ofAny[key], description: texts.join(" ") };
  }
  const { properties, required } = survey(readLoneNode);
  const finer = {
    name,
    pool,
    renamed_from: { ...name, type: ["string", "object"], propertyNames: name, additionalProperties: name },
    produces: { ...name, type: ["string", "array"], items: name, minItems: 1, uniqueItems: true },
    params: tableOf({ properties: ofAny, required: [] }, finerParams),
  };
  return {
    ...tableOf({ properties, required: required.filter((key) => key !== "operator") }, finer),
    allOf: operators.map(({ operator, params }) => ({
      if: { properties: { operator: keywordSchema([operator]) }, required: ["operator"] },
      // biome-ignore lint/suspicious/noThenProperty: it is JSON Schema's word.
      then: { properties: { params: tableOf(params, finerParams) }, required: ["params"] },
    })),
  };
}

export function graphSchemaText(): string {
  const { header } = readHeader(new Table({}, [], "", []));
  const graph = tableOf(survey(readHeader), {
    name,
    keys: { items: { type: "string", minLength: 1, maxLength: limits.keyCharacters }, minItems: 1, uniqueItems: true },
    keys_from: name,
    renamed_from: name,
    // Editors pass TOML dates to the schema as strings.
    start: { type: ["string", "integer"] },
    except: { type: "array", items: { type: ["string", "integer"] } },
  });
  const source = tableOf(
    survey((table) => readSource(table, header, [])),
    { name, asset: name },
  );
  const defaults = tableOf(
    survey((table) => checkDefaults(table, noTemplate)),
    { pool },
  );
  const alert = tableOf(survey(readAlert), { on: { items: keywordSchema(alertEvents), minItems: 1 } });
  const properties = {
    graph: { description: "The graph's name, partitions and schedule.", ...graph },
    node: { description: "One step of the graph.", type: "array", minItems: 1, items: nodeSchema() },
    source: { description: "Another graph's asset, or an earlier partition.", type: "array", items: source },
    vars: { description: "Variables and their defaults.", type: "object", propertyNames: { pattern: varName.source } },
    defaults: { description: "Settings for nodes that set none. Sensors ignore the timeout.", ...defaults },
    pools: {
      description: "The limits and rates of pools, by name.",
      type: "object",
      additionalProperties: tableOf(survey(readPoolTerms)),
    },
    alert: { description: "A webhook that the daemon calls about problems.", type: "array", items: alert },
  };
  const head = { $schema: "http://json-schema.org/draft-07/schema#", title: "A freshet graph" };
  return JSON.stringify({ ...head, ...tableOf({ properties, required: ["graph", "node"] }) }, null, 2);
}
