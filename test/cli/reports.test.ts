import { expect, test } from "vitest";
import { awaitFile, jsonLines, Project, ran, sh, until } from "../support/project.js";

const time = "\\d{4}-\\d\\d-\\d\\dT\\d\\d:\\d\\d:\\d\\dZ";
const cells = (table) =>
  table
    .trimEnd()
    .split("\n")
    .map((line) => line.split(/ {2,}/));

test("status lists graphs, and a graph's last runs in order", async () => {
  const project = new Project([sh("a", "[ {{ partition }} != 20260102 ]")], { partition: "daily" });
  await project.run("--from 2026-01-01 --to 2026-01-04");
  const [{ definition }] = await project.json("publish graph.toml");
  expect(cells((await project.freshet("status")).stdout)).toEqual([
    ["GRAPH", "DEFINITION", "ACTIVE", "COMPLETE", "FAILED", "CANCELLED", "LATEST"],
    ["g", definition.slice(0, 12), "0", "3", "1", "0", "20260104 complete"],
  ]);
  expect(cells((await project.freshet("status g --limit 1")).stdout)).toEqual([
    ["PARTITION", "STATE", "REQUESTED", "DEFINITION"],
    ["20260104", "complete", expect.stringMatching(time), definition.slice(0, 12)],
  ]);
  expect((await project.json("status g --from 2026-01-03")).map(({ partition }) => partition)).toEqual([
    "20260103",
    "20260104",
  ]);
  await project.run("--partition acme");
  expect(await project.json("status g latest")).toMatchObject([{ partition: "20260104" }]);
  for (const line of ["status g --from later", "status g 2027-01-01", "status h"])
    expect((await project.freshet(line)).exit).toBe(1);
});

test("status of a run says what each open node waits for", async () => {
  const project = new Project([
    sh("bad", "echo boom >&2; exit 1"),
    sh("retrying", "exit 75", { retries: 1, retry_delay: "1h" }),
    sh("mapped", `[ {{ item }} = 1 ] || { touch running; ${awaitFile("never")}; }`, { each: "[1, 2, 3]" }),
    sh("queued", "true", { after: ["bad"], trigger_rule: "all_done", priority: -1 }),
    sh("waiting", "true", { after: ["mapped"] }),
    sh("blocked", "true", { after: ["bad"] }),
  ]);
  project.start("run graph.toml --concurrency 1");
  await until(() => project.has("running"));
  const { stdout, exit } = await project.freshet("status g none");
  const [[headline], titles, ...rows] = cells(stdout);
  expect([exit, headline]).toEqual([
    0,
    expect.stringMatching(`^g/none: active, requested ${time}, definition \\w{12}$`),
  ]);
  expect(titles.join()).toBe("NODE,POOL,STATE,INSTANCE,MEMBERS,RUN,TERMINATED,ATTEMPTS,DURATION,WAITS FOR");
  expect(
    rows
      .slice(0, 6)
      .map(([node, , state, instance, members, ...rest]) => [node, state, instance, members, rest.at(-1)]),
  ).toEqual([
    ["bad", "failed", "-", "-", "-"],
    ["retrying", "ready", "scheduled", "-", expect.stringMatching(`attempt 2 at ${time}`)],
    ["mapped", "ready", "running", "1/3", "-"],
    ["queued", "ready", "pending", "-", "a slot in the pool default"],
    ["waiting", "waiting", "-", "-", "mapped"],
    ["blocked", "blocked", "-", "-", "bad (failed)"],
  ]);
  expect(rows[6]).toEqual(["bad: exit status 1: boom"]);
});

test("logs, output and history reach every attempt, member and rerun", async () => {
  const project = new Project([
    sh(
      "a",
      'echo "$FRESHET_TASK_ID $FRESHET_ATTEMPT" >&2; [ $FRESHET_ATTEMPT = 2 ] || exit 75; echo {{ run.id | json }}',
      { retries: 1, retry_delay: "1ms" },
    ),
    sh("m", "printf {{ item }} >&2", { each: '["x", "y"]' }),
  ]);
  await project.run();
  await project.freshet("rerun g none a");
  await project.run();
  const printed = async (line) => (await project.freshet(line)).stdout;
  expect(await printed("logs g none a")).toBe("g-none-a-r1 2\n");
  expect(await printed("logs g none a --rerun 0")).toBe("g-none-a-r0 2\n");
  expect(await printed("logs g none a --rerun 0 --attempt 1")).toBe("g-none-a-r0 1\n");
  expect(await printed("logs g none m")).toBe("==> member 0, attempt 1 <==\nx\n==> member 1, attempt 1 <==\ny");
  expect(await project.json("logs g none m --member 1")).toEqual([{ member: 1, rerun: 0, attempt: 1, line: "y" }]);
  expect([await project.output("a"), await printed("output g none a --rerun 0")]).toEqual([
    '"g-none-a-r1"',
    '"g-none-a-r0"\n',
  ]);
  expect(await project.json("history g none a")).toMatchObject([
    { rerun: 0, status: "succeeded", attempts: 2, duration_ms: expect.any(Number), asked_for: "start" },
    { rerun: 1, asked_for: "rerun", asked_by: expect.stringContaining("@") },
  ]);
  for (const line of [
    "logs g none a --attempt 3",
    "logs g none a --member 0",
    "logs g none m --member 2",
    "logs g none m --attempt 2",
    "output g none a --rerun 2",
    "history g none z",
  ]) {
    expect(await project.freshet(line), line).toMatchObject({
      exit: 1,
      stdout: "",
      stderr: expect.stringMatching(/^error: [^\n]+\n$/),
    });
  }
});

