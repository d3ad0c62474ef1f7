// The commands around the daemon, which all work without one.
import { describe, expect, test } from "vitest";
import { awaitFile, Project, sh, until } from "../support/project.js";

const daily = { partition: "daily" };
const chain = (command = "exit 3") => [
  sh("a", command),
  sh("b", "echo {{ upstream.a }}", { after: ["a"] }),
  sh("c", "true", { after: ["b"] }),
  sh("page", "true", { after: ["a"], trigger_rule: "one_failed" }),
];

async function published(nodes, graph) {
  const project = new Project(nodes, graph);
  await project.freshet("publish graph.toml");
  return project;
}

test("schedule lists the ticks after a time, which may be in the graph's zone", async () => {
  const project = new Project(chain(), { ...daily, schedule: "30 2 * * *", timezone: "America/New_York" });
  expect(await project.json("schedule graph.toml --from 2026-03-07T12:00Z --count 2")).toEqual([
    { at: "2026-03-08T07:00:00Z", partition: "20260307", start: "2026-03-07T05:00:00Z", end: "2026-03-08T05:00:00Z" },
    { at: "2026-03-09T06:30:00Z", partition: "20260308", start: "2026-03-08T05:00:00Z", end: "2026-03-09T04:00:00Z" },
  ]);
  expect((await project.freshet("schedule graph.toml --from 2026-03-07T03:00 --count 1")).stdout).toMatch(
    /America\/New_York.*\n.* 2026-03-08 03:00 +20260307/,
  );
  for (const time of ["yesterday", "2026-02-30", "2026-03-07T25:00Z"]) {
    expect(await project.freshet(`schedule graph.toml --from ${time}`)).toMatchObject({
      exit: 2,
      stderr: expect.stringContaining("is not a time"),
    });
  }
  expect(project.has("store")).toBe(false);
});

test.each([
  ["start = 2026-03-10", "20260310T00"],
  ['start = "2026-03"\ntimezone = "Europe/Berlin"', "20260228T23"],
  ["start = 20260310", "20260310T00"],
  ['start = "2026-03-10T05"', "20260310T05"],
])("%j begins an hourly graph at %s", async (line, first) => {
  const project = new Project(chain(), { partition: "hourly" });
  project.write("graph.toml", project.read("graph.toml").replace("[graph]", `[graph]\n${line}`));
  expect(await project.run("--partition 2026-01-01T00")).toMatchObject({
    exit: 2,
    stderr: expect.stringContaining(`first, ${first};`),
  });
});

test("start prints swale's lines, and says that it waits for a daemon", async () => {
  const project = await published(chain(), daily);
  const started = await project.freshet("start g 2026-01-01 20260102 2026-01-01 --wait");
  expect(started.stdout).toMatch(/^request \w{26}: started 20260101, 20260102\n$/);
  expect(started.stderr).toMatch("it waits for a daemon:\n  freshet daemon");
  expect((await project.freshet("start g 20260102")).stdout).toMatch(/: every partition has a graph run\n$/);
  expect(await project.freshet("start gg 20260102")).toMatchObject({
    exit: 1,
    stderr: expect.stringMatching(/^error: request \w+: refused, .*not published/),
  });
  expect((await project.freshet("start g 20260230")).exit).toBe(2);
  expect(await project.json("queues swale-pool-default --limit 1")).toMatchObject([
    { partition: "20260101", node: "a", state: "pending" },
  ]);
  expect(await project.freshet("queues defualt")).toMatchObject({
    exit: 1,
    stderr: expect.stringContaining('did you mean "default"'),
  });
  const doctor = await project.freshet("doctor");
  expect([doctor.exit, doctor.stdout]).toEqual([
    1,
    expect.stringMatching(/pools +error +no worker serves default \(2 tasks\)/),
  ]);
});

test("pause, resume and unpublish say what they did, and doctor follows", async () => {
  const project = await published(chain(), { ...daily, schedule: "@daily" });
  const said = async (line) => (await project.freshet(line)).stdout.trim();
  expect(await project.json("doctor")).toContainEqual({
    check: "daemon",
    level: "error",
    message: expect.stringContaining("1 schedule"),
  });
  expect([await said("pause g"), await said("pause g"), await said("status")]).toEqual([
    "g: paused",
    "g: already paused",
    expect.stringMatching(/paused$/),
  ]);
  expect((await project.freshet("doctor")).exit).toBe(0);
  expect([await said("resume g"), await said("resume g"), await said("unpublish g")]).toEqual([
    "g: resumed",
    "g: not paused",
    "g: unpublished",
  ]);
  expect((await project.freshet("pause g")).exit).toBe(1);
});

