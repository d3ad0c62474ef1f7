// Processes that have no file descriptor left, from their start or from some point on.
import { execFileSync } from "node:child_process";
import { describe, expect, onTestFinished, test } from "vitest";
import { findProgram } from "../../scripts/programs.mjs";
import { Database } from "../../scripts/sqlite-driver.mjs";
import { startDaemon } from "../support/daemon.js";
import { forBothKinds } from "../support/kinds.js";
import { awaitFile, Project, sh, until } from "../support/project.js";
import { acknowledged, expectRefusal } from "../support/refusal.js";
import { ask, serve } from "../support/web.js";

const wayOut = /file descriptors.*ulimit -n/;
const limit = (pid, count) => execFileSync("prlimit", [`--pid=${pid}`, `--nofile=${count}:`]);
const noted = (name, command, rest) => sh(name, `echo ${name} >> ran; ${command}`, rest);
const limited = (project, count, line) => project.spawn("sh", ["-c", `ulimit -n ${count}; exec freshet ${line}`]);

/** With fewer, Node itself does not get as far as freshet's first line. */
const fewest = 20;

describe.runIf(findProgram("prlimit"))("without file descriptors", () => {
  forBothKinds((Kind) => {
    test("run works or says what to raise, at every limit", async () => {
      const project = new Kind([noted("a", "echo 1"), noted("b", "echo 2", { after: ["a"] })]);
      let count = fewest;
      for (; ; count++) {
        const result = await limited(project, count, `run ${project.file} --stale`).ended;
        if (result.exit === 0) break;
        // Only a program that cannot start fails its attempt.
        if (result.stdout.includes("failed"))
          expect(result.stdout).toMatch(/cannot start "\S*sh": no file descriptors/);
        else expectRefusal(result, wayOut, `with ${count}`);
      }
      expect([count > fewest, project.lines("ran")]).toEqual([true, ["a", "b"]]);
    });

    test("a daemon works or says what to raise, at every limit", async () => {
      const project = new Kind([noted("a", "echo 1")]);
      await project.freshet(`publish ${project.file}`);
      await project.freshet("start g none");
      for (let count = fewest; !project.has("ran"); count += 3) {
        const daemon = limited(project, count, "daemon");
        await until(() => daemon.child.exitCode !== null || /run_settled|task_hindered/.test(daemon.stderr));
        daemon.child.kill("SIGINT");
        const result = await daemon.ended;
        if (result.exit !== 0) expectRefusal(result, wayOut, `with ${count}`);
        else if (!project.has("ran")) expect(result.stderr, `with ${count}`).toMatch(wayOut);
        expect(result.stderr).not.toContain("task_failed");
      }
      expect(await project.states()).toEqual({ a: "succeeded" });
    });
  });

  /** `next` needs a descriptor in freshet's own process, once `first` has been let go. */
  const gated = (next) => new Project([noted("first", awaitFile("go")), { name: "next", after: ["first"], ...next }]);
  const needs = [
    ["an operator's code", { operator: "object_exists", params: { url: "file://{{ graph.dir }}/go" } }],
    ["an output's file", { operator: "shell", params: { command: "echo 1 > $FRESHET_OUTPUT", stdout: "log" } }],
  ];

  test.each(needs)("a run that cannot open %s stops, and the next goes on from there", async (_, next) => {
    const project = gated(next);
    const run = project.startRun();
    await until(() => project.has("ran"));
    limit(run.child.pid, 3);
    project.write("go");
    const stopped = await run.ended;
    expectRefusal(stopped, wayOut);
    expect([acknowledged(stopped), (await project.run()).exit, project.lines("ran")]).toEqual([
      ["first"],
      0,
      ["first"],
    ]);
  });

  test.each(needs)("a daemon that cannot open %s says so, and fails no node", async (_, next) => {
    const project = gated(next);
    await project.freshet("publish graph.toml");
    await project.freshet("start g none");
    const daemon = await startDaemon(project);
    await until(() => project.has("ran"));
    limit(daemon.child.pid, 3);
    project.write("go");
    await until(() => daemon.child.exitCode !== null || daemon.events("task_hindered").length > 0);
    daemon.child.kill("SIGINT");
    const { stderr } = await daemon.ended;
    expect([wayOut.test(stderr), stderr.includes("has a bug")]).toEqual([true, false]);
    expect(await (await startDaemon(project)).logs("run_settled")).toMatchObject({ state: "complete" });
    expect(project.lines("ran")).toEqual(["first"]);
  });

  test("a daemon is not taken for dead, and serves its web UI again once it has some", async () => {
    const project = gated(needs[1][1]);
    await project.freshet("publish graph.toml");
    await project.freshet("start g none");
    const { daemon, url } = await serve(project);
    await until(() => project.has("ran"));
    const db = new Database(project.path("store/freshet.db"));
    onTestFinished(() => db.close());
    const latest = db.prepare("SELECT max(revision) FROM entries WHERE key LIKE '%pulse%'").pluck();
    limit(daemon.child.pid, 3);
    const before = latest.get();
    await until(() => latest.get() > before);
    const rival = project.startRun();
    await until(() => rival.stderr.includes("following it") || project.lines("ran").length > 1);
    await expect(fetch(url, { signal: AbortSignal.timeout(1000) })).rejects.toThrow();

    limit(daemon.child.pid, 1024);
    project.write("go");
    expect([(await rival.ended).exit, project.lines("ran"), (await ask(url)).status]).toEqual([0, ["first"], 200]);
  });

  test.each(["native", "node"])(
    "a task that the %s launcher cannot start says why, and is retried",
    async (FRESHET_SPAWN) => {
      const project = new Project([
        sh("first", `echo $PPID > launcher; ${awaitFile("go")}`),
        sh("next", awaitFile("end"), { after: ["first"], retries: 1000, retry_delay: "200ms" }),
      ]);
      const run = project.start("run graph.toml --json", { env: { FRESHET_SPAWN } });
      await until(() => project.lines("launcher").length === 1);
      const launcher = project.lines("launcher")[0];
      limit(launcher, 3);
      project.write("go");
      await until(async () => wayOut.test(JSON.stringify(await project.nodes())) || run.child.exitCode !== null);
      limit(launcher, 1024);
      project.write("end");
      expect(await run.ended).toMatchObject({ exit: 0, stderr: "" });
    },
  );
});
