import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Project, repository } from "../support/project.js";

const quakes = join(repository, "examples/quakes/graph.toml");

test("a week of earthquakes gives the results that were computed independently", async () => {
  const project = new Project();
  expect((await project.freshet(["run", quakes, "--from", "2018-01-31", "--to", "2018-02-07"])).exit).toBe(0);
  const expected = JSON.parse(readFileSync(join(repository, "test/fixtures/quakes-expected.json"), "utf8"));
  expect(Object.keys(expected)).toHaveLength(8);
  for (const [day, files] of Object.entries(expected)) {
    for (const [file, content] of Object.entries(files)) {
      const text = project.read(`out/${day}/${file}`);
      expect(file.endsWith(".json") ? JSON.parse(text || "null") : text, `${day}/${file}`).toEqual(content);
    }
  }
});

test("a day whose file never lands fails, and pages", async () => {
  const project = new Project();
  expect((await project.freshet(["run", quakes, "--partition", "2018-02-08"])).exit).toBe(1);
  expect(JSON.parse(project.read("out/20180208/page.json")).upstreams.landed.error).toMatch("did not appear within 2s");
});

test("init writes a project whose suggested commands work, and never overwrites one", async () => {
  const project = new Project();
  const { stderr } = await project.freshet(["init", "my sales é"]);
  const steps = stderr.split("Next:\n")[1];
  const tried = await project.spawn("sh", ["-ec", steps]).ended;
  expect(tried.exit, tried.stderr).toBe(0);
  expect(JSON.parse(tried.stdout.trim().split("\n").at(-1)).map(({ region }) => region)).toEqual([
    "north",
    "south",
    "west",
  ]);
  expect(await project.freshet(["init", "my sales é"])).toMatchObject({
    exit: 1,
    stderr: expect.stringContaining("exists already"),
  });
});

test("every whole graph in the README and the manual is valid", async () => {
  const project = new Project();
  const pages = ["README.md", "docs/graphs.md"].map((page) => readFileSync(join(repository, page), "utf8"));
  const graphs = pages.flatMap((page) =>
    Array.from(page.matchAll(/```toml\n(\[graph\][\s\S]*?)```/g), (match) => match[1]),
  );
  expect(graphs.length).toBeGreaterThan(1);
  for (const graph of graphs) {
    project.write("graph.toml", graph);
    expect(await project.freshet("validate graph.toml")).toMatchObject({ exit: 0, stderr: "" });
  }
});