test("backfill lists, cancels, previews, and refuses what it cannot mean", async () => {
  const project = await published(chain(), daily);
  await project.run("--partition 2026-01-02");
  const plan = async (flags) =>
    (await project.json(`backfill g --from 2026-01-01 --to 2026-01-03 --dry-run${flags}`)).map(
      ({ partition, action }) => `${partition} ${action}`,
    );
  expect(await plan("")).toEqual(["20260101 start", "20260103 start"]);
  for (const flag of ["--retry-failed", "--failed"])
    expect(await plan(` ${flag} --newest-first`)).toEqual(["20260103 start", "20260102 retry", "20260101 start"]);
  expect(await project.json("backfill list")).toEqual([]);

  const waiting = project.start("backfill g --from 2026-01 --to 2026-01 --wait");
  await until(() => waiting.stderr.includes("waits for one"));
  const [{ backfill, ...listed }] = await project.json("backfill list");
  expect(listed).toMatchObject({ graph: "g", from: "20260101", to: "20260131", state: "active", total: 30 });
  expect((await project.freshet(`backfill cancel ${backfill}`)).exit).toBe(0);
  expect((await waiting.ended).exit).toBe(1);
  for (const [line, exit, words] of [
    ["g --from 2026-01-01", 2, "--to P"],
    ["g --from 2026-02 --to 2026-01", 2, "is after"],
    ["g --from 2026-01 --to 2026-01 --only z", 2, 'no node "z"'],
    ["graph.toml --from 2026-01 --to 2026-01", 1, "not its file"],
    ["cancel a.*", 1, "no backfill"],
  ]) {
    expect(await project.freshet(`backfill ${line}`), line).toMatchObject({
      exit,
      stderr: expect.stringContaining(words),
    });
  }
});

describe("mark", () => {
  test("a failed node gets the given output, and what it blocked then runs", async () => {
    const project = new Project(chain());
    await project.run();
    expect((await project.freshet(["mark", "g", "none", "a", "--output", "12345678901234567890"])).stdout).toMatch(
      /: marked 1 node in 1 run\n$/,
    );
    expect(await project.states()).toEqual({ a: "succeeded", b: "ready", c: "waiting", page: "succeeded" });
    expect((await project.run()).exit).toBe(0);
    expect(await project.output("b")).toBe("12345678901234567890");
    await project.freshet("mark g none a --output 2");
    expect(await project.states()).toMatchObject({ b: "ready", c: "waiting" });
    expect(await project.json("history g none a")).toMatchObject([
      { status: "failed" },
      { marked: true, asked_for: "mark" },
      { rerun: 2 },
    ]);
  });

  test("a range is complete at once, with its handlers skipped, and backfills count it as done", async () => {
    const project = await published(chain(), daily);
    await project.run("--partition 2026-01-02");
    expect(await project.json("mark g --from 2026-01-01 --to 2026-03-31")).toMatchObject([
      { outcome: { runs: 90, nodes: 270 } },
    ]);
    expect(await project.json("status")).toMatchObject([{ complete: 90, active: 0, failed: 0 }]);
    expect(await project.states("g 20260301")).toEqual({
      a: "succeeded",
      b: "succeeded",
      c: "succeeded",
      page: "skipped",
    });
    expect((await project.freshet("backfill g --from 2026-01 --to 2026-03")).stdout).toMatch("nothing to run");
    expect(await project.records("freshet/open/")).toEqual({});
  });

  test("one node of a partition without a run starts nothing else, until the rest is asked for", async () => {
    const project = await published(chain(), daily);
    await project.freshet("mark g a --from 2026-01-01 --to 2026-01-01 --output 7");
    expect(await project.json("status g")).toMatchObject([{ state: "complete", partial: true }]);
    expect((await project.run("--partition 2026-01-01")).exit).toBe(0);
    expect((await project.freshet("output g 2026-01-01 b")).stdout).toBe("7\n");
  });

  test("it refuses a running node, an unknown one, and an output that is not JSON", async () => {
    const project = new Project(chain(`touch began; ${awaitFile("go")}`));
    project.startRun();
    await until(() => project.has("began"));
    for (const [line, exit, words] of [
      ["none", 1, "a of g/none is running"],
      ["none z", 1, 'no node "z"'],
      ["other", 1, "is not published"],
      ["none b --output done", 2, "is not JSON"],
    ]) {
      expect(await project.freshet(`mark g ${line}`), line).toMatchObject({
        exit,
        stderr: expect.stringContaining(words),
      });
    }
  });
});

describe("why", () => {
  test("it traces a node to the upstream failure, with its log, and its command fixes it", async () => {
    const project = new Project(chain("test -e fixed || { echo no such table >&2; exit 3; }"));
    await project.run();
    expect((await project.freshet("why g none c")).stdout).toMatch(
      /^c is blocked by b \(blocked\)\nbecause, through b:\n {2}a failed at \S+, after 1 attempt: exit status 3: no such table\n {4}│ no such table\nTo fix it:\n/,
    );
    project.write("fixed");
    const [{ mend }] = await project.json("why g none c");
    expect((await project.spawn("sh", ["-c", mend[0]]).ended).exit).toBe(0);
    expect(await project.json("why g none c")).toMatchObject([{ state: "succeeded", causes: [], mend: [] }]);
  });

  test("it says what a node waits for, and why a partition has no run", async () => {
    const project = await published(chain(), { ...daily, schedule: "0 2 * * mon-fri" });
    await project.freshet("start g 2026-01-01");
    expect(await project.json("why g 2026-01-01 c")).toMatchObject([
      { causes: [{ node: "a", through: ["b"] }], mend: ["freshet daemon"] },
    ]);
    const reason = async (day) => (await project.json(`why g ${day} c`))[0].reason;
    expect(await reason("2026-01-02")).toMatch("tick at 2026-01-05T02:00:00Z came before the schedule was published");
    expect(await reason("2026-01-03")).toMatch("no tick of its schedule covers this partition");
    expect(await reason("2099-01-01")).toMatch("its schedule fires at 2099-01-02T02:00:00Z");
  });
});
