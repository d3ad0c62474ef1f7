// @module-tag slow
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { Database } from "../../scripts/sqlite-driver.mjs";
import { launcherOf, survivesKills } from "../support/kills.js";
import { forBothKinds } from "../support/kinds.js";
import { awaitFile, isAlive, onFolder, Project, sh, until } from "../support/project.js";
import { ask, serve } from "../support/web.js";

/**
 * Starts a run whose task `slow` records its attempt and three pids (its own, a grandchild's, and its launcher's or
 * runner's), and then waits for the file `go`.
 */
async function startedRun(Kind, rest = {}) {
  const project = new Kind([
    sh("first", "echo ran >> first"),
    sh(
      "slow",
      `(sleep 600 >/dev/null 2>&1 & echo $FRESHET_ATTEMPT $$ $! $PPID $FRESHET_IDEMPOTENCY_KEY >> slow); ${awaitFile("go")}`,
      {
        after: ["first"],
        ...rest,
      },
    ),
  ]);
  const run = project.startRun();
  await until(() => project.lines("slow").length === 1);
  const [, pid, grandchild, launcher] = project.lines("slow")[0].split(" ").map(Number);
  const column = (index) => project.lines("slow").map((line) => line.split(" ")[index]);
  return { project, run, launcher, pids: [pid, grandchild], attempts: () => column(0), keys: () => column(4) };
}

forBothKinds((Kind) => {
  test("killed at many random points, a run repeats nothing, leaves no process, and ends as an undisturbed one", {
    tags: Kind === Project ? [] : ["long"],
  }, async () => {
    // On a busy machine a run may end before many kills have fallen.
    let kills = 0;
    for (let seed = 1; seed <= 3 && kills <= 8; seed++) kills += await survivesKills(Kind, seed, 4);
    expect(kills).toBeGreaterThan(8);
  });

  test.runIf(process.platform === "linux")(
    "attempts do not overlap after a run and its launcher are killed together",
    async () => {
      // `timeout` leads a process group of its own.
      const hold = "exec 9>lock; flock -n 9 || touch overlap; [ -e pids ] && exit 0";
      const project = new Kind([sh("a", `${hold}; timeout 600 sleep 600 & echo $$ $! > pids; wait`)]);
      const run = project.startRun();
      const pids = (await until(() => project.lines("pids")[0])).split(" ").map(Number);
      const together = [run.child.pid, launcherOf(run.child.pid)];
      for (const signal of ["SIGSTOP", "SIGKILL"]) for (const pid of together) process.kill(pid, signal);
      await until(() => !together.some(isAlive));
      expect([(await project.run()).exit, project.has("overlap"), pids.filter(isAlive)]).toEqual([0, false, []]);
    },
  );

  test("no task outlives a kill -9, and the attempt that was cut off uses no retry", async () => {
    const { project, run, pids, launcher, attempts, keys } = await startedRun(Kind, { retries: 0 });
    run.child.kill("SIGKILL");
    await until(() => ![...pids, launcher].some(isAlive));
    const status = await project.freshet("status g none");
    expect(status.stdout).toMatch(/^slow +default +ready +pending .* the run to be resumed$/m);
    expect(status.stderr).toMatch(new RegExp(`freshet run ${project.file} .*--partition none`));

    project.write("go");
    const { exit, stdout } = await project.run();
    expect([exit, stdout.split("\n")[0]]).toEqual([0, "g/none: run exists, resuming"]);
    expect([project.lines("first"), attempts(), new Set(keys()).size]).toEqual([["ran"], ["1", "2"], 1]);
  });

  test("a run that a person resumes is never given up, however often it was killed", async () => {
    const { project, run, attempts } = await startedRun(Kind);
    for (let current = run, kills = 1; kills <= 4; kills++) {
      current.child.kill("SIGKILL");
      current = project.startRun();
      await until(() => attempts().length > kills);
    }
    project.write("go");
    expect((await project.run()).exit).toBe(0);
  });

  test.each(["SIGINT", "SIGTERM"])("%s stops the tasks, exits 130 and leaves the run resumable", async (signal) => {
    const { project, run, pids, attempts } = await startedRun(Kind, { retries: 0 });
    run.child.kill(signal);
    expect(await run.ended).toMatchObject({
      exit: 130,
      stderr: expect.stringContaining(`freshet run ${project.file}`),
    });
    expect(pids.filter(isAlive)).toEqual([]);
    expect(await project.states()).toEqual({ first: "succeeded", slow: "ready" });
    project.write("go");
    expect([(await project.run()).exit, attempts()]).toEqual([0, ["1", "2"]]);
  });

  test("when the launcher or the runner is killed, its tasks are too, and they run again under a new one", async () => {
    const { project, run, pids, launcher, attempts } = await startedRun(Kind);
    process.kill(launcher, "SIGKILL");
    await until(() => attempts().length === 2 && !pids.some(isAlive));
    project.write("go");
    expect((await run.ended).exit).toBe(0);
  });

  test("a second run command takes over when the first is killed", async () => {
    const { project, run, attempts } = await startedRun(Kind);
    const second = project.startRun();
    await until(() => second.stderr.includes("following"));
    run.child.kill("SIGKILL");
    await until(() => attempts().length === 2);
    project.write("go");
    expect((await second.ended).exit).toBe(0);
  });

  test("an edit in mid-run does not reach that run, even across a restart", async () => {
    const a = sh("a", `echo a >> ran; ${awaitFile("go")}`);
    const project = new Kind([a, sh("b", "echo old b >> ran", { after: ["a"] })]);
    const run = project.startRun();
    await until(() => project.has("ran"));
    project.graph([a, sh("b", "echo new b >> ran", { after: ["a"] }), sh("c", "echo c >> ran", { after: ["b"] })]);
    run.child.kill("SIGKILL");
    const resumed = project.startRun();
    await until(() => project.lines("ran").length === 2);
    project.write("go");
    expect(await resumed.ended).toMatchObject({
      exit: 0,
      stderr: expect.stringContaining(`${project.file} differs from the definition`),
    });
    await project.run("--partition next");
    expect(project.lines("ran")).toEqual(["a", "a", "old b", "a", "new b", "c"]);
    expect([Object.keys(await project.nodes()), Object.keys(await project.nodes("g next"))]).toEqual([
      ["a", "b"],
      ["a", "b", "c"],
    ]);
  });
});

