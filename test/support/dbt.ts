// A project that real dbt builds on DuckDB.
import { join } from "node:path";
import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { installPythonTool } from "../../scripts/python-tools.mjs";
import { Project } from "./project.js";

/** The folder of dbt's programs, or undefined if dbt cannot be installed. */
export const bin = installPythonTool("dbt");
/** Declares a test that needs dbt. It is skipped without dbt, except under CI. */
export const withDbt = test.skipIf(!bin && !process.env.CI);

export const settings = { name: "shop", profile: "shop", flags: { send_anonymous_usage_stats: false } };
const output = (name) => ({ type: "duckdb", path: `${name}.duckdb` });
const profiles = { shop: { target: "dev", outputs: { dev: output("shop"), prod: output("prod") } } };

/** A project that contains a dbt project on DuckDB. */
export class Warehouse extends Project {
  constructor(files = {}) {
    super();
    // Without the folder of `freshet` itself, which a task must not need.
    Object.assign(this.env, { PATH: `${bin}:${process.env.PATH}`, DO_NOT_TRACK: "1" });
    this.put({ "dbt_project.yml": settings, "profiles.yml": profiles, ...files });
  }

  /** Writes files of the dbt project. JSON is YAML too. */
  put(files) {
    for (const [path, content] of Object.entries(files))
      this.write(`shop/${path}`, typeof content === "string" ? content : JSON.stringify(content, null, 2));
  }

  async import(flags = "", file = this.file) {
    const { exit, stdout, stderr } = await this.freshet(`import dbt shop ${flags}`.trim());
    expect(exit, stderr).toBe(0);
    this.write(file, stdout);
    return parse(stdout).node;
  }

  async make(flags = "") {
    const { exit, stdout, stderr } = await this.run(flags);
    expect(exit, stdout + stderr).toBe(0);
  }

  async stale() {
    const { exit, stdout, stderr } = await this.freshet(`plan ${this.file} --json`);
    expect([exit, stderr.match(/warning.*/g)], stderr).toEqual([0, null]);
    return Array.from(stdout.matchAll(/"node":"(\w+)"/g), ([, node]) => node).sort();
  }

  dbt = (...args) => this.spawn(join(bin, "dbt"), args, { cwd: "shop" }).ended;

  python = (code, ...args) =>
    this.spawn(join(bin, "python"), [
      "-uc",
      `import duckdb, json, sys; db = duckdb.connect("shop/shop.duckdb"); ${code}`,
      ...args,
    ]);

  query = async (sql) =>
    JSON.parse((await this.python("print(json.dumps(db.sql(sys.argv[1]).fetchall(), default=str))", sql).ended).stdout);
}
