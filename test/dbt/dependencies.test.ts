import { symlinkSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { hashReads, readPatterns } from "../../src/core/staleness/declared-files.js";
import { changedNames } from "../../src/core/staleness/fingerprint.js";
import { attachShippedFiles } from "../../src/definition/shipping.js";
import { parseDefinition } from "../../src/definition/toml/parse.js";
import { withEntries } from "../../src/platform/dbt-entries.js";
import { systemDisk } from "../../src/platform/disk.js";
import { Project } from "../support/project.js";
import { macro, nodesFor, resource } from "./manifests.js";

const model = (name, raw_code = "select 1", rest = {}) => resource(`model.shop.${name}`, [], { raw_code, ...rest });
const macrosOf = ({ reads }) => reads.flatMap((path) => /macros\/(\w+)\.sql$/.exec(path)?.[1] ?? []).sort();
const variablesOf = ({ reads_env }) => reads_env.filter((name) => !/^DBT_.*(TARGET|PROFILE)$/.test(name));

function withPackage(settings = "", home = "dbt_packages") {
  const project = new Project();
  project.write("shop/dbt_project.yml", settings);
  project.write("kit/dbt_project.yml", "name: tools");
  project.write(`shop/${home}/.keep`);
  symlinkSync(project.path("kit"), project.path(`shop/${home}/kit`));
  return project;
}

test.each([
  ["{{ apply(net, 1) }}", ["apply", "net"]],
  ["{% set rules = {'a': {'b': 1}, 'c': net} %}", ["net"]],
  ["{{ outer() }}", ["apply", "net", "outer"]],
  ["{{ apply(shop.net) }} {{ context['gross']() }}", ["apply", "gross", "net"]],
  ["{{ apply(tools.tax) }}", ["apply", "tax"]],
  ["{{ tools['t' ~ 'ax']() }}", ["duckdb__spread", "tax"]],
  ["{{ adapter.dispatch('spread', 'tools')() }}", ["duckdb__spread"]],
  [`{{ config(post_hook="{{ apply(net) }}", tags=gross) }}`, ["apply", "gross", "net"]],
  ["select net, gross {# {{ net() }} #} from {{ ref('net') }} {{ apply(row.net, gross=1) }} {{ tax }}", ["apply"]],
])("the macros of %s", (code, expected) => {
  const macros = [
    "shop.apply",
    "shop.net",
    "shop.gross",
    "shop.snowflake__spread",
    "tools.tax",
    "tools.duckdb__spread",
  ];
  const resources = [model("a", code), macro("shop.outer", "{{ apply(net) }}"), ...macros.map((id) => macro(id))];
  expect(macrosOf(nodesFor(withPackage(), resources)[0])).toEqual(expected);
});

test("what dbt calls by itself counts where it applies", () => {
  const names = ["generate_schema_name", "materialization_lake_default", "snapshot_odd_strategy", "default__unrelated"];
  const nodes = nodesFor(withPackage(), [
    model("a"),
    model("b", "select 1", { config: { materialized: "lake" } }),
    resource("snapshot.shop.c", [], { config: { strategy: "odd" } }),
    ...[...names.map((name) => `shop.${name}`), "dbt.generate_schema_name"].map((id) => macro(id)),
  ]);
  expect(nodes.map(macrosOf)).toEqual([[names[0]], [names[0], names[1]], [names[0], names[2]]]);
});

test("a package is found through a link, in a folder of another name, wherever packages are installed", () => {
  const project = withPackage(`packages-install-path: "{{ env_var('UNSET_HOME', '../vendor') }}"`, "../vendor");
  const [node] = nodesFor(project, [resource("model.tools.a", [], { raw_code: "{{ tax() }}" }), macro("tools.tax")]);
  expect(node.reads).toEqual([
    "shop/dbt_project.yml#models.tools.a,settings",
    "vendor/kit/dbt_project.yml#models.tools.a,settings",
    "vendor/kit/macros/tax.sql",
    "vendor/kit/models/a.sql",
  ]);
  project.write("shop/dbt_project.yml", `packages-install-path: "{{ 'a' if target else 'b' }}"`);
  expect(() => nodesFor(project, [model("a")])).toThrow(/dbt_project.yml: .*"packages-install-path"; write it/);
});

test("variables count wherever a model's code or settings name them, but for secrets and exemptions", () => {
  vi.stubEnv("SHOP_RATE", "1");
  const project = new Project();
  project.write(
    "shop/dbt_project.yml",
    `vars: { zone: "{{ env_var('IN_VAR') }}", idle: "{{ env_var('IDLE') }}" }
on-run-end: "{{ env_var('AT_END') }}"
models: { shop: { b: { +schema: "{{ env_var('IN_FOLDER') }}" } } }`,
  );
  project.write(
    "shop/models/schema.yml",
    `models: [{ name: c, config: { alias: "{{ env_var('IN_ENTRY') }}" } }]
sources: [{ name: web, schema: "{{ env_var('IN_SOURCE') }}", tables: [{ name: clicks }] }]`,
  );
  const resources = [
    model(
      "a",
      "{{ env_var('PLAIN', 'x') }} {{ env_var('DBT_ENV_SECRET_KEY') }} {{ var('zone') }} {{ env_var('RUN') }}",
    ),
    model("b", "{{ setting('rate') }}"),
    model("c", "select 1", { patch_path: "shop://models/schema.yml", depends_on: { nodes: ["source.shop.clicks"] } }),
    model("d", "{{ env_var('PLAIN') }}", { config: { meta: { freshet: { ignore_env: ["PLAIN"] } } } }),
    resource("source.shop.clicks", [], { source_name: "web", original_file_path: "models/schema.yml" }),
    macro("shop.setting", "{{ env_var('SHOP_' ~ name | upper) }}"),
  ];
  expect(nodesFor(project, resources, { ignoreEnv: ["RUN"] }).map(variablesOf)).toEqual([
    ["IN_VAR", "PLAIN"],
    ["IN_FOLDER", "SHOP_RATE"],
    ["IN_ENTRY", "IN_SOURCE"],
    [],
  ]);
});

const yaml = {
  "dbt_project.yml": `version: "1"
vars: { rate: 1, idle: 1 }
quoting: { schema: false }
models:
  shop:
    +materialized: view
    marts.v2: { +tags: [mart] }
`,
  "models/schema.yml": `# Shared
shared: &shared { alias: one }
sources:
  - name: web
    schema: landing
    tables: [{ name: clicks, identifier: c1 }, { name: views, identifier: v1 }]
models:
  - name: a
    config: { <<: *shared }
    columns:
      - { name: id, data_tests: [{ unique: { config: { limit: 5 } } }] }
      - { name: day, data_tests: [not_null] }
  - name: y
    description: Why.
`,
};

test.each([
  ["models/schema.yml", "# Shared", "# Common", []],
  ["models/schema.yml", "Why.", "'Why.'", []],
  ["models/schema.yml", "Why.", "Because.", ["y"]],
  ["models/schema.yml", "alias: one", "alias: two", ["a", "day", "id"]],
  ["models/schema.yml", "limit: 5", "limit: 6", ["id"]],
  ["models/schema.yml", "c1", "c2", ["y"]],
  ["models/schema.yml", "v1", "v2", []],
  ["models/schema.yml", "landing", "staging", ["y"]],
  ["models/schema.yml", "  - name: y", "  - { name: c, config: { alias: z } }\n  - name: y", ["c"]],
  ["models/schema.yml", "models:", "models: [", ["a", "c", "day", "id", "y"]],
  ["models/new/more.yaml", "", "models: [{ name: c, config: { alias: z } }]", ["c"]],
  ["dbt_project.yml", '"1"', '"2"', []],
  ["dbt_project.yml", "idle: 1", "idle: 2", []],
  ["dbt_project.yml", "rate: 1", "rate: 1.0", ["a"]],
  ["dbt_project.yml", "rate: 1", "rate: 1, shop: { rate: 2 }", ["a"]],
  ["dbt_project.yml", "[mart]", "[mart, daily]", ["c"]],
  ["dbt_project.yml", "view", "table", ["a", "c", "y"]],
  ["dbt_project.yml", "false", "true", ["a", "c", "day", "id", "y"]],
])("in %s, %j to %j touches %j", async (file, before, after, expected) => {
  const project = new Project();
  for (const [path, text] of Object.entries(yaml)) project.write(`shop/${path}`, text);
  const original_file_path = "models/schema.yml";
  const ofColumn = (name) =>
    resource(`test.shop.${name}`, ["model.shop.a"], {
      original_file_path,
      file_key_name: "models.a",
      column_name: name,
    });
  const nodes = nodesFor(project, [
    model("a", "{{ var('rate') }}"),
    model("c", "select 1", { fqn: ["shop", "marts.v2", "c"] }),
    resource("model.shop.y", ["source.shop.clicks"]),
    resource("source.shop.clicks", [], { source_name: "web", original_file_path }),
    ...["day", "id"].map(ofColumn),
  ]);
  const disk = withEntries(systemDisk);
  const hashesOf = async ({ reads }) =>
    Object.assign({}, ...(await Promise.all(reads.map((path) => disk.hashes(project.dir, path)))));
  const was = await Promise.all(nodes.map(hashesOf));
  project.write(`shop/${file}`, project.read(`shop/${file}`).replace(before, after));
  const now = await Promise.all(nodes.map(hashesOf));
  const touched = nodes.filter((_, at) => changedNames(was[at], now[at]).length > 0);
  expect(touched.map(({ name }) => name).sort()).toEqual(expected);
});

test("a published graph goes by the entries of its shipped files, also by those that they lack", async () => {
  const project = new Project();
  project.write("shop/models/schema.yml", "models: [{ name: a }]");
  project.graph(nodesFor(project, [model("a"), model("b")]), { files: ["shop"] });
  const file = project.path("graph.toml");
  const { graph } = await attachShippedFiles(
    file,
    await parseDefinition(file, Buffer.from(project.read("graph.toml"))),
  );
  const dirs = { dir: project.path("elsewhere"), origin: project.dir, work: project.dir };
  const hashes = () =>
    Promise.all(
      graph.nodes.map((node) => hashReads(withEntries(systemDisk), graph, readPatterns(node, {}, dirs), dirs)),
    );
  const published = await hashes();
  expect(published[0]).toHaveProperty(["shop/models/schema.yml#models.a"]);
  project.write("shop/models/schema.yml", "models: [{ name: a, description: new }, { name: b }]");
  expect(await hashes()).toEqual(published);
});

test("one node for everything is touched by a model that is added, and not by a comment or a docs page", async () => {
  const project = new Project();
  project.write("shop/dbt_project.yml", "model-paths: ['models (new)']");
  const write = (name, text) => project.write(`shop/models (new)/${name}`, text);
  write("a.sql", "select 1");
  write("schema.yml", "models: []");
  const [{ reads }] = nodesFor(project, [model("a", "select 1", { original_file_path: "models (new)/a.sql" })], {
    oneNode: true,
  });
  const hashes = () => Promise.all(reads.map((path) => withEntries(systemDisk).hashes(project.dir, path)));
  const before = await hashes();
  write("schema.yml", "models: [] # None yet");
  write("notes.md", "Later.");
  expect(await hashes()).toEqual(before);
  write("more/b.sql", "select 2");
  expect(Object.assign({}, ...(await hashes()))).toHaveProperty(["shop/models (new)/more/b.sql"]);
});
