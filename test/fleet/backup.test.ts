import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { awaitFile, Project, sh, until } from "../support/project.js";
import { Proxies } from "../support/proxy.js";

/** A store with a rerun, a large output, logs, State, and a run that is under way. */
async function inUse() {
  const nodes = [
    sh("big", 'echo making $FRESHET_TASK_ID >&2; echo \\"$(seq -s. 100000)\\"'),
    sh("last", `echo {{ partition }} >> ran; [ {{ partition }} = 20260101 ] || ${awaitFile("go")}`, { after: ["big"] }),
  ];
  const project = new Project(nodes, { partition: "daily" });
  await project.freshet("publish graph.toml");
  for (const flags of ["", "--all"]) await project.run(`--partition 2026-01-01 ${flags}`);
  await project.freshet("state put billing.cursors a 12345678901234567890");
  await project.freshet("state put billing.locks held true --ttl 1h");
  await project.freshet("start g 2026-01-02");
  const daemon = await startDaemon(project);
  await until(() => project.lines("ran").length === 3);
  return { project, daemon };
}

async function contentOf(project, store) {
  const lines = [
    "history g 20260101 --json",
    "output g 20260101 big",
    "logs g 20260101 big --rerun 0",
    "state get billing.cursors a",
    "state get billing.locks held",
  ];
  const printed = await Promise.all(
    lines.map(async (line) => (await project.freshet(`${line} --store ${store}`)).stdout),
  );
  expect(printed).not.toContain("");
  const records = Object.entries(await project.records(`--store ${store}`));
  return { printed, records: records.filter(([key]) => !/^freshet\/(open|retention|tokens)/.test(key)) };
}

const refusal = (pattern) => ({ exit: 1, stderr: expect.stringMatching(pattern) });

test("a file that is no whole backup is refused before any store is created", async () => {
  const project = new Project([sh("a", "echo 1")]);
  await project.run();
  await project.freshet("backup good");
  const good = readFileSync(project.path("good"));
  const edited = (from, to) => gzipSync(gunzipSync(good).toString().replace(from, to));
  for (const [bytes, message] of [
    [good.subarray(0, -20), /bad is damaged or cut short/],
    [edited(/\{"end".*\n/, ""), /last line does not count/],
    [edited(/\{"blob".*\n/, ""), /last line does not count/],
    [edited('"key":"', '"key":"> '), /line \d+: .* is not a key/],
    [edited('"freshet_backup":2', '"freshet_backup":3'), /has format 3.*upgrade freshet/],
    [gzipSync("other\n"), /bad is not a backup/],
    ["text", /bad is not a backup/],
    ["", /bad is/],
  ]) {
    writeFileSync(project.path("bad"), bytes);
    expect(await project.freshet("restore bad --store new")).toMatchObject(refusal(message));
  }
  expect(await project.freshet("restore none --store new")).toMatchObject(refusal(/cannot read none \(ENOENT\)/));
  expect(project.has("new")).toBe(false);
});

test("backup replaces only a backup, keeps it private, and can write to a pipe", async () => {
  const project = new Project([sh("a", "echo 1")]);
  await project.run();
  for (const file of ["graph.toml", "bin"])
    expect(await project.freshet(`backup ${file}`)).toMatchObject(refusal(/is not a backup/));
  expect(await project.freshet("backup none/b")).toMatchObject(refusal(/cannot write none\/b \(ENOENT\)/));
  for (const _ of [1, 2]) expect(await project.json("backup b")).toMatchObject([{ file: "b", blobs: 1 }]);
  expect(statSync(project.path("b")).mode & 0o777).toBe(0o600);
  expect(readdirSync(project.dir).filter((name) => name.includes("partial"))).toEqual([]);
  const piped = await project.spawn("sh", [
    "-ec",
    "freshet backup - | cat > c; freshet restore c --store new; freshet output g none a --store new",
  ]).ended;
  expect(piped.stdout).toMatch(/\n1\n$/);
});

describe.runIf(hasNats)("with NATS", { tags: "servers" }, () => {
  const deployment = sharedDeployment(1);

  test("a live store moves to NATS and back with all its history, and its open run goes on", async () => {
    const { project, daemon } = await inUse();
    const nats = `${deployment.newStore()}/moved`;
    const original = await contentOf(project, "store");
    for (const line of [
      "backup there",
      `restore there --store ${nats}`,
      `backup back --store ${nats}`,
      "restore back --store again",
    ])
      expect(await project.freshet(line)).toMatchObject({ exit: 0, stderr: "" });
    await daemon.stop("SIGKILL");
    expect(await contentOf(project, nats)).toEqual(original);
    expect(await contentOf(project, "again")).toEqual(original);
    expect(gunzipSync(readFileSync(project.path("back"))).toString()).toMatch(
      /"key":"held","value":"true","expires_at_ms":\d+/,
    );

    project.write("go");
    for (const store of [nats, "again"]) {
      const resumed = await startDaemon(project, `--store ${store}`);
      expect(await resumed.logs("run_settled")).toMatchObject({ partition: "20260102", state: "complete" });
      await until(async () => Object.keys(await project.records(`freshet/open/ --store ${store}`)).length === 0);
      expect(await project.freshet(`restore there --store ${store}`)).toMatchObject(refusal(/stop every daemon/));
      await resumed.stop("SIGINT");
      expect(await project.freshet(`restore there --store ${store}`)).toMatchObject(refusal(/is not empty/));
    }
  });

  test("a restore that is cut off leaves a store that only the same restore can use", async () => {
    const { project } = await inUse();
    await project.freshet("backup first");
    const original = await contentOf(project, "store");
    await project.freshet("state put billing.other k 1");
    await project.freshet("backup second");
    const store = deployment.newStore();
    const proxies = await Proxies.before(store);
    const restoring = project.start(`restore first --store ${proxies.store}`);
    // All is in but the end of the mark.
    proxies.toServer = (text) =>
      /freshet\.restoring.*"file":"\(no/s.test(text) && restoring.child.kill("SIGKILL") ? "" : text;
    expect((await restoring.ended).exit).toBe("SIGKILL");

    for (const line of ["status", "daemon", "run graph.toml", "backup third"])
      expect(await project.freshet(`${line} --store ${store}`)).toMatchObject(
        refusal(/only part of a backup.*freshet restore .*first/),
      );
    expect(await project.freshet(`restore second --store ${store}`)).toMatchObject(refusal(/part of another backup/));
    expect(await project.freshet(`restore first --store ${store}`)).toMatchObject({
      exit: 0,
      stderr: expect.stringContaining("was cut off"),
    });
    expect(await contentOf(project, store)).toEqual(original);
  });
});

test("a restore brings back no token that works, unless it is told to", async () => {
  const project = new Project([sh("a", "echo 1")]);
  const [{ id, token }] = await project.json("token create ci --role operator");
  await project.freshet("backup saved");
  await project.freshet(`token revoke ${id}`);
  const statusIn = async (store) => {
    const { url } = await (await startDaemon(project, `--store ${store}`)).logs("listening");
    return (await fetch(`${url}api/v1/graphs`, { headers: { authorization: `Bearer ${token}` } })).status;
  };
  expect((await project.freshet("restore saved --store new")).stderr).toContain("has expired 1 token");
  expect(await project.freshet("restore saved --store moved --keep-tokens")).toMatchObject({ exit: 0, stderr: "" });
  expect([await statusIn("new"), await statusIn("moved")]).toEqual([401, 200]);
});
