// Many tasks share a runner. These tests check which task is blamed for a crash, and which gets a line of output.
// @module-tag slow
import { availableParallelism } from "node:os";
import { expect, test } from "vitest";
import { isAlive, Script, until } from "../support/project.js";

/** Enough tasks that every runner has some. */
const crowd = availableParallelism() * 2;

/** `guilty` acts once all its neighbours are running. They end when the file `go` is there. */
function amongNeighbours(guilty, options = {}) {
  const project = new Script(`export default graph({ name: "g" })
    .asset("items", async () => { await until(() => fs.existsSync("both")); return Array.from({ length: ${crowd} }, (_, i) => i); })
    .task("neighbours", { each: "items" }, async ({ item }) => { note("began", item + " " + process.pid); await until(() => fs.existsSync("go")); return item; })
    .task("crowded", () => { note("both", ""); return until(() => fs.existsSync("began") && fs.readFileSync("began", "utf8").split("\\n").length > ${crowd}); })
    .task("guilty", { after: ["crowded"], ...${JSON.stringify(options)} }, async (context) => { note("guilty", process.pid); return (${guilty})(context); });`);
  project.env.NODE_OPTIONS = "--max-old-space-size=100";
  return { project, run: project.startRun("--concurrency 1000") };
}

test.each([
  [
    "process.exit",
    "async () => { await sleep(1); process.exit(0); }",
    /^it called process\.exit\(0\)\n +at graph\.ts:6/,
    1,
  ],
  [
    "a rejection that is left behind",
    "() => { Promise.reject(new Error('stray')); }",
    /^unhandled rejection: Error: stray/,
    1,
  ],
  ["an exception in a timer", "() => new Promise(() => setTimeout(() => null.x))", /^uncaught exception: TypeError/, 2],
  [
    "running out of memory",
    "() => { for (const all = []; ; ) all.push(Array(1e5).fill(0.5)); }",
    /^it ran out of memory/,
    2,
  ],
  ["a kill of its own process", "() => process.kill(process.pid, 'SIGKILL')", /killed by SIGKILL/, 2],
  [
    "a timeout that is heeded",
    "({ signal }) => sleep(1e7, 0, { signal }).finally(() => note('guilty', signal.reason.name))",
    /^timed out after 1s$/,
    2,
  ],
  ["a timeout that is ignored", "() => sleep(1e7)", /^timed out after 1s$/, 1],
  ["an endless loop", "() => { for (;;); }", /^timed out after 1s$/, 2],
])("%s fails only the task that caused it", async (what, guilty, error, lines) => {
  const { project, run } = amongNeighbours(guilty, /timeout|loop/.test(what) ? { timeout: "1s" } : {});
  await until(() => run.stdout.includes("guilty: failed"));
  project.write("go");
  await run.ended;
  const { guilty: node, neighbours } = await project.nodes();
  expect([node.error, node.attempts, project.lines("guilty").length]).toEqual([expect.stringMatching(error), 1, lines]);
  expect([neighbours.state, JSON.parse(await project.output("neighbours")).length]).toEqual(["succeeded", crowd]);
  expect(project.lines("began").filter((line) => isAlive(Number(line.split(" ")[1])))).toEqual([]);
});

test("a retry waits until the attempt that ignored its signal is dead, and its neighbours are not disturbed", async () => {
  const guilty =
    "({ attempt }) => attempt === 1 ? sleep(1e7) : fs.existsSync('/proc/' + fs.readFileSync('guilty', 'utf8').split('\\n')[0])";
  const { project, run } = amongNeighbours(guilty, { timeout: "3s", retries: 1, retryDelay: "0s" });
  await until(async () => (await project.log("guilty")).includes("ignores its signal"));
  expect(project.lines("guilty")).toHaveLength(1);
  project.write("go");
  expect([(await run.ended).exit, await project.output("guilty"), project.lines("began").length]).toEqual([
    0,
    "false",
    crowd,
  ]);
});

test.each([
  ["cancel", 1],
  ["SIGINT", 130],
  ["SIGKILL", "SIGKILL"],
])("%s ends functions that spin or ignore their signal", async (how, exit) => {
  const { project, run } = amongNeighbours("() => { console.log('spinning'); for (;;); }");
  await until(async () => (await project.log("guilty")) === "spinning\n");
  if (how === "cancel") await project.freshet("cancel g none");
  else run.child.kill(how);
  expect((await run.ended).exit).toBe(exit);
  await until(() => project.lines("began").every((line) => !isAlive(Number(line.split(" ")[1]))));
  expect((await project.states()).guilty).toBe(how === "cancel" ? "cancelled" : "ready");
});

