// The manual's TypeScript, taken from its pages: all of it compiles, and all of it runs.
import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { transformSync } from "esbuild";
import { expect, test } from "vitest";
import { compile } from "./support/compile.js";
import { Project, repository } from "./support/project.js";

const pages = ["README.md", ...readdirSync(join(repository, "docs")).map((name) => `docs/${name}`)];

/** A sample's first line may name its file, so that another can import it. */
const samplesOf = (page) =>
  Array.from(readFileSync(join(repository, page), "utf8").matchAll(/^```ts\n(.*?)^```/gms), ([, code], i) => ({
    file: /^\/\/ (\S+\.ts)\n/.exec(code)?.[1] ?? `sample${i}.ts`,
    code,
  }));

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
  for (const { file, code } of samples) {
    const running = code.includes("export default")
      ? project.start(["run", file])
      : project.spawn(process.execPath, [file.replace(/ts$/, "js")]);
    const { exit, stdout, stderr } = await running.ended;
    expect(exit, `${file}\n${stdout}${stderr}`).toBe(0);
  }
});
