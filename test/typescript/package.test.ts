// @module-tag tools
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ownExports } from "../../src/definition/typescript/bundle/bundler.js";
import { compile } from "../support/compile.js";
import { Project, repository, scratchFolder } from "../support/project.js";

test.each(["nodenext", "bundler"])("the types take what they should and refuse the rest, under %s", (resolution) => {
  expect(compile(["test/fixtures/graph-types.ts", "test/fixtures/state-types.ts"], { resolution })).toBe("");
});

test("TypeScript 5 agrees", () => {
  const flags = ["--types", "node", "--lib", "es2023,dom"];
  expect(compile(["test/fixtures/graph-types.ts", "test/fixtures/state-types.ts"], { version: 5, flags })).toBe("");
});

function said(code) {
  const project = new Project().withPackage();
  project.write("graph.mts", `import { graph } from "freshet";\nexport default graph({ name: "g" })${code};`);
  return compile(["graph.mts"], { cwd: project.dir });
}

test("a wrong upstream is one line that names it and the choices", () => {
  expect(
    said('.asset("orders", () => 1).asset("items", () => 1)\n.asset("b", { consumes: ["ordrs"] }, () => 1)'),
  ).toMatch(
    /^graph\.mts\(3,26\): error TS\d+: Type '"ordrs"' is not assignable to type '"items" \| "orders"'\. Did you mean '"orders"'\?\n$/,
  );
});

test("the type of the first of 200 chained nodes reaches the last", () => {
  const bodies = ["inputs.$", "({ ...inputs.$, at: new Date() })", "[inputs.$][0]"];
  const chain = Array.from(
    { length: 199 },
    (_, i) =>
      `\n.asset("n${i + 1}", { consumes: ["n${i}"] }, async ({ inputs }) => ${bodies[i % 3].replace("$", `n${i}`)})`,
  );
  const errors = said(
    `.asset("n0", () => ({ count: 1, rest: 1 as unknown }))${chain.join("")}\n.task("end", { after: ["n199"] }, ({ inputs }) => inputs.n199.count.trim())`,
  );
  expect(errors).toMatch(/^graph\.mts\(202,\d+\): error TS\d+: Property 'trim' does not exist on type 'number'\.\n$/);
});

test("a script can import every value that the package exports, and nothing else", async () => {
  const { stdout } = await new Project()
    .withPackage()
    .spawn(process.execPath, [
      "--input-type=module",
      "--eval",
      `for (const name of ${JSON.stringify(Object.keys(ownExports))}) console.log(Object.keys(await import(name)).join());`,
    ]).ended;
  expect(stdout.trim().split("\n")).toEqual(Object.values(ownExports).map(String));
});

test("publint and attw find nothing in the packed build", () => {
  const run = (program, ...args) => execFileSync(program, args, { cwd: repository, encoding: "utf8", stdio: "pipe" });
  const folder = scratchFolder();
  const tarball = join(folder, run("npm", "pack", "--ignore-scripts", "--pack-destination", folder).trim());
  expect(run("node_modules/.bin/publint", "--strict", tarball)).toContain("All good");
  expect(
    JSON.parse(run("node_modules/.bin/attw", "--format", "json", "--no-definitely-typed", tarball)).problems,
  ).toEqual({});
});

test("each install script of a dependency is allowed, since npm 12 skips the others", () => {
  const [manifest, lock] = ["package.json", "package-lock.json"].map((file) =>
    JSON.parse(readFileSync(join(repository, file), "utf8")),
  );
  const scripted = Object.keys(lock.packages).filter((path) => path && lock.packages[path].hasInstallScript);
  expect(Object.fromEntries(scripted.map((path) => [path.split("node_modules/").at(-1), true]))).toEqual(
    manifest.allowScripts,
  );
});