test("a task that exits 0 when it is told to stop has not succeeded", async () => {
  const project = new Project([sh("a", `trap 'exit 0' TERM; touch began; ${awaitFile("go")}`)]);
  const run = project.start("run graph.toml");
  await until(() => project.has("began"));
  run.child.kill("SIGINT");
  expect([(await run.ended).exit, await project.states()]).toEqual([130, { a: "ready" }]);
});

test("a second run of the same partition follows the first", async () => {
  const { project, run, attempts } = await startedRun(Project);
  const second = project.start("run graph.toml");
  await until(() => second.stderr.includes(`process ${run.child.pid} `));
  project.write("go");
  for (const { exit, stdout } of [await run.ended, await second.ended]) {
    expect([exit, ...stdout.split("\n").slice(1)]).toEqual([
      0,
      "  first: succeeded (g-none-first-r0)",
      "  slow: succeeded (g-none-slow-r0)",
      "g/none: complete",
      "",
    ]);
  }
  expect(attempts()).toEqual(["1"]);
});

test("a run that was only frozen stops its copy of a task that another has finished", async () => {
  const project = new Project([
    sh("a", `echo $$ >> pids; [ "$FRESHET_ATTEMPT" = 2 ] || sleep 600; echo "$FRESHET_ATTEMPT"`),
    sh("b", "echo {{ upstream.a }} >> b", { after: ["a"] }),
  ]).shortenTimings();
  const frozen = project.start("run graph.toml");
  await until(() => project.lines("pids").length === 1);
  frozen.child.kill("SIGSTOP");
  expect((await project.run()).exit).toBe(0);
  frozen.child.kill("SIGCONT");
  expect((await frozen.ended).exit).toBe(0);
  expect([isAlive(Number(project.lines("pids")[0])), await project.output("a"), project.lines("b")]).toEqual([
    false,
    "2",
    ["2"],
  ]);
});

const isSuspended = ({ pid }) =>
  execFileSync("ps", ["-o", "stat=", "-p", `${pid}`], { encoding: "utf8" }).includes("T");

test.runIf(onFolder())("Ctrl-Z never catches a busy run holding the store's lock", async () => {
  const project = new Project([sh("m", "true", { each: JSON.stringify(Array(50_000).fill(0)) })]);
  const { child } = project.start("run graph.toml");
  await until(async () => (await project.nodes()).m?.members?.ended > 0);
  const other = new Database(project.path("store/freshet.db"), { timeout: 0 });
  for (let round = 0; round < 30; round++) {
    child.kill("SIGTSTP");
    await until(() => isSuspended(child));
    expect(() => other.exec("BEGIN IMMEDIATE; COMMIT")).not.toThrow();
    child.kill("SIGCONT");
    await until(() => !isSuspended(child));
  }
  other.close();
});

test("after Ctrl-Z, one fg is enough for a run that was resumed without its file", async () => {
  const { project, run, attempts } = await startedRun(Project);
  run.child.kill("SIGKILL");
  await run.ended;
  rmSync(project.path(project.file));
  const { child, ended } = project.startRun();
  await until(() => attempts().length === 2);
  child.kill("SIGTSTP");
  await until(() => isSuspended(child));
  child.kill("SIGCONT");
  project.write("go");
  await until(() => child.exitCode !== null || isSuspended(child));
  expect(child.exitCode).toBe(0);
  await ended;
});

