// Every later release must open what users stored. A released fixture is never regenerated or changed.
import { join } from "node:path";
import { expect, test } from "vitest";
import { expectCarriesOn, expectWhole, fixtures, missingFamilies, projectOn } from "./fixtures.js";

test("the fixtures have every family of keys and blobs", () => {
  const advice =
    'have scripts/fixture make these too, and add a fixture with "npm run fixture -- test/fixtures/stores/NEW"';
  expect(missingFamilies(fixtures), advice).toEqual([]);
  expect(missingFamilies([])).toContain("freshet.claims.ANY.ANY.ANY");
});

test.each(fixtures)("a store opens whole, and a daemon finishes its work: %s", async (fixture) => {
  const project = projectOn(fixture);
  await expectWhole(project, fixture);
  await expectCarriesOn(project, fixture);
});

test.each(fixtures)("a restore that was cut off is finished by its backup, which opens whole: %s", async (fixture) => {
  const project = projectOn(fixture, "half-restored.db.gz");
  expect(await project.freshet("status")).toMatchObject({ exit: 1, stderr: expect.stringContaining("restore") });
  const restored = await project.freshet(["restore", join(fixture, "backup.gz")]);
  expect(restored).toMatchObject({ exit: 0, stderr: expect.stringContaining("finished a restore") });
  await expectWhole(project, fixture);
});

test("a store of format 2 keeps its renames, and gives results back when its open rerun is cancelled", async () => {
  const project = projectOn(fixtures.find((fixture) => fixture.endsWith("format-2")));
  await project.freshet("cancel store 2024-01-03");
  expect(await project.json("status store 2024-01-03")).toMatchObject([{ state: "complete" }]);
  expect(await project.json("output store 2024-01-03 split")).toEqual([{ good: [1, 2], spoilt: [] }]);
  expect((await project.freshet("status shop")).stderr).toContain("renamed to store");
});
