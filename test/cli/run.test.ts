import { expect, test } from "vitest";
import { awaitFile, jsonLines, Project, ran, sh, until } from "../support/project.js";

const noted = (name, rest) => sh(name, `echo ${name} >> ran`, rest);

test("piped, it prints swale's lines, and on a finished run repeats them and runs nothing", async () => {
  const project = new Project([
    noted("a"),
    sh("b", "printf 'one\\ntwo\\n' >&2; exit 3", { after: ["a"] }),
    noted("c", { after: ["b"] }),
  ]);
  const lines = [
    "  a: succeeded (g-none-a-r0)",
    "  b: failed (g-none-b-r0)",
    "    exit status 3: two",
    "    one",
    "    two",
    "g/none: failed",
    "",
  ];
  for (const first of ["g/none: started, 1 root node(s) submitted", "g/none: run exists, resuming"]) {
    const { exit, stdout, stderr } = await project.run();
    expect([exit, stdout]).toEqual([1, [first, ...lines].join("\n")]);
    expect(stderr.match(/freshet run graph.toml --stale/g)).toHaveLength(1);
  }
  expect(project.lines("ran")).toEqual(["a"]);
});

test("--json prints one event to a line", async () => {
  const { stdout } = await new Project([noted("a")]).run("--json");
  expect(jsonLines(stdout)).toMatchObject([
    { event: "started", graph: "g", partition: "none" },
    { event: "node", node: "a", status: "succeeded", task_id: "g-none-a-r0", attempts: 1 },
    { event: "settled", state: "complete" },
  ]);
});

test("a handler with nothing to handle is skipped, has no record, and fails nothing", async () => {
  const { project, exit } = await ran([
    noted("a"),
    noted("alarm", { after: ["a"], trigger_rule: "one_failed" }),
    noted("escalate", { after: ["alarm"] }),
    noted("tidy", { after: ["alarm", "escalate"], trigger_rule: "all_done" }),
  ]);
  expect([exit, await project.states()]).toEqual([
    0,
    { a: "succeeded", alarm: "skipped", escalate: "skipped", tidy: "succeeded" },
  ]);
  expect(Object.keys(await project.records("swale/tasks"))).toEqual([
    "swale/tasks/g/none/a",
    "swale/tasks/g/none/tidy",
  ]);
  expect((await project.run("--rerun alarm")).stderr).toContain("alarm was not rerun: it is skipped");
});

test("nothing to map over is a success, under any rule", async () => {
  const loading = (name, trigger_rule, ...after) => [
    noted(name, { after: ["files", ...after], each: "{{ upstream.files }}", trigger_rule }),
    noted(`${name}_alarm`, { after: [name], trigger_rule: "one_failed" }),
  ];
  const usual = [sh("files", "echo []"), ...loading("load", "all_done"), ...loading("strict", "all_succeeded")];
  const { project, exit } = await ran(usual);
  expect([exit, project.has("ran"), await project.output("load")]).toEqual([0, false, "[]"]);
  const loaded = { load: "succeeded", load_alarm: "skipped", strict: "succeeded", strict_alarm: "skipped" };
  expect(await project.states()).toMatchObject(loaded);

  const { nodes } = await ran([
    usual[0],
    sh("broken", "false", { after: ["files"] }),
    ...loading("mend", "one_failed", "broken"),
  ]);
  expect(nodes).toMatchObject({ mend: { state: "succeeded" }, mend_alarm: { state: "skipped" } });
});

test("each is rendered and then parsed, and a member gets only the upstreams that its parameters mention", async () => {
  const { project, nodes } = await ran([
    sh("text", `echo '"[7]"'`),
    sh("used", "echo 1"),
    sh("m", ': {{ upstream.used }}; echo "[{{ item }}, $SWALE_INPUTS]"', {
      after: ["text", "used"],
      each: "[{{ upstream.text }}, 3, 3]",
    }),
    sh("object", "true", { each: "{}" }),
    sh("some", "exit {{ item }}", { each: "[0, 4, 5]" }),
  ]);
  expect(await project.output("m")).toBe('[[[7],{"used":1}],[3,{"used":1}],[3,{"used":1}]]');
  expect(nodes.object.error).toBe('"each" must give a JSON array, but it gave an object');
  expect(nodes.some).toMatchObject({
    members: { ended: 3, total: 3 },
    error: "2 of 3 members failed; the first is member 1, for 4: exit status 4",
  });
});