test("twenty terminals start runs and ask for status, and the web UI is read, while one run is busy writing", async () => {
  const members = JSON.stringify(Array.from({ length: 50_000 }, (_, i) => i));
  const project = new Project([sh("a", "echo $FRESHET_PARTITION >> ran")]);
  project.graph([sh("m", "true", { each: members })], { name: "busy" }, "busy.toml");
  const busy = project.start("run busy.toml");
  await until(() => busy.stdout.includes("started"));
  const { url, get } = await serve(project, "", { command: "web" });
  const lines = Array.from({ length: 20 }, (_, i) => (i % 2 ? `run graph.toml --partition p${i}` : "status"));
  const typed = Promise.all(lines.map((line) => project.freshet(line)));
  const [page, run] = await Promise.all([ask(url), get("/graphs/busy/runs/none"), get("/attention"), get("/graphs")]);
  const results = await typed;
  expect([page.status, run.state]).toEqual([200, "active"]);
  busy.child.kill("SIGINT");
  expect(results.map(({ exit, stderr }) => [exit, stderr])).toEqual(Array(20).fill([0, ""]));
  expect([(await busy.ended).exit, new Set(project.lines("ran")).size]).toEqual([130, 10]);
});

test("processes that create a store at the same moment all succeed, and run one partition once", async () => {
  const project = new Project([sh("a", "echo ran >> ran", { produces: "x" })]);
  const results = await Promise.all(Array.from({ length: 8 }, () => project.run()));
  expect(results.map(({ exit }) => exit)).toEqual(Array(8).fill(0));
  expect(results.filter(({ stdout }) => stdout.includes("started"))).toHaveLength(1);
  expect(project.lines("ran")).toEqual(["ran"]);
});

test.runIf(onFolder())("when the store cannot grow, run says where, and goes on once it can", async () => {
  const nodes = Array.from({ length: 20 }, (_, i) =>
    sh(`n${i}`, `echo n${i} >> ran; printf '"%0100000d"' 0`, { after: i > 0 ? [`n${i - 1}`] : [] }),
  );
  const project = new Project(nodes);
  const limited = await project.spawn("sh", ["-c", "ulimit -f 2000; exec freshet run graph.toml"]).ended;
  expect(limited).toMatchObject({ exit: 1, stderr: expect.stringMatching(/^error: the store at .*store: .*full/) });
  const reported = Array.from(limited.stdout.matchAll(/(n\d+): succeeded/g), (match) => match[1]);
  expect(reported.length).toBeGreaterThan(0);
  project.write("ran");
  expect((await project.run()).exit).toBe(0);
  expect(project.lines("ran").filter((name) => reported.includes(name))).toEqual([]);
});

test.runIf(process.platform === "linux")(
  "a program dies with its launcher, though no other process is left to stop it",
  async () => {
    const { run, launcher, pids } = await startedRun(Project);
    for (const signal of ["SIGSTOP", "SIGKILL"]) for (const pid of [run.child.pid, launcher]) process.kill(pid, signal);
    expect(await until(() => !pids.some(isAlive))).toBe(true);
  },
);

test.runIf(process.platform === "linux")(
  "a session that a task starts is stopped with it, and outlives a task that has ended",
  async () => {
    const detach = (file) => `setsid sleep 600 >/dev/null 2>&1 & echo $! > ${file}`;
    const project = new Project([
      sh("ended", detach("ended")),
      sh("late", `${detach("late")}; wait`, { params: { timeout: "1s" } }),
      sh("killed", `${detach("killed")}; wait`, { after: ["ended", "late"], trigger_rule: "all_done" }),
    ]);
    const run = project.startRun();
    await until(() => project.lines("killed").length > 0);
    const [ended, late, killed] = ["ended", "late", "killed"].map((file) => Number(project.read(file)));
    onTestFinished(() => void process.kill(ended, "SIGKILL"));
    const launcher = launcherOf(run.child.pid);
    run.child.kill("SIGKILL");
    await until(() => !isAlive(launcher));
    await project.freshet("status g none");
    await until(() => !isAlive(killed));
    expect([isAlive(ended), isAlive(late)]).toEqual([true, false]);
  },
);

test("a timeout holds when the launcher is frozen", async () => {
  const project = new Project([
    sh("a", "echo $$ > pid; kill -STOP $PPID; exec sleep 600", { params: { timeout: "1s" } }),
  ]);
  const { exit, stdout } = await project.run();
  expect([exit, isAlive(Number(project.read("pid")))]).toEqual([1, false]);
  expect(stdout).toContain("timed out after 1s");
});
