// Installs the package as a user would. It needs the npm registry, and may compile SQLite's driver each time.
import { execFileSync, spawnSync } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { samplesOf } from "../manual/pages.js";
import { repository, scratchFolder } from "../support/project.js";

// Without the variables of the npm that runs these tests, which would point a new one at this repository.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|FRESHET_)/.test(name)));
const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, env, encoding: "utf8", stdio: "pipe" });

function worksIn(folder) {
  const freshet = (...args) => run(folder, join(folder, "node_modules/.bin/freshet"), ...args);
  freshet("init");
  expect(freshet("run", "graph.toml", "--partition", "2026-09-15")).toMatch(/^sales\/20260915: complete$/m);
  expect(JSON.parse(freshet("output", "sales", "latest", "totals"))[0]).toEqual({ region: "north", total: 125 });
  // Outside the installation, and with no tsconfig.
  const elsewhere = scratchFolder();
  for (const line of ["init --ts", "run graph.ts"])
    run(elsewhere, join(folder, "node_modules/.bin/freshet"), ...line.split(" "));
  expect(readdirSync(join(elsewhere, "out"))).toHaveLength(1);
  const program = `const conn = await (await import("freshet/state")).connect({ module: "m", reads: ["freshet.records"] });
    console.log((await conn.read("freshet.records").get("swale.runs.sales.20260915")).value.state);
    await conn.close();`;
  expect(run(folder, process.execPath, "--input-type=module", "--eval", program)).toBe("complete\n");
}

test("from the tarball, without install scripts: it works, on an older Node after it has said what to build", () => {
  const folder = scratchFolder();
  // What npm 12 does by default, and under which "npm rebuild" builds nothing.
  writeFileSync(join(folder, "package.json"), JSON.stringify({ allowScripts: { "better-sqlite3": false } }));
  const tarball = run(repository, "npm", "pack", "--ignore-scripts", "--pack-destination", folder).trim();
  run(folder, "npm", "install", "--ignore-scripts", "--prefix", folder, join(folder, tarball));
  const { stderr } = spawnSync("node_modules/.bin/freshet", ["state", "put", "a.b", "c", "1"], { cwd: folder, env });
  if (Number(process.versions.napi) < 10) {
    const [, command, place] = /not built .*; run "(.*)" in (.*)/.exec(stderr);
    run(place, "sh", "-c", command);
  }
  worksIn(folder);
});

test("from a git URL", () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, "package.json"), "{}");
  run(folder, "npm", "pkg", "set", "allowScripts.better-sqlite3=true", "--json");
  run(folder, "npm", "install", "--prefix", folder, "--allow-git=root", `git+file://${repository}`);
  worksIn(folder);
});

test("in a bare clone, npm start runs the example, and the manual's lines install the command", () => {
  const [clone, prefix] = [scratchFolder(), scratchFolder()];
  run(clone, "git", "clone", repository, ".");
  expect(run(clone, "npm", "start")).toMatch(/complete/);
  const [lines] = samplesOf("docs/learn/install.md", "sh");
  expect(samplesOf("README.md", "sh")[1]).toContain(lines.split("\n")[0]);
  const global = `export npm_config_prefix=${prefix} PATH=${prefix}/bin:$PATH FRESHET_STORE=${prefix}/store`;
  expect(run(clone, "sh", "-ec", `${global}\n${lines}`)).toMatch(/^sales\/\d+: complete$/m);
});
