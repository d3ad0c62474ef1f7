// The manual's TypeScript, taken from its pages: all of it compiles, and all of it runs.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { transformSync } from "esbuild";
import { expect, test } from "vitest";
import { compile } from "../support/compile.js";
import { Project, repository } from "../support/project.js";
import { blocksIn, pageNamed, pages, textOf, withStandIns } from "./pages.js";
import { blocksOutsideSessions } from "./sessions.js";

const samplesIn = (blocks) =>
  blocks
    .filter(({ language }) => language === "ts")
    .map(({ code, file }, at) => ({ code, file: file ?? `sample${at}.ts` }));

function newProject() {
  const project = new Project().withPackage();
  for (const name of ["zod", "@types"])
    symlinkSync(join(repository, "node_modules", name), project.path(`node_modules/${name}`));
  project.write("package.json", '{ "type": "module" }');
  return project;
}

test("every sample compiles", () => {
  const project = newProject();
  const files = pages.flatMap((page) =>
    samplesIn(blocksIn(textOf(page))).map(({ file, code }) => {
      project.write(join(page, file), code);
      return join(page, file);
    }),
  );
  expect(new Set(files).size).toBe(files.length);
  expect(compile(files, { cwd: project.dir, flags: ["--types", "node"] })).toBe("");
});

const selfContained = pages
  .filter((page) => !withStandIns.map(pageNamed).includes(page))
  .map((page) => [page, samplesIn(blocksOutsideSessions(page))])
  .filter(([, samples]) => samples.length > 0);

test.each(selfContained)("the samples of %s run", async (_, samples) => {
  const project = newProject();
  for (const { file, code } of samples) {
    project.write(file, code);
    project.write(file.replace(/ts$/, "js"), transformSync(code, { loader: "ts" }).code);
  }
  for (const { file, code } of samples) {
    const { exit, stdout, stderr } = await (code.includes("export default")
      ? project.freshet(["run", file])
      : project.spawn(process.execPath, [file.replace(/ts$/, "js")]).ended);
    expect(exit, `${file}\n${stdout}${stderr}`).toBe(0);
  }
});
