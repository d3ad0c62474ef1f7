// Upgrades stores on which the real last release is at work.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readBackup } from "../migration/stores.js";
import { startDaemon, startWorker } from "../support/daemon.js";
import { hasNats, natsServer } from "../support/nats.js";
import { awaitFile, jsonLines, Project, sh, until } from "../support/project.js";
import { hasHistory, lastRelease } from "./last-release.js";

const ok = { exit: 0 };
const refusal = (reason) => ({ exit: 1, stderr: expect.stringMatching(reason) });
const tooOld = refusal(/has format 2.*upgrade freshet/);

const nodes = [
  sh("a", "echo a >> ran; echo 1", { produces: "x" }),
  sh("b", `echo b >> ran; ${awaitFile("go")}; echo 2`, { consumes: ["x"], produces: "y" }),
  sh("c", "echo c >> ran; echo 3", { consumes: ["y"], produces: "z" }),
];

/** Counts up in State, and prints each asset's record that it sees. */
const stateProgram = (release) => `import { connect } from ${JSON.stringify(join(release.dir, "dist/state.js"))};
  const connection = await connect({ module: "billing", states: { counts: { keyTtl: true } }, reads: ["freshet.records"] });
  const counts = connection.state("counts");
  void (async () => {
    for (let count = 1; ; count++) {
      await counts.renewTtl("count", count, 60_000);
      if ((await counts.get("count")).value !== count) throw new Error("a write was lost");
      console.log(JSON.stringify({ count }));
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
  })();
  for await (const { key, value } of connection.read("freshet.records").changes())
    if (key.startsWith("swale.assets.")) console.log(JSON.stringify({ key, output: value.output }));`;

const linesOf = ({ stdout }) => jsonLines(stdout.slice(0, stdout.lastIndexOf("\n") + 1));

