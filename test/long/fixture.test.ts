import { readdirSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { expectCarriesOn, expectWhole, fixtures, missingFamilies, unzipped } from "../compatibility/fixtures.js";
import { Project, repository } from "../support/project.js";

test("the script creates a fixture with every family and nothing of this machine", async () => {
  const project = new Project();
  const fixture = project.path("made");
  const made = await project.spawn(process.execPath, [join(repository, "scripts/fixture/main.mjs"), fixture]).ended;
  expect(made.exit, made.stderr).toBe(0);
  expect(missingFamilies([fixture])).toEqual([]);
  const text = readdirSync(fixture)
    .map((name) => unzipped(fixture, name).toString("latin1"))
    .join();
  const traces = [repository, project.dir, `@${hostname()}"`, `"host":"${hostname()}"`];
  expect(traces.filter((trace) => text.includes(trace))).toEqual([]);
});

test.each(fixtures)("a backup fills an empty store, and a daemon finishes its work: %s", async (fixture) => {
  const project = new Project();
  expect((await project.freshet(["restore", join(fixture, "backup.gz"), "--keep-tokens"])).exit).toBe(0);
  await expectWhole(project, fixture);
  await expectCarriesOn(project, fixture);
});
