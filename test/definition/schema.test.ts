import { readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv";
import { parse, stringify, TomlDate } from "smol-toml";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";
import { camelCase } from "../../src/core/graph/options.js";
import { validateDocument } from "../../src/definition/validate/document.js";
import { pages, samplesOf } from "../manual/pages.js";
import { Project, repository } from "../support/project.js";

const read = (file) => readFileSync(join(repository, file), "utf8");
const schema = JSON.parse(read("dist/graph.schema.json"));
const conforms = new Ajv({ allowUnionTypes: true, strictTypes: true }).compile(schema);
const diagnosticsOf = (text) => validateDocument(parse(text, { integersAsBigInt: true }), "toml").errors;
const schemaErrorsOf = (text) => (conforms(JSON.parse(JSON.stringify(parse(text)))) ? [] : conforms.errors);

const { graph, node, source, defaults, alert } = schema.properties;
const tables = {
  file: schema,
  graph,
  node: node.items,
  params: node.items.properties.params,
  source: source.items,
  defaults,
  alert: alert.items,
};

const sample = () => ({
  graph: { name: "g", partition: "Daily", start: new TomlDate("2026-01-01") },
  defaults: {},
  source: [{ asset: "elsewhere" }],
  alert: [{ on: ["Failed"], url: "{{ env.ALERT_URL }}" }],
  node: [{ name: "a", produces: "a", operator: "SHELL", params: { command: "true" } }],
});

function sampleWith(table, key, value) {
  const file = sample();
  const dirs = { ...file, file, params: file.node[0].params };
  [dirs[table]].flat()[0][key] = value;
  return stringify(file);
}

test("the schema accepts every valid graph of the manual, the examples and the fixtures", () => {
  const inPages = pages.flatMap((page) => samplesOf(page, "toml")).filter((text) => /^\[graph\]/m.test(text));
  const inFiles = globSync("{examples,test/fixtures}/**/*.toml", { cwd: repository }).map(read);
  const valid = [...inPages, ...inFiles].filter((text) => diagnosticsOf(text).length === 0);
  expect(valid.length).toBeGreaterThan(30);
  for (const text of valid) expect(schemaErrorsOf(text), text).toEqual([]);
});

test.each(Object.keys(tables))("in the table of the %s, each key is described", (table) => {
  for (const [key, { description }] of Object.entries(tables[table].properties))
    expect(description, key).toMatch(/\.$/);
});

test.each(["graph", "node", "source", "alert"])("the builder's types have each option of the %s", (table) => {
  const types = read("src/sdk/builder/types.ts");
  const options = Object.keys(tables[table].properties).filter((key) => !["operator", "params"].includes(key));
  for (const key of options) expect(types).toMatch(new RegExp(`readonly ${camelCase(key)}\\??:`));
});

test("the top of the file has the keys that the validator asks for", () => {
  const [fault] = diagnosticsOf(sampleWith("file", "unheard_of", 1));
  expect(fault.hint().replace("the keys here are ", "").split(", ").sort()).toEqual(
    Object.keys(schema.properties).sort(),
  );
});

test.each(Object.keys(tables))("in the table of the %s, the two agree on values of every type", (table) => {
  expect(diagnosticsOf(stringify(sample()))).toEqual([]);
  const values = [
    undefined,
    "x",
    "Not a name",
    "5m",
    "ANY",
    "",
    1,
    -1,
    1e12,
    0.5,
    true,
    [],
    ["x"],
    [1],
    {},
    { a: "b" },
    { a: 1 },
  ];
  for (const key of [...Object.keys(tables[table].properties), "unheard_of"])
    for (const value of values) {
      const text = sampleWith(table, key, value);
      const [faults, isRefused] = [diagnosticsOf(text).map(({ message }) => message), schemaErrorsOf(text).length > 0];
      if (faults.length === 0) expect(isRefused, text).toBe(false);
      // Which text is a date, and whether [defaults] has an operator, is for the validator alone.
      const isOfShape = faults.some((fault) =>
        /must be (?!a date)|unknown key|(?<!"operator") is missing|it is one of/.test(fault),
      );
      if (isOfShape) expect(isRefused, `${text}\n${faults}`).toBe(true);
    }
});

test("init's graph names a copy of the shipped schema, and conforms to it", async () => {
  const project = new Project();
  await project.freshet("init");
  const text = project.read("graph.toml");
  expect(JSON.parse(project.read(/^#:schema (.*)/.exec(text)[1]))).toEqual(schema);
  expect(schemaErrorsOf(text)).toEqual([]);
});