test("logs --follow waits for the node, goes through its attempts, and ends with it", async () => {
  const project = new Project([
    sh("first", awaitFile("begin")),
    sh("a", `echo try $FRESHET_ATTEMPT >&2; ${awaitFile("go")}; [ $FRESHET_ATTEMPT = 2 ] || exit 75`, {
      after: ["first"],
      retries: 1,
      retry_delay: "1ms",
    }),
  ]);
  const run = project.start("run graph.toml");
  await until(() => run.stdout);
  const follower = project.start("logs g none a --follow");
  await until(async () => (await project.nodes()).first.instance === "running");
  project.write("begin");
  await until(() => follower.stdout === "try 1\n");
  project.write("go");
  expect(await follower.ended).toMatchObject({ exit: 0, stdout: "try 1\n==> attempt 2 <==\ntry 2\n" });
});

test("records have swale's keys and fields, sorted, with absent fields left out", async () => {
  const { project } = await ran([sh("a", "echo 1", { produces: "x" }), sh("b", "exit 1")]);
  const all = jsonLines((await project.freshet("records")).stdout);
  expect(all.map(({ key }) => key)).toEqual(all.map(({ key }) => key).sort());
  const {
    "swale/assets/x/none": asset,
    "swale/tasks/g/none/b": task,
    "swale/runs/g/none": run,
  } = await project.records("swale/");
  const [number, definition] = [expect.any(Number), expect.stringMatching(/^[0-9a-f]{64}$/)];
  expect(asset).toMatchObject({
    status: "succeeded",
    run_id: "g-none-a-r0",
    definition,
    rerun: 0,
    terminated_at_ms: number,
    output: 1,
  });
  expect(task).toMatchObject({ status: "failed", error: "exit status 1" });
  expect(run).toMatchObject({ definition, requested_at_ms: number, state: "failed", settled_at_ms: number });
  expect(["error" in asset, "output_omitted" in asset, "output" in task, "expected_reruns" in run]).toEqual([
    false,
    false,
    false,
    false,
  ]);
  expect([await project.records("freshet/open"), await project.records("no*such/key")]).toEqual([{}, {}]);
});

test("records --watch prints what is there, and then what other processes write", async () => {
  const { project } = await ran([sh("a", "true", { produces: "x" })]);
  const watcher = project.start("records swale/assets/x --watch");
  await until(() => watcher.stdout);
  await project.run("--partition later");
  await until(() => jsonLines(watcher.stdout).length === 2);
  expect(jsonLines(watcher.stdout).map(({ key }) => key)).toEqual(["swale/assets/x/none", "swale/assets/x/later"]);
});

test("validate prints a count, or every error with its line, and goes on to the next file", async () => {
  const project = new Project([sh("a", "true"), sh("b", "true", { after: ["a"] })]);
  project.write(
    "bad.toml",
    '[graph]\nname = "g"\n[[node]]\nname = "a"\nretrys = 2\noperator = "shell"\nparams.command = "true"\n',
  );
  expect(await project.freshet("validate bad.toml sales grpah.toml graph.toml")).toMatchObject({
    exit: 1,
    stdout: "g: 2 nodes, 1 edge\n",
    stderr: [
      'error: bad.toml:5:1: node "a": unknown key "retrys"',
      "  5 | retrys = 2",
      '    | ^^^^^^ did you mean "retries"?',
      "error: cannot read sales: there is no such file; give the graph's file, such as graph.toml, and not its name",
      "error: cannot read grpah.toml: there is no such file; did you mean graph.toml?\n",
    ].join("\n"),
  });
  expect(await project.json("validate bad.toml")).toMatchObject([{ valid: false, faults: [{ line: 5, column: 1 }] }]);
});

test("thousands of errors all reach a pipe", async () => {
  const project = new Project(Array.from({ length: 5000 }, (_, i) => sh(`n${i}`, "true", { retrys: 1 })));
  const { stderr } = await project.freshet("validate graph.toml");
  expect([stderr.match(/^error: /gm).length, stderr.split("\n").at(-2)]).toEqual([5000, "graph.toml has 5000 errors"]);
});
