// A stand-in for dbt on a server, which starts fast. Each table is a file that says which days went into it.
import { expect } from "vitest";
import { Project } from "../support/project.js";
import { nodesFor, resource } from "./manifests.js";

const program = `#!${process.execPath}
const fs = require("fs"), args = process.argv.slice(2), flag = (name) => args[args.indexOf(name) + 1];
const home = process.env.HOME, manifest = JSON.parse(fs.readFileSync(home + "/manifest.json"));
const day = JSON.parse(flag("--vars")).partition_date;
const chosen = Object.values(manifest.nodes).filter(({ name }) => args.some((arg) => arg.startsWith("fqn:shop." + name + ",")));
fs.appendFileSync(home + "/calls", [args[0], ...chosen.map(({ name }) => name)].join(" ") + "\\n");
const rowsOf = (node) => node.raw_code.includes("partition_date") ? day : node.depends_on.nodes.map((id) => {
  const parent = manifest.nodes[id];
  return parent.config.materialized === "ephemeral" ? rowsOf(parent) : fs.readFileSync(home + "/" + parent.name + ".table", "utf8");
}).join();
const results = chosen.map((node) => {
  const file = home + "/" + node.name;
  while (fs.existsSync(file + ".hold")) fs.writeFileSync(file + ".held", "");
  if (node.config.materialized === "incremental") fs.appendFileSync(file + ".table", rowsOf(node) + ";");
  else fs.writeFileSync(file + ".table", rowsOf(node));
  return { unique_id: node.unique_id, status: fs.existsSync(file + ".fail") ? "error" : node.resource_type === "test" ? "pass" : "success" };
});
fs.copyFileSync(home + "/manifest.json", flag("--target-path") + "/manifest.json");
fs.writeFileSync(flag("--target-path") + "/run_results.json", JSON.stringify({ results }));`;

export const output = { type: "postgres", host: "db", dbname: "shop", schema: "main", password: "correct-horse-1" };

export class StandIn extends Project {
  constructor(readonly resources) {
    super();
    this.write("bin/dbt", program, 0o755);
    this.write("bin/package.json", "{}");
    this.write("shop/dbt_project.yml", "name: shop\nprofile: shop");
    for (const { original_file_path, raw_code } of resources) this.write(`shop/${original_file_path}`, raw_code);
    this.profile(output);
  }

  profile(dev, more = {}, file = "shop/profiles.yml") {
    this.write(file, JSON.stringify({ shop: { target: "dev", outputs: { dev, prod: output }, ...more } }));
  }

  /** Its tasks do not take turns. */
  imported = () =>
    nodesFor(this, this.resources, {}, { hasBounds: true }).map(({ params, ...node }) => ({
      ...node,
      params: { ...params, argv: params.argv.filter((word) => word !== "--one-writer") },
    }));

  /** Returns the calls of dbt since this method was last called. */
  calls() {
    const calls = this.has("calls") ? this.lines("calls") : [];
    this.write("calls", "");
    return calls.sort();
  }
}

export const ofDay = "{{ var('partition_date') }}";

export const model = (name, materialized, parents = [], raw_code = "select 1", config = {}) =>
  resource(
    `model.shop.${name}`,
    parents.map((parent) => `model.shop.${parent}`),
    { raw_code, config: { materialized, ...config } },
  );

export async function runDay(project, day, flags = "", options = undefined) {
  const { exit, stdout, stderr } = await project.run(`--partition 2026-09-0${day} ${flags}`, options);
  expect(exit, stdout + stderr).toBe(0);
}