test("each pool has its own slots", async () => {
  // Each waits until its whole pool is running, and fails if more are.
  const gather = (pool, slots) =>
    sh(
      pool,
      `mkdir -p ${pool}; touch ${pool}/{{ item }}; n=$(ls ${pool} | wc -l); [ $n -le ${slots} ] || exit 1; [ $n -lt ${slots} ] || touch ${pool}.full; ${awaitFile("one.full")}; ${awaitFile("three.full")}; rm ${pool}/{{ item }}`,
      {
        pool,
        each: "[1, 2, 3, 4, 5, 6]",
      },
    );
  expect((await ran([gather("one", 1), gather("three", 3)], { flags: "--concurrency 3 --pool one=1" })).exit).toBe(0);
});

test("without --partition it takes the latest that has ended, and says which", async () => {
  const lastMonth = (now = new Date()) =>
    new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - 1)).toISOString().slice(0, 7).replace("-", "");
  const before = lastMonth();
  const { stdout, stderr } = await new Project([noted("a")], { partition: "monthly" }).run();
  const key = stderr.includes(before) ? before : lastMonth();
  expect([stdout, stderr]).toEqual([
    expect.stringContaining(`g/${key}: complete`),
    expect.stringContaining(`taking ${key}`),
  ]);
});

test("a range runs each partition once, goes on past a failure, and exits 1 for it", async () => {
  const project = new Project([sh("a", "echo {{ partition }} >> ran; [ {{ partition }} != 20260102T00 ]")], {
    partition: "hourly",
  });
  await project.run("--partition 2026-01-01T05");
  const { exit, stderr } = await project.run("--from 2026-01-01T00 --to 2026-01-03T23");
  expect([exit, project.lines("ran").length, new Set(project.lines("ran")).size]).toEqual([1, 72, 72]);
  expect(stderr).toContain("--from 20260101T00 --to 20260103T23 --stale");
});

test("--only runs a node and what it needs, and a plain run completes the rest", async () => {
  const project = new Project([noted("a"), noted("b", { after: ["a"] }), noted("c", { after: ["b"] }), noted("d")]);
  expect([(await project.run("--only b")).exit, project.lines("ran")]).toEqual([0, ["a", "b"]]);
  expect(await project.json("status g")).toMatchObject([{ state: "complete", partial: true }]);
  await project.run("--only d");
  expect(await project.states()).toMatchObject({ c: "omitted", d: "succeeded" });
  expect([(await project.run()).exit, project.lines("ran")]).toEqual([0, ["a", "b", "d", "c"]]);
  expect(await project.json("status g")).toMatchObject([{ state: "complete", partial: false }]);
});

test("--retry-failed, --rerun and --all move a run to the file, and each reruns what it names", async () => {
  const graph = (b, ...more) => [noted("a"), sh("b", b, { after: ["a"] }), noted("c", { after: ["b"] }), ...more];
  const project = new Project(graph("exit 1", noted("dropped")));
  const made = async (flags) => {
    project.write("ran");
    expect((await project.run(flags)).exit).toBe(0);
    return project.lines("ran").sort().join(" ");
  };
  await project.run();
  project.graph(graph("echo b >> ran", noted("added")));
  expect(await made("--retry-failed")).toBe("added b c");
  expect(await made("--retry-failed")).toBe("");
  expect(await made("--rerun b")).toBe("b c");
  expect((await project.run("--rerun c --only b")).exit).toBe(2);
  expect(await made("--all --only b")).toBe("a b");
  expect(await made("--all")).toBe("a added b c");
  expect(Object.keys(await project.nodes())).toEqual(["a", "b", "c", "added"]);
  expect(await project.json("history g none dropped")).toMatchObject([{ status: "succeeded" }]);
});

