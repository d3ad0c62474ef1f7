// @module-tag tools
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { findProgram } from "../../scripts/programs.mjs";
import { Project, repository } from "../support/project.js";

const example = join(repository, "examples/python");

test("the manual shows the example's files as they are", () => {
  const page = readFileSync(join(repository, "docs/guides/programs.md"), "utf8");
  const files = ["graph.toml", "tasks/measure.py", "tasks/summarise.py"].map((file) =>
    readFileSync(join(example, file), "utf8"),
  );
  expect(Array.from(page.matchAll(/^```(?:toml|python)\n(.*?)^```/gms), ([, code]) => code)).toEqual(
    files.map((text) => text.replace(/^# .*\n\n/, "")),
  );
});

test.runIf(findProgram("python3"))(
  "the Python example runs, and a stray print gets an error that says how to fix it",
  async () => {
    const project = new Project();
    cpSync(example, project.dir, { recursive: true });
    // A version manager's python3 finds its interpreter from the home folder.
    const options = { env: { HOME: process.env.HOME } };
    expect(await project.run("--partition 2026-09-15", options)).toMatchObject({ exit: 0 });
    const show = async (subcommand) => (await project.freshet(`${subcommand} readings 2026-09-15 summarise`)).stdout;
    expect(JSON.parse(await show("output"))).toEqual({ mean: 15.5, highest: 19 });
    expect(await show("logs")).toBe("summarising 3 readings\n");

    project.write("tasks/measure.py", project.read("tasks/measure.py").replace(", file=sys.stderr", ""));
    await project.run("--partition 2026-09-15 --stale", options);
    expect((await project.nodes("readings 2026-09-15")).measure.error).toMatch(
      /measuring 2026-09-15.*set stdout = "log"/,
    );
  },
);
