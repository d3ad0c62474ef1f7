// Generates the JSON Schemas of the API's responses from the interface `Responses` in src/http/responses.ts.
// Its arguments are a folder with the declarations of src/, which load much faster than the source, and the output file.
//
// TypeScript has no types for integers and times, so a field's name or tag decides. A number is an integer, unless its
// name ends in `_ms` or it has the tag `@double`. A string is a time if its name ends in `_at` or is `at`, or if it has
// the tag `@format date-time`.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createGenerator } from "ts-json-schema-generator";
import * as z from "zod";

const [integer, time] = [z.int(), z.iso.datetime()].map((type) => {
  const { $schema, ...schema } = z.toJSONSchema(type);
  return schema;
});

const mapValues = (object, map) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value, key)]));

const [folder, output] = process.argv.slice(2);
const tsconfig = join(folder, "tsconfig.json");
const compilerOptions = { strict: true, lib: ["es5"], types: [] };
writeFileSync(tsconfig, JSON.stringify({ compilerOptions, files: ["http/responses.d.ts"] }));
const config = { tsconfig, skipTypeCheck: true, expose: "all", encodeRefs: false, extraTags: ["double"] };
const { Responses, ...definitions } = createGenerator(config).createSchema("Responses").definitions;
const names = new Map(Object.entries(Responses.properties).map(([name, { $ref }]) => [$ref, name]));
const resolve = ({ $ref, ...own }) =>
  $ref ? resolve({ ...definitions[$ref.replace("#/definitions/", "")], ...own }) : own;

/** Keeps a reference to a named response, and inlines any other. */
function convert(schema, field) {
  const name = schema.$ref && names.get(schema.$ref);
  return name ? { ...schema, $ref: `#/components/schemas/${name}` } : inline(schema, field);
}

function inline(given, field = "") {
  // Objects lose `additionalProperties: false`, because a later release may add fields.
  const { double, properties, additionalProperties: values, items, anyOf, ...schema } = resolve(given);
  if (properties) return { ...schema, properties: mapValues(properties, convert) };
  if (items) return { ...schema, items: convert(items) };
  if (values)
    return { ...schema, propertyNames: { type: "string" }, additionalProperties: convert({ ...values, double }) };
  if (anyOf) {
    const choices = anyOf.map((each) => convert(each));
    if (!choices.every((each) => each.type === "string")) return { ...schema, anyOf: choices };
    return { ...schema, type: "string", enum: choices.flatMap((each) => each.enum ?? each.const) };
  }
  if (schema.type === "number" && !double && !field.endsWith("_ms")) return { ...schema, ...integer };
  return schema.format === "date-time" || /(^|_)at$/.test(field) ? { ...schema, ...time } : schema;
}

writeFileSync(output, JSON.stringify(mapValues(Responses.properties, (schema) => inline(schema))));