test("a move to another definition reruns a mapped node that has not begun, which may begin meanwhile", async () => {
  const nodes = (command) => [
    sh("a", command),
    sh("plain", "true", { after: ["a"] }),
    sh("mapped", "true", { after: ["a"], each: "[1]" }),
  ];
  const project = new Project(nodes("exit 1"));
  await project.run();
  project.graph(nodes("true"));
  await project.run("--retry-failed");
  expect(Object.values(await project.nodes()).map(({ task_id }) => task_id)).toEqual([
    "g-none-a-r1",
    "g-none-plain-r0",
    "g-none-mapped-r1",
  ]);
});

test("an asset has one owner, and --take-assets moves it unless the owner is busy", async () => {
  const project = new Project([
    sh("a", "echo 1; [ $FRESHET_PARTITION = none ] || freshet run rival.toml --take-assets", { produces: "coins" }),
  ]);
  project.graph([sh("b", "echo 2", { produces: "coins" })], { name: "rival" }, "rival.toml");
  await project.run();
  for (const subcommand of ["run", "publish"]) {
    expect(await project.freshet(`${subcommand} rival.toml`)).toMatchObject({
      exit: 1,
      stdout: "",
      stderr: expect.stringMatching(/"coins" belongs to the graph "g".*--take-assets/),
    });
  }
  expect((await project.run("--partition busy --share-credentials")).stdout).toContain("whose run g/busy is active");
  expect((await project.freshet("run rival.toml --take-assets")).exit).toBe(0);
  expect((await project.records("swale/assets/coins/none"))["swale/assets/coins/none"].output).toBe(2);
  expect([await project.output("a"), (await project.freshet("rerun g none a")).exit]).toEqual(["1", 1]);
});

test("publish stores a definition, frees the assets that it drops, and guards the partitioning", async () => {
  const project = new Project([noted("a", { produces: "x" })]);
  const [{ definition }] = await project.json("validate graph.toml");
  expect((await project.freshet("publish graph.toml")).stdout).toBe(`g: published ${definition}\n`);
  expect((await project.freshet("publish graph.toml")).stdout).toBe(`g: unchanged ${definition}\n`);
  expect(await project.records("swale/graphs")).toMatchObject({
    "swale/graphs/g": { definition, adopted_at_ms: expect.any(Number) },
  });

  project.graph([noted("a")], { partition: "daily" });
  expect((await project.run()).stderr).toContain("differs from the published definition");
  expect(await project.freshet("publish graph.toml")).toMatchObject({
    exit: 1,
    stderr: expect.stringContaining("--force"),
  });
  expect((await project.freshet("publish graph.toml --force")).exit).toBe(0);
  project.graph([noted("a", { produces: "x" })], { name: "heir" }, "heir.toml");
  expect((await project.freshet("publish heir.toml")).exit).toBe(0);
});

test("a run under a name of its own does not stand for the graph", async () => {
  const nodes = [sh("a", "true", { produces: "x" }), sh("b", "true", { produces: "y" })];
  const project = new Project(nodes.slice(0, 1), { partition: "daily" });
  await project.run("--partition trial");
  project.graph(nodes, { partition: "daily" });
  await project.run("--partition 2026-01-01");
  expect((await project.json("assets")).map(({ asset }) => asset)).toEqual(["x", "y"]);
});

test.each([
  ["--stale", "--from 20260101 --to 20260228 --stale"],
  ["--all", "--from 20260101 --to 20260201; freshet run graph.toml --from 20260202 --to 20260228 --all"],
])("a range that is interrupted is resumed with %s in the partitions that it had not reached", async (flag, rest) => {
  const project = new Project([sh("a", "echo >> began; sleep 600")], { partition: "daily" });
  const run = project.startRun(`--from 2026-01-01 --to 2026-02-28 --concurrency 32 ${flag}`);
  await until(() => project.lines("began").length === 32);
  run.child.kill("SIGINT");
  expect((await run.ended).stderr).toContain(`To resume:\n  freshet run graph.toml ${rest}\n`);
});
