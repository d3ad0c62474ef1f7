// Each folder of fixtures/swale holds a graph, and in case.json what swale 0.3.0 did with it: the arguments,
// the exit status, the files that its tasks wrote to $CASE_OUT, and words of its stderr.
import { cpSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { Project, repository } from "../support/project.js";

const cases = join(repository, "test/fixtures/swale");

async function passes(name, store) {
  const project = new Project();
  cpSync(join(cases, name), project.dir, { recursive: true });
  mkdirSync(project.path("out"));
  const { about, before = [], files, stderr_mentions: mentions = [], ...last } = JSON.parse(project.read("case.json"));
  const dirs = { graph: project.path("graph.toml"), store: store ?? project.path("store"), dir: project.dir };
  const fill = (text) => text.replace(/\{(graph|store|dir)\}/g, (_, place) => dirs[place]);
  const env = { CASE_OUT: project.path("out") };
  for (const [variable, value] of Object.entries(last.env ?? {})) env[variable] = fill(value);

  let result = {};
  for (const { args, exit } of [...before, last]) {
    result = await project.freshet(args.map(fill), { env });
    expect(result.exit, `${args.join(" ")}\n${result.stdout}${result.stderr}`).toBe(exit);
  }
  const written = readdirSync(project.path("out")).map((file) => [file, project.read(`out/${file}`)]);
  expect(Object.fromEntries(written), about).toEqual(files);
  for (const word of mentions) expect(result.stderr).toContain(word);
}

describe("on SQLite", () => test.each(readdirSync(cases))("%s", (name) => passes(name)));

describe.runIf(hasNats)("on NATS", { tags: "servers" }, () => {
  const deployment = sharedDeployment(1);
  test.each(readdirSync(cases))("%s", (name) => passes(name, deployment.newStore()));
});