describe.runIf(hasHistory)("the last release", () => {
  const release = lastRelease();

  async function setUp(backend) {
    const project = new Project(nodes);
    if (backend === "NATS") project.env.FRESHET_STORE = `${(await natsServer()).url}/prod`;
    const elsewhere = project.env.FRESHET_STORE.replace(/(store|prod)$/, "other");
    return { project, old: release.in(project), elsewhere };
  }

  async function underWay(project, old, options) {
    for (const line of ["publish graph.toml", "start g none"])
      expect(await old.freshet(line, options)).toMatchObject(ok);
    const daemon = await startDaemon(old, "--no-web", options);
    await until(() => project.lines("ran").includes("b"));
    return daemon;
  }

  describe.each(["a folder", ...(hasNats ? ["NATS"] : [])])("on %s", (backend) => {
    test("a new daemon takes over a run under way, beside a program on the old State", async () => {
      const { project, old, elsewhere } = await setUp(backend);
      const oldDaemon = await underWay(project, old);
      project.write("state.mjs", stateProgram(release));
      const program = project.spawn(process.execPath, ["state.mjs"]);
      await until(() => program.stdout.includes("swale.assets.x"));

      const daemon = await startDaemon(project, "", { ready: "standby" });
      for (const line of ["status", "cancel g none"])
        expect(await project.freshet(line)).toMatchObject(refusal(/has format 1/));
      expect(await project.json("backup before")).toMatchObject([{ format: 1 }]);
      expect(await old.freshet("status g none")).toMatchObject(ok);
      await oldDaemon.stop("SIGINT");
      const { backup } = await daemon.logs("migrated");
      project.write("go");
      expect(await daemon.logs("run_settled")).toMatchObject({ state: "complete" });
      expect(project.lines("ran")).toEqual(["a", "b", "b", "c"]);
      expect(await project.json("plan graph.toml")).toEqual([]);

      const counted = linesOf(program).length;
      await until(() => linesOf(program).length > counted + 3 && program.stdout.includes("swale.assets.z"));
      expect(linesOf(program).flatMap(({ output }) => output ?? [])).toEqual([1, 2, 3]);
      program.child.kill();
      const later = project.spawn(process.execPath, ["state.mjs"]);
      await until(() => later.stdout.includes("swale.assets.z") && later.stdout.includes('"count":2'));

      await daemon.stop("SIGINT");
      const lines = ["status", "run graph.toml", "daemon", "backup b", "restore before"];
      for (const line of lines) expect(await old.freshet(line), line).toMatchObject(tooOld);
      await project.freshet("backup after");
      expect(await old.freshet(`restore after --store ${elsewhere}`)).toMatchObject(tooOld);

      // The way back.
      expect(await old.freshet(`restore ${backup} --store ${elsewhere}`)).toMatchObject(ok);
      const back = await startDaemon(old, `--no-web --store ${elsewhere}`);
      expect(await back.logs("run_settled")).toMatchObject({ state: "complete" });
    });

    test("a daemon, a run and a web server that are still there after the migration write no record", async () => {
      const { project, old } = await setUp(backend);
      const token = (await old.freshet("token create me --role operator")).stdout.trim();
      const web = await startDaemon(old, "", { command: "web", ready: "listening" });
      const oldDaemon = await underWay(project, old);
      project.graph(
        [sh("a", `touch begun; ${awaitFile("go")}`), sh("b", "true", { after: ["a"] })],
        { name: "h" },
        "h.toml",
      );
      const frozen = [oldDaemon, old.start("run h.toml")];
      await until(() => project.has("begun"));
      for (const { child } of frozen) child.kill("SIGSTOP");
      project.write("go");
      const daemon = await startDaemon(project, "--no-worker --no-web", { ready: "migrated" });
      await daemon.logs("scheduling");
      await daemon.stop("SIGINT");

      const before = await project.records("");
      for (const { child } of frozen) child.kill("SIGCONT");
      for (const { ended } of frozen) expect((await ended).exit).toBe(1);
      const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
      const { url } = await web.logs("listening");
      const response = await fetch(`${url}api/v1/graphs/g/runs/none/cancel`, { method: "POST", headers, body: "{}" });
      expect(response.status).toBeGreaterThanOrEqual(500);
      expect(await project.records("")).toEqual(before);
      expect(await project.run()).toMatchObject(ok);
    });

    test("a cancel gives back the results of a rerun that the last release requested, also after a rename", async () => {
      const { project, old } = await setUp(backend);
      project.write("go");
      for (const line of ["run graph.toml", "rerun g none b"]) expect(await old.freshet(line)).toMatchObject(ok);
      project.graph(nodes, { name: "h", renamed_from: "g" });
      for (const line of ["publish graph.toml", "cancel h none"]) expect(await project.freshet(line)).toMatchObject(ok);
      expect(await project.json("history h none")).toMatchObject(
        ["a", "b", "c"].map((node) => ({ task_id: `g-none-${node}-r0`, status: "succeeded" })),
      );
      expect(await project.json("plan graph.toml")).toEqual([]);
      expect(await project.freshet("run graph.toml --stale")).toMatchObject(ok);
      expect(project.lines("ran")).toEqual(["a", "b", "c"]);
    });

    test("a migration that is killed again and again ends whole, with the backup of the untouched store", async () => {
      const { project, old } = await setUp(backend);
      const many = Array.from({ length: 1500 }, (_, at) => sh(`n${at}`, "true"));
      project.graph(many, { name: "many", partition: "daily" }, "many.toml");
      for (const line of ["publish many.toml", "mark many --from 2026-01-01 --to 2026-01-03"])
        expect(await old.freshet(line)).toMatchObject(ok);
      await (await underWay(project, old)).stop("SIGKILL");
      await old.freshet("backup before");

      let [kills, ended] = [0];
      for (let delayMs = 0; ended?.exit !== 0; delayMs = delayMs * 1.5 + 10, kills++) {
        const migrating = project.start("migrate");
        await until(() => migrating.stderr.includes("migrating") || migrating.child.exitCode !== null);
        setTimeout(() => migrating.child.kill("SIGKILL"), delayMs);
        ended = await migrating.ended;
        expect([0, "SIGKILL"], ended.stderr).toContain(ended.exit);
        if (kills === 0) expect(await old.freshet("status")).toMatchObject(tooOld);
      }
      expect(kills).toBeGreaterThan(3);
      const kept = readdirSync(project.dir, { recursive: true }).filter((name) => /format-1-.*backup/.test(name));
      expect(kept.length).toBeGreaterThan(0);
      for (const name of kept) expect(readBackup(project.path(name))).toEqual(readBackup(project.path("before")));
      project.write("go");
      const daemon = await startDaemon(project);
      await until(async () => (await project.json("status g none"))[0].state === "complete");
      await daemon.stop("SIGINT");
      for (const line of ["plan graph.toml", "plan many.toml --partition 2026-01-02"])
        expect(await project.freshet(`${line} --json`)).toMatchObject({ exit: 0, stdout: "" });
    });
  });

  test.runIf(hasNats)("a fleet upgrades with the grants that the last release printed", async () => {
    const grants = (role) => readFileSync(join(release.dir, `deploy/${role}.conf`), "utf8");
    const users = ["daemon", "worker", "viewer"].map((role) => `{ user: ${role}, password: pw\n${grants(role)}\n}`);
    const server = await natsServer(`authorization { users: [${users.join("\n")}\n{ user: admin, password: pw }] }`);
    const [daemon, worker, viewer, admin] = ["daemon", "worker", "viewer", "admin"].map((role) => ({
      env: { FRESHET_STORE: `nats://${role}:pw@${server.address}` },
    }));
    const project = new Project(nodes);
    const old = release.in(project);
    await old.freshet("state put billing.cursors a 1", admin);
    for (const line of ["publish graph.toml", "start g none"]) await old.freshet(line, daemon);
    const oldDaemon = await startDaemon(old, "--no-web --no-worker", daemon);
    const oldWorker = await startWorker(old, "", worker);
    await until(() => project.lines("ran").includes("b"));

    const newWorker = await startWorker(project, "", { ...worker, ready: "standby" });
    const newDaemon = await startDaemon(project, "--no-worker", { ...daemon, ready: "standby" });
    await oldDaemon.stop("SIGTERM");
    await until(() => /older freshet is working on it: process \d+ on \S+ \(worker\)\./.test(newDaemon.stderr));
    expect((await fetch((await newDaemon.logs("standby_listening")).url)).status).toBe(503);
    expect(await project.freshet("status", viewer)).toMatchObject(refusal(/has format 1/));
    await oldWorker.stop("SIGINT");
    expect(await newDaemon.logs("backup_incomplete")).toMatchObject({
      message: expect.stringContaining("billing_cursors"),
    });
    await newWorker.logs("working");
    project.write("go");
    expect(await newDaemon.logs("run_settled")).toMatchObject({ state: "complete" });
    expect(await project.freshet("status g none", viewer)).toMatchObject(ok);
    expect(await old.freshet("worker", worker)).toMatchObject(tooOld);
    expect((await old.freshet("state get billing.cursors a", admin)).stdout).toBe("1\n");
  });

  test.runIf(hasNats)("a worker that waits for a new store stops when this version creates it", async () => {
    const { project, old } = await setUp("NATS");
    const waiting = await startWorker(old, "", { ready: "no_daemon" });
    await startDaemon(project, "--no-worker");
    expect((await waiting.ended).exit).toBe(1);
  });
});
