// Installs the package as a user would. It needs the npm registry, and may compile SQLite's driver each time.
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { repository, scratchFolder } from "../support/project.js";

// Without the variables of the npm that runs these tests, which would point a new one at this repository.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|FRESHET_)/.test(name)));
const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, env, encoding: "utf8", stdio: "pipe" });

function worksOnceInstalled(folder, source) {
  run(folder, "npm", "install", "--prefix", folder, source);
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

test("from the tarball", () => {
  const folder = scratchFolder();
  const tarball = run(repository, "npm", "pack", "--ignore-scripts", "--pack-destination", folder).trim();
  worksOnceInstalled(folder, join(folder, tarball));
});

test("from a git URL", () => worksOnceInstalled(scratchFolder(), `git+file://${repository}`));
