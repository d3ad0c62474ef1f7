import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { launcherOf } from "../support/kills.js";
import { forBothKinds } from "../support/kinds.js";
import { awaitFile, isAlive, Project, sh, until } from "../support/project.js";
import { hasStrace } from "../support/strace.js";

forBothKinds((Kind) => {
  test.each(["SIGKILL", "SIGTERM"])(
    "a daemon outlasts %s to its launcher, idle or busy, and repeats only what was cut off",
    async (signal) => {
      const project = new Kind([
        sh("first", "echo ran >> first"),
        sh("slow", `echo $$ >> pids; ${awaitFile("go")}`, { after: ["first"], retries: 0 }),
      ]);
      project.write("tmp/kept");
      project.env.TMPDIR = project.path("tmp");
      await project.freshet(`publish ${project.file}`);
      const daemon = await startDaemon(project);
      const killLauncher = async () => {
        const launcher = await until(() => launcherOf(daemon.child.pid));
        process.kill(launcher, signal);
        await until(() => !isAlive(launcher));
      };
      await killLauncher();
      await project.freshet("start g none");
      for (const count of [1, 2]) {
        await until(() => project.lines("pids").length === count);
        await killLauncher();
        await until(() => project.lines("pids").length > count);
        expect(project.lines("pids").slice(0, count).map(Number).filter(isAlive)).toEqual([]);
      }
      project.write("go");
      expect(await daemon.logs("run_settled")).toMatchObject({ state: "complete" });
      expect([(await daemon.stop("SIGTERM")).exit, project.lines("first")]).toEqual([0, ["ran"]]);
      expect(readdirSync(project.path("tmp"))).toEqual(["kept"]);
    },
  );

  test.runIf(hasStrace)(
    "a task that is repeated while its launcher is still going uses nothing of that one's",
    async () => {
      const project = new Kind([sh("slow", `echo $$ >> pids; ${awaitFile("go")}`, { retries: 0 })]);
      await project.freshet(`publish ${project.file}`);
      await project.freshet("start g none");
      const daemon = await startDaemon(project);
      await until(() => project.has("pids"));
      const launcher = launcherOf(daemon.child.pid);
      // Holds it up between killing the task and removing its folder.
      const tracer = project.spawn(
        "strace",
        `-p ${launcher} -e trace=kill -e inject=kill:delay_exit=1000000`.split(" "),
      );
      await until(() => tracer.stderr.includes("attached"));
      process.kill(launcher, "SIGTERM");
      await until(() => !isAlive(launcher));
      project.write("go");
      const { state } = await daemon.logs("run_settled");
      expect([state, project.lines("pids").length], daemon.stderr).toEqual(["complete", 2]);
    },
  );
});

test("a task that kills its launcher each time fails, says so, and leaves no process", async () => {
  // More than a pipe holds, so that the launcher has reported the program's start by then.
  const project = new Project([sh("a", "echo $$ >> pids; seq 40000 >&2; kill -KILL $PPID; exec sleep 60")]);
  await project.freshet("publish graph.toml");
  await project.freshet("start g none");
  const daemon = await startDaemon(project);
  expect((await daemon.logs("task_failed")).error).toMatch(/died 3 times in a row/);
  await until(() => !project.lines("pids").map(Number).some(isAlive));
});

test.runIf(hasStrace)("a timeout holds when the launcher cannot be woken", async () => {
  const project = new Project([sh("a", "echo $$ $PPID > pids; exec sleep 600", { params: { timeout: "3s" } })]);
  const run = project.startRun();
  const [pid, launcher] = (await until(() => project.lines("pids")[0])).split(" ").map(Number);
  const tracer = project.spawn(
    "strace",
    `-p ${launcher} -e trace=read -e inject=read:delay_enter=600000000`.split(" "),
  );
  await until(() => tracer.stderr.includes("attached"));
  await until(() => !isAlive(pid));
  tracer.child.kill("SIGKILL");
  const { exit, stdout } = await run.ended;
  expect([exit, stdout]).toEqual([1, expect.stringContaining("timed out after 3s")]);
});
