// The manual's TypeScript, taken from its pages: all of it compiles, and all of it runs.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { transformSync } from "esbuild";
import { expect, test } from "vitest";
import { compile } from "../support/compile.js";
import { Project, repository } from "../support/project.js";
import { blocksIn, pages, textOf } from "./pages.js";

const samplesOf = (page) =>
  blocksIn(textOf(page))
    .filter(({ language }) => language === "ts")
    .map(({ code, file }, at) => ({ code, file: file ?? `sample${at}.ts` }));

test.each(pages.filter((page) => samplesOf(page).length > 0))("%s", async (page) => {
  const project = new Project().withPackage();
  for (const name of ["zod", "@types"])
    symlinkSync(join(repository, "node_modules", name), project.path(`node_modules/${name}`));
  project.write("package.json", '{ "type": "module" }');
  const samples = samplesOf(page);
  for (const { file, code } of samples) {
    project.write(file, code);
    project.write(file.replace(/ts$/, "js"), transformSync(code, { loader: "ts" }).code);
  }
  expect(
    compile(
      samples.map(({ file }) => file),
      { cwd: project.dir, flags: ["--types", "node"] },
    ),
  ).toBe("");
  // Its graph needs the files that sessions.test.ts types.
  if (page === "docs/learn/tutorial.md") return;
  for (const { file, code } of samples) {
    const running = code.includes("export default")
      ? project.start(["run", file])
      : project.spawn(process.execPath, [file.replace(/ts$/, "js")]);
    const { exit, stdout, stderr } = await running.ended;
    expect(exit, `${file}\n${stdout}${stderr}`).toBe(0);
  }
});