test("the output of tasks that run together lands in each one's log, and none on stdout", async () => {
  const project = new Script(`import { execSync } from "node:child_process"; import { EventEmitter } from "node:events";
    console.log("at the top");
    export default graph({ name: "g" })
      .asset("items", () => Array.from({ length: 30 }, (_, i) => i))
      .task("chatty", { each: "items" }, async ({ item, log }) => {
        console.log("log", item);
        await sleep(30 - item);
        await new Promise((done) => fs.stat(".", () => process.stderr.write("write " + item + "\\n", done)));
        log.warn("%d", item);
      })
      .task("alone", { after: ["chatty"] }, () => void execSync("echo from a program", { stdio: "inherit" }));`);
  const { stdout, stderr } = await project.run("--concurrency 30 --json");
  expect([stdout.includes("top"), stderr]).toEqual([false, "at the top\n"]);
  const lines = await project.json("logs g none chatty");
  expect(lines.map(({ member, line }) => `${member}: ${line}`)).toEqual(
    Array.from({ length: 30 }, (_, i) => [`${i}: log ${i}`, `${i}: write ${i}`, `${i}: warning: ${i}`]).flat(),
  );
  expect(await project.log("alone")).toBe("from a program\n");
});

test("a neighbour that computes makes no task time out", async () => {
  const project = new Script(`const compute = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
    export default graph({ name: "g" })
      .asset("items", () => Array.from({ length: ${crowd} }, (_, i) => i))
      .task("quick", { each: "items", timeout: "2s" }, () => 1)
      .task("waits", { each: "items", timeout: "2s" }, async ({ signal }) => { for (let i = 0; i < 10; i++) await sleep(10, 0, { signal }); })
      .task("hogs", { each: "items" }, () => compute(1400));`);
  expect((await project.run("--concurrency 1000")).stdout).toMatch(/complete\n$/);
});

test("a function that is given up loses its locks, so that a neighbour that waits for one can end", async () => {
  const project = new Script(`export default graph({ name: "g" })
    .asset("items", () => Array.from({ length: ${crowd} }, (_, i) => i))
    .task("holds", { timeout: "4s", retries: 1 }, ({ state, attempt }) => state.lock("db", { ttlMs: 5000 }, () => { note("held", ""); return attempt > 1 || sleep(1e7); }))
    .task("waits", { each: "items" }, async ({ state }) => { await until(() => fs.existsSync("held")); await state.lock("db", { ttlMs: 5000 }, () => {}); });`);
  expect((await project.run("--concurrency 1000")).exit).toBe(0);
});

test("a task does not wait for ever on a runner that an ended one left spinning", async () => {
  const project = new Script(`export default graph({ name: "g" })
    .task("leaves", () => void until(() => fs.existsSync("asked")).then(() => { note("spins", ""); for (;;); }))
    .task("between", { after: ["leaves"] }, shell({ command: "touch asked; until [ -e spins ]; do sleep 0.02; done" }))
    .task("next", { after: ["between"], timeout: "3s" }, () => 1);`);
  expect((await project.run()).exit).toBe(0);
});

test("a chain stays in the runner that loaded the file, and isolate gives each attempt a process of its own", async () => {
  const project = new Script(`note("loads", process.pid); const pid = () => process.pid;
    export default graph({ name: "g" }).asset("a", pid).asset("b", { after: ["a"] }, () => [pid(), 0]).asset("c", { each: "b", isolate: true }, pid);`);
  await project.run();
  const [first, ...others] = project.lines("loads").map(Number);
  const [a, b, c] = await Promise.all(["a", "b", "c"].map(async (node) => JSON.parse(await project.output(node))));
  expect([a, b[0], c.sort(), new Set([first, ...others]).size]).toEqual([first, first, others.sort(), 3]);
});

test("what a task leaves running after it has ended fails no other", async () => {
  const project = new Script(`export default graph({ name: "g" })
    .task("early", () => void until(() => fs.existsSync("began")).then(() => { Promise.reject(new Error("too late")); setTimeout(() => process.exit(1)); }))
    .task("later", { after: ["early"] }, async () => { note("began", ""); await until(() => fs.readFileSync("began").length > 1); });`);
  expect(await project.run()).toMatchObject({
    exit: 0,
    stderr: expect.stringMatching(/after its task had ended.*too late/),
  });
  expect(await project.log("later")).toBe("[freshet: another task ended its process; running it again]\n");
});
