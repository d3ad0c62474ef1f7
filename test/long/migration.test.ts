// Migrates a store that is large, and one whose disk is full.
import { describe, expect, test } from "vitest";
import { unzipped } from "../compatibility/fixtures.js";
import { fixture, inDatabase, production, recordsOf } from "../migration/stores.js";
import { canMount, OnVolume } from "../support/volume.js";

/** Copies one run of the fixture, with its task states, results and history, to many earlier days. */
function addRuns(project, count) {
  const records = Object.entries(recordsOf(project));
  const { id } = JSON.parse(Object.fromEntries(records)["swale.runs.sales.20240101"]);
  const ofRun = records.filter(([key, value]) => `${key}${value}`.includes(id));
  inDatabase(project, (db) => {
    const insert = db.prepare("INSERT INTO entries VALUES (?, 'freshet_records', ?, NULL, ?)");
    let revision = 1e6;
    db.transaction(() => {
      for (let at = 0; at < count; at++) {
        const day = new Date(Date.UTC(2023, 0, -at)).toISOString().slice(0, 10).replaceAll("-", "");
        const copy = (text) =>
          text.replaceAll("20240101", day).replace(new RegExp(`(?<!runs/)${id}`, "g"), day.padEnd(20, "a"));
        // Each report's rerun has failed, so its head is rewritten.
        const fail = (key, text) => (/^swale.*report$/.test(key) ? text.replace("succeeded", "failed") : text);
        for (const [key, value] of ofRun) insert.run(revision++, copy(key), fail(key, copy(value)));
      }
    })();
  });
  return count * ofRun.length;
}

test("a million records migrate in a small heap", async () => {
  const project = production();
  expect(addRuns(project, 42_000)).toBeGreaterThan(1e6);
  const migrated = await project.freshet("migrate", { env: { NODE_OPTIONS: "--max-old-space-size=96" } });
  expect(migrated).toMatchObject({ exit: 0 });
  const pointing = "SELECT count(*) FROM entries WHERE key GLOB 'swale.tasks.*' AND value GLOB '*last_good*'";
  expect(inDatabase(project, (db) => db.prepare(pointing).pluck().get())).toBe(42_000);
});

describe.runIf(canMount)("on a full disk", () => {
  async function onVolume() {
    const project = await new OnVolume().mount("8m");
    project.write("freshet.db", unzipped(fixture, "freshet.db.gz"));
    await project.shell("mkdir volume/store && cp freshet.db volume/store");
    return project;
  }
  const formatOf = async (project) => (await project.json("backup b"))[0].format;

  test("the migration says so, and works once there is room", async () => {
    const project = await onVolume();
    await project.fill();
    await project.shell("truncate -s -200K volume/filler");
    const stopped = await project.freshet("migrate");
    expect(stopped).toMatchObject({
      exit: 1,
      stderr: expect.stringMatching(/is full; make room there.*converted nothing/),
    });
    await project.shell("rm volume/filler");
    expect(await formatOf(project)).toBe(1);
    expect(await project.freshet("migrate")).toMatchObject({ exit: 0 });
  });

  test("a backup that does not fit leaves nothing behind, and can go elsewhere", async () => {
    const project = await onVolume();
    await project.shell("head -c 1500000 /dev/urandom | base64 -w0 | split -b 400000 - part");
    await project.shell(
      `for part in part*; do (printf '"'; cat $part; printf '"') | freshet state put billing.big $part -; done`,
    );
    await project.fill();
    await project.shell("truncate -s -1200K volume/filler");
    const stopped = await project.freshet("migrate");
    expect(stopped).toMatchObject({ exit: 1, stderr: expect.stringMatching(/cannot keep a backup.*its disk is full/) });
    await project.shell('test -z "$(ls volume/store/backups)"');
    expect(await formatOf(project)).toBe(1);
    expect(await project.freshet("migrate --backup elsewhere")).toMatchObject({ exit: 0 });
  });
});
