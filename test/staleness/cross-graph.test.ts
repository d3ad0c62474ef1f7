// `plan` and `run` with `--upstream` and `--downstream`.
import { stringify } from "smol-toml";
import { describe, expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { awaitFile, jsonLines, Project, sh, until } from "../support/project.js";
import { seededRng } from "../support/rng.js";
import { days } from "./plans.js";

const daily = { partition: "daily", start: "2026-09-01" };
const day = (date) => `--partition 2026-09-0${date}`;

/** Returns a node that notes that it ran. Its result depends on the file `NAME.v`, and it fails while `NAME.bad` exists. */
const asset = (name, consumes = [], { command = "true", ...rest } = {}) =>
  sh(name, `echo ${name} {{ partition }} >> ran; ${command}; test ! -e ${name}.bad && head -c 1 ${name}.v`, {
    produces: name,
    consumes,
    reads: [`${name}.v`],
    ...rest,
  });

const short = (node, partition) => `${node} ${partition.replace(/^2026090?/, "")}`;

class Graphs extends Project {
  files = [];

  /** Writes a graph. Whatever its nodes consume and it does not produce or declare is a plain source. */
  add(name, nodes, { source = [], ...graph } = {}) {
    const known = [...nodes, ...source].map((each) => each.name ?? each.asset);
    const plain = new Set(nodes.flatMap(({ consumes = [] }) => consumes).filter((each) => !known.includes(each)));
    const sources = [...source, ...Array.from(plain, (asset) => ({ asset }))];
    this.write(`${name}.toml`, stringify({ graph: { name, ...daily, ...graph }, source: sources, node: nodes }));
    for (const node of nodes) this.write(`${node.name}.v`, "1");
    this.files.push(`${name}.toml`);
    return this;
  }

  async ok(line) {
    const result = await this.freshet(line);
    expect(result.exit, result.stdout + result.stderr).toBe(0);
    return result;
  }

  /** Publishes the graphs, and runs each over a range. */
  async setUp(range) {
    await this.ok(`publish ${this.files.join(" ")}`);
    for (const file of range ? this.files : []) await this.ok(`run ${file} ${range}`);
    this.write("ran");
    return this;
  }

  /** Makes a node stale. Its output stays the same unless `output` is given. */
  edit(name, output = this.read(`${name}.v`)[0]) {
    this.write(`${name}.v`, `${output}${this.read(`${name}.v`)}`);
  }

  rows = async (line) => jsonLines((await this.ok(`plan ${line} --json`)).stdout);
  planned = async (line) => (await this.rows(line)).map(({ node, partition }) => short(node, partition));

  /** Returns the tasks that ran since the last call, in order. */
  ran() {
    const lines = this.lines("ran").map((line) => short(...line.split(" ")));
    this.write("ran");
    return lines;
  }

  /** Checks that the plan lists these tasks, that the same ones run, and that nothing is left. */
  async expectWork(line, tasks) {
    expect(await this.planned(line)).toEqual(tasks);
    await this.ok(`run ${line} --stale`);
    expect(this.ran().sort()).toEqual(tasks.toSorted());
    expect(await this.planned(line)).toEqual([]);
  }
}

const chain = ({ a, b, c, raw, mid } = {}) =>
  new Graphs()
    .add("a", [asset("raw", [], raw)], a)
    .add("b", [asset("mid", ["raw"], mid)], b)
    .add("c", [asset("top", ["mid"])], c);

describe("--upstream", () => {
  test("lists only what the partition needs, with reasons that lead to the root", async () => {
    const check = (name, severity) => sh(name, `echo ${name} {{ partition }} >> ran`, { checks: "raw", severity });
    const project = await new Graphs()
      .add("a", [
        asset("fetch"),
        asset("raw", ["fetch"]),
        asset("aside", ["raw"]),
        check("hard"),
        check("soft", "warn"),
      ])
      .add("b", [asset("mid", ["raw"])], { source: [{ asset: "raw", last: 2, offset: -1 }] })
      .add("c", [asset("top", ["mid"]), asset("end", ["top"])])
      .setUp(days(1, 4));
    project.edit("fetch");
    expect(await project.planned(`c.toml ${day(4)}`)).toEqual([]);
    const { stdout, stderr } = await project.ok(`plan c.toml ${day(4)} --upstream`);
    expect(stdout).toMatch(/^GRAPH +PARTITION +NODE +RUNS +REASON\na +20260902 +fetch +yes +fetch.v changed\n/);
    expect(stdout).toMatch("top is stale: its source mid: fetch of a/20260902 is stale: fetch.v changed");
    expect(stderr).toMatch(
      "9 nodes to run in 4 runs of 3 graphs:\n  freshet run c.toml --partition 20260904 --stale --upstream",
    );
    const needed = [2, 3].flatMap((date) => ["fetch", "raw", "hard"].map((node) => `${node} ${date}`));
    await project.expectWork(`c.toml ${day(4)} --upstream`, [...needed, "mid 4", "top 4", "end 4"]);
    expect((await project.ok(`plan c.toml ${day(4)} --upstream`)).stderr).toMatch("and so is everything upstream");
  });

  test("makes what is missing: a roll-up over keys, a latest source and the graph's own past", async () => {
    const project = await new Graphs()
      .add("rates", [asset("rate")], { partition: "none", start: undefined })
      .add("shops", [asset("sale")], { keys: ["x", "y"] })
      .add("totals", [asset("total", ["sale", "rate", "before"])], {
        source: [
          { asset: "rate", latest: true },
          { name: "before", asset: "total", offset: -1 },
        ],
      })
      .setUp();
    const tasks = ["rate none", "sale 1=x", "sale 1=y", "sale 2=x", "sale 2=y", "total 1", "total 2"];
    expect(await project.planned(`totals.toml ${day(2)} --upstream`)).toEqual(tasks);
    await project.ok(`run totals.toml ${day(2)} --upstream`);
    expect(project.ran()).toHaveLength(tasks.length);
    // A latest source leaves history alone.
    project.edit("rate");
    await project.expectWork(`totals.toml ${day(2)} --upstream`, ["rate none"]);
  });

  test("remakes a list of keys first, for the graph itself and for one that it reads", async () => {
    const list = sh("list", "echo list none >> ran; cat list.v", { produces: "list", reads: ["list.v"] });
    const project = await new Graphs()
      .add("lists", [list], { partition: "none", start: undefined })
      .add("shops", [asset("sale")], { keys_from: "list" })
      .add("totals", [asset("total", ["sale"])])
      .setUp();
    project.write("list.v", '["x"]');
    await project.ok(`run shops.toml ${day(1)} --upstream`);
    expect(project.ran()).toEqual(["list none", "sale 1=x"]);
    project.write("list.v", '["y", "z"]');
    const { stdout, stderr } = await project.ok(`plan totals.toml ${day(2)} --upstream`);
    expect(stdout).toMatch("list.v changed");
    expect(stderr).toMatch("the partition keys of shops may change");
    await project.ok(`run totals.toml ${day(2)} --upstream`);
    expect(project.ran().sort()).toEqual(["list none", "sale 2=y", "sale 2=z", "total 2"]);
    project.write("list.v", "not JSON");
    expect((await project.freshet(`run shops.toml ${day(3)} --upstream`)).exit).toBe(1);
    expect(project.ran()).toEqual(["list none"]);
  });

  test("offers accept for the file's changed code, and renamed_from in JSON", async () => {
    const project = await new Graphs().add("a", [sh("one", "echo 1"), sh("two", "echo 2")]).setUp(day(1));
    project.add("a", [sh("first", "echo 1"), sh("two", "echo 3")]);
    expect((await project.ok(`plan a.toml ${day(1)} --upstream`)).stderr).toMatch("freshet accept a.toml");
    const rows = await project.rows(`a.toml ${day(1)} --upstream`);
    expect(rows.map(({ suggestion }) => suggestion)).toEqual(['renamed_from = "one"', undefined]);
  });

  test("follows only the sources of --only, and not those of a node with once that has succeeded", async () => {
    const project = await new Graphs()
      .add("a", [asset("one"), asset("two"), asset("three")])
      .add("b", [asset("first", ["one"]), asset("second", ["two"]), asset("mail", ["three"], { once: true })])
      .setUp(day(1));
    for (const name of ["one", "two", "three"]) project.edit(name);
    await project.expectWork(`b.toml ${day(1)} --upstream --only first`, ["one 1", "first 1"]);
    await project.expectWork(`b.toml ${day(1)} --upstream`, ["two 1", "second 1"]);
  });

  test("runs the published definition with its shipped files, in the folder where it was published", async () => {
    const project = new Graphs().add("b", [asset("mid", ["raw"])]);
    const node = sh("raw", "cat {{ graph.dir }}/value > made; cat made", { produces: "raw" });
    project.write("far/a.toml", stringify({ graph: { name: "a", ...daily, files: ["value"] }, node: [node] }));
    project.write("far/value", "7");
    expect(await project.freshet("publish a.toml", { cwd: "far" })).toMatchObject({ exit: 0 });
    project.write("far/value", "8");
    project.write("far/a.toml", "broken");
    await project.ok(`run b.toml ${day(1)} --upstream`);
    expect(project.read("far/made")).toBe("7");
    expect(await project.planned(`b.toml ${day(1)} --upstream`)).toEqual([]);
  });

  test("names a producer that is unknown, unpublished or paused, or whose time has not come", async () => {
    const project = chain({ a: { schedule: "0 0 * * *" } });
    const refuses = async (line, message) => {
      expect((await project.ok(`plan ${line} --upstream`)).stderr).toMatch(message);
      expect(await project.rows(`${line} --upstream`)).toContainEqual(
        expect.objectContaining({ node: "mid", blocked: expect.stringMatching(message) }),
      );
      expect(await project.freshet(`run ${line} --upstream`)).toMatchObject({
        exit: 1,
        stderr: expect.stringMatching(message),
      });
      expect(project.ran()).toEqual([]);
    };
    await refuses(`b.toml ${day(1)}`, "no graph of this store produces raw");
    await project.ok(`run a.toml ${day(1)}`);
    project.ran();
    await refuses(`b.toml ${day(2)}`, /a is not published.*freshet publish FILE/);
    expect((await project.ok(`run b.toml ${day(1)} --upstream`)).stderr).toMatch("warning: a is not published");
    await project.setUp();
    await refuses("b.toml --partition 2999-01-01", "29990101 of a cannot run before");
    await project.ok("pause a");
    await refuses(`b.toml ${day(2)}`, 'a is paused; resume it with "freshet resume a"');
    await project.ok("resume a");
    await project.expectWork(`b.toml ${day(2)} --upstream`, ["raw 2", "mid 2"]);
  });

  test("names a producer whose run has expired, and does not start it again", { tags: "slow" }, async () => {
    const project = chain();
    await project.setUp();
    await project.ok(`run a.toml ${days(1, 2)}`);
    const daemon = await startDaemon(project, "--retention 1s");
    await until(async () => (await project.freshet("status a 2026-09-01")).stdout.includes("expired"));
    await daemon.stop("SIGTERM");
    project.ran();
    const { exit, stderr } = await project.freshet(`run c.toml ${day(1)} --upstream`);
    expect(stderr).toMatch(
      /b\/20260901, c\/20260901 did not run: retention has removed 20260901 of a.*freshet start a 20260901/,
    );
    expect([exit, project.ran()]).toEqual([1, []]);
  });
});

describe("--downstream", () => {
  test("lists the readers by their windows, and says which a daemon refreshes and which only may run", async () => {
    const project = await new Graphs()
      .add("a", [asset("raw")])
      .add("b", [asset("mid", ["raw"], { cutoff: true }), asset("other")], { source: [{ asset: "raw", last: 2 }] })
      .add("c", [asset("top", ["mid"])], { refresh: true })
      .add("d", [asset("copy", ["raw"])], { refresh: true })
      .setUp(days(1, 4));
    project.edit("other");
    expect(await project.planned(`a.toml ${day(2)} --downstream`)).toEqual([]);
    project.edit("raw");
    const rows = await project.rows(`a.toml ${day(2)} --downstream`);
    expect(
      rows.map(({ graph, partition, certain, automatic }) => [short(graph, partition), certain, automatic]),
    ).toEqual([
      ["a 2", true, false],
      ["b 2", true, false],
      ["b 3", true, false],
      ["c 2", false, false],
      ["c 3", false, false],
      ["d 2", true, true],
    ]);
    expect((await project.ok(`plan a.toml ${day(2)} --downstream`)).stdout).toMatch(
      /top +maybe .*copy +yes, by a daemon/s,
    );
    await project.ok(`run a.toml ${day(2)} --stale --downstream`);
    expect(project.ran().sort()).toEqual(["copy 2", "mid 2", "mid 3", "raw 2"]);
    expect(await project.planned(`a.toml ${day(2)} --downstream`)).toEqual([]);
  });

  test("starts what a trigger would, and no other missing run", async () => {
    const project = chain({ b: { trigger: "sources" } });
    await project.ok("publish b.toml c.toml");
    await project.expectWork(`a.toml ${days(1, 2)} --downstream`, ["raw 1", "raw 2", "mid 1", "mid 2"]);
  });

  test("follows a rerun through later totals, and into a graph without partitions that reads the latest", async () => {
    const project = await new Graphs()
      .add("a", [asset("total", ["before"])], { source: [{ name: "before", asset: "total", offset: -1 }] })
      .setUp(days(1, 3));
    project.add("now", [asset("board", ["total"])], {
      partition: "none",
      start: undefined,
      source: [{ asset: "total", latest: true }],
    });
    await project.ok("run now.toml");
    await project.setUp();
    const line = `a.toml ${day(2)} --rerun total --downstream`;
    expect(await project.planned(line)).toEqual(["total 2", "total 3", "board none"]);
    await project.ok(`run ${line}`);
    expect(project.ran()).toEqual(["total 2", "total 3", "board none"]);
    await project.expectWork(`a.toml ${day(4)} --downstream`, ["total 4", "board none"]);
  });

  test("stops at a node with once, and at a paused graph", async () => {
    const project = await chain({ mid: { once: true } })
      .add("d", [asset("copy", ["raw"])], { refresh: true })
      .setUp(day(1));
    await project.ok("pause d");
    project.edit("raw");
    const { exit, stderr } = await project.freshet(`run a.toml ${day(1)} --downstream`);
    expect([exit, project.ran()]).toEqual([1, ["raw 1"]]);
    expect(stderr).toMatch("d/20260901 did not run: d is paused");
    await project.ok("resume d");
    await project.expectWork(`a.toml ${day(1)} --downstream`, ["copy 1"]);
  });
});

test("a failure stops only what is downstream of it, and the same command then does the rest", async () => {
  const project = await chain()
    .add("d", [asset("copy", ["raw"])])
    .setUp(day(1));
  project.edit("raw");
  project.write("mid.bad");
  const { exit, stdout, stderr } = await project.freshet(`run a.toml ${day(1)} --downstream --json`);
  expect([exit, project.ran().sort()]).toEqual([1, ["copy 1", "mid 1", "raw 1"]]);
  expect(jsonLines(stdout)).toContainEqual({
    event: "blocked",
    graph: "c",
    partition: "20260901",
    reason: "mid of b/20260901 failed",
  });
  expect(stderr).toMatch("freshet run a.toml --partition 20260901 --stale --downstream");
  expect(await project.states("c 2026-09-01")).toEqual({ top: "succeeded" });
  await project.spawn("rm", ["mid.bad"]).ended;
  await project.expectWork(`a.toml ${day(1)} --downstream`, ["mid 1", "top 1"]);
});

test("runs that read each other go together, and a failure between them ends the wait", async () => {
  const project = await new Graphs()
    .add("a", [asset("ask"), asset("use", ["answer"])])
    .add("b", [asset("answer", ["ask"])])
    .setUp();
  const line = `a.toml ${day(1)} --upstream`;
  for (const round of [1, 2]) {
    expect((await project.planned(line)).sort(), `round ${round}`).toEqual(["answer 1", "ask 1", "use 1"]);
    await project.ok(`run ${line}`);
    expect(project.ran()).toEqual(["ask 1", "answer 1", "use 1"]);
    project.edit("ask");
  }
  project.write("answer.bad");
  const { exit, stderr } = await project.freshet(`run ${line}`);
  expect(stderr).toMatch("a/20260901 cannot continue: its source answer: answer of b/20260901 failed");
  expect(exit).toBe(1);
});

test("a cancel upstream stops what would read the old result", { tags: "slow" }, async () => {
  const project = await chain({ raw: { command: `test ! -e hold || ${awaitFile("never")}` } }).setUp(day(1));
  project.edit("raw");
  project.write("hold");
  const running = project.start(`run c.toml ${day(1)} --upstream`);
  await until(() => project.read("ran") !== "");
  await project.ok("cancel a 2026-09-01");
  const { exit, stderr } = await running.ended;
  expect(stderr).toMatch("b/20260901, c/20260901 did not run: a/20260901 was cancelled");
  expect([exit, project.ran()]).toEqual([1, ["raw 1"]]);
});

test("a reopened run's nodes without a result are in the plan, and its unrelated failure does not count", async () => {
  const nodes = [asset("raw"), asset("broken"), asset("behind", ["broken"])];
  const project = await new Graphs()
    .add("a", nodes)
    .add("b", [asset("mid", ["raw"])])
    .setUp();
  project.write("broken.bad");
  expect(await project.freshet(`run a.toml ${day(1)}`)).toMatchObject({ exit: 1 });
  await project.add("a", [...nodes, asset("added")]).ok("publish a.toml");
  project.edit("raw");
  project.ran();
  await project.expectWork(`b.toml ${day(1)} --upstream`, ["raw 1", "added 1", "mid 1"]);
});

test("sources are followed to a script's asset under its former name, in both directions", async () => {
  const project = new Graphs().add("b", [asset("mid", ["raw"])]);
  const write = (name, value, options = {}) =>
    project.write(
      "a.ts",
      `import { graph } from "freshet";
      export default graph({ name: "a", partition: "daily" }).asset("${name}", ${JSON.stringify(options)}, () => ${value});`,
    );
  write("raw", 1);
  await project.ok("publish a.ts");
  await project.ok(`run b.toml ${day(1)} --upstream`);
  await project.setUp();
  write("fresh", 1, { renamedFrom: "raw" });
  expect(await project.planned(`a.ts ${day(1)} --downstream`)).toEqual([]);
  write("fresh", 2, { renamedFrom: "raw" });
  expect(await project.planned(`a.ts ${day(1)} --downstream`)).toEqual(["fresh 1", "mid 1"]);
  await project.ok("publish a.ts");
  expect(await project.planned(`b.toml ${day(1)} --upstream`)).toEqual(["fresh 1", "mid 1"]);
  await project.ok(`run b.toml ${day(1)} --upstream`);
  expect([project.ran(), (await project.ok("output a 2026-09-01 fresh")).stdout]).toEqual([["mid 1"], "2\n"]);
});

test("a rerun that is cancelled before it starts stops its readers too", { tags: "slow" }, async () => {
  const hold = { command: `test ! -e hold || ${awaitFile("go")}` };
  const project = await chain({ a: { max_active_runs: 1 }, raw: hold }).setUp(days(1, 2));
  project.edit("raw");
  project.write("hold");
  const running = project.start(`run b.toml ${days(1, 2)} --upstream`);
  await until(() => project.read("ran") !== "");
  const queued = project.read("ran").includes("0901") ? "20260902" : "20260901";
  await until(async () => (await project.json(`status a ${queued}`))[0].state === "active");
  await project.ok(`cancel a ${queued}`);
  project.write("go");
  const { exit, stderr } = await running.ended;
  expect(stderr).toMatch(`b/${queued} did not run: a/${queued} was cancelled`);
  expect([exit, project.ran().length]).toEqual([1, 2]);
});

test("another graph's max_active_runs holds", async () => {
  const alone = { command: "mkdir lock || touch overlap; sleep 0.05; rmdir lock" };
  const project = await chain({ a: { max_active_runs: 1 }, raw: alone }).setUp();
  await project.ok(`run b.toml ${days(1, 4)} --upstream`);
  expect([project.ran().length, project.has("overlap")]).toEqual([8, false]);
});

test.each(["a.toml --downstream", "c.toml --upstream"])("%s resumes after Ctrl-C", { tags: "slow" }, async (flags) => {
  const project = chain({ mid: { command: `test ! -e hold || ${awaitFile("go")}` } });
  await project.setUp(day(1));
  project.edit("raw");
  project.write("hold");
  const running = project.start(`run ${flags} ${day(1)}`);
  await until(() => project.read("ran").includes("mid"));
  running.child.kill("SIGINT");
  expect(await running.ended).toMatchObject({
    exit: 130,
    stderr: expect.stringMatching(/To resume:\n.* --stale --\w+stream/),
  });
  expect(project.ran()).toEqual(["raw 1", "mid 1"]);
  project.write("go");
  await project.expectWork(`${flags} ${day(1)}`, ["mid 1", "top 1"]);
});

describe("with a daemon", { tags: "slow" }, () => {
  const where = { command: 'echo "$WHERE" >> places' };

  test("it runs the other graphs, and production is protected before anything runs", async () => {
    const project = await chain({ raw: where, mid: where, c: { refresh: true } }).setUp(day(1));
    await startDaemon(project, "", { env: { WHERE: "daemon" } });
    project.edit("raw");
    project.write("places");
    project.write("trial.toml", project.read("b.toml").replace("head -c 1", "head -c 2"));
    const refused = await project.freshet(`run trial.toml ${day(1)} --upstream`);
    expect(refused).toMatchObject({ exit: 1, stderr: expect.stringMatching("a daemon serves b") });
    await project.expectWork(`b.toml ${day(1)} --upstream --downstream`, ["raw 1", "mid 1", "top 1"]);
    expect(project.lines("places")).toEqual(["daemon", ""]);

    project.edit("raw");
    project.write("raw.bad");
    const failed = await project.freshet(`run c.toml ${day(1)} --upstream`);
    expect(failed).toMatchObject({
      exit: 1,
      stderr: expect.stringMatching("c/20260901 did not run: raw of a/20260901 failed"),
    });
  });

  test("the command continues by itself if the daemon dies", async () => {
    const project = await chain({ raw: { command: `test -z "$WHERE" || ${awaitFile("never")}` } }).setUp();
    const daemon = await startDaemon(project.shortenTimings(), "", { env: { WHERE: "daemon" } });
    const running = project.start(`run c.toml ${day(1)} --upstream`);
    await until(() => project.read("ran") !== "");
    await daemon.stop("SIGKILL");
    expect(await running.ended).toMatchObject({ exit: 0, stderr: expect.stringMatching("the daemon has stopped") });
    expect(project.ran()).toEqual(["raw 1", "raw 1", "mid 1", "top 1"]);
  });
});

/** Returns four graphs of three nodes, which read earlier graphs and their own past through random windows. */
function randomGraphs({ between, chance, pick }) {
  const project = new Graphs();
  const assets = [];
  for (const name of ["a", "b", "c", "d"]) {
    const [foreign, source, nodes] = [[...assets], [], []];
    for (const own of [1, 2, 3].map((number) => name + number)) {
      const consumes = nodes.flatMap((node) => (chance(0.4) ? node.name : []));
      if (foreign.length > 0 && chance(0.7))
        source.push({ name: `${own}_in`, asset: pick(foreign), last: between(1, 2), offset: between(-1, 0) });
      if (chance(0.15)) source.push({ name: `${own}_past`, asset: own, offset: -1 });
      consumes.push(...source.flatMap((each) => (each.name.startsWith(own) ? each.name : [])));
      nodes.push(asset(own, consumes, { cutoff: chance(0.25), once: chance(0.1) }));
      assets.push(own);
    }
    project.add(name, nodes, { source, refresh: source.length > 0 && chance(0.3) });
  }
  return { project, assets };
}

const seeds = Array.from({ length: Number(process.env.SEEDS ?? 4) }, (_, seed) => seed);

test.each(seeds)(
  "what the plan shows is what runs, and nothing is stale afterwards: seed %i",
  { tags: "slow" },
  async (seed) => {
    const random = seededRng(seed);
    const { project, assets } = randomGraphs(random);
    await project.setUp(days(1, 2));
    for (let round = 0; round < 5; round++) {
      for (const name of [random.pick(assets), random.pick(assets)]) project.edit(name, random.pick(["1", "2"]));
      const [graph, date] = [random.pick(["a", "b", "c", "d"]), random.between(1, 4)];
      const sides = random.pick(["--upstream", "--upstream --downstream", ...(date < 3 ? ["--downstream"] : [])]);
      const line = `${graph}.toml ${day(date)} ${sides}${random.chance(0.3) ? ` --only ${graph}2` : ""}`;
      const rows = await project.rows(line);
      const tasks = (some) => some.map(({ node, partition }) => short(node, partition));
      await project.ok(`run ${line}`);
      const ran = project.ran();
      expect(new Set(ran).size, line).toBe(ran.length);
      expect(tasks(rows), line).toEqual(expect.arrayContaining(ran));
      expect(ran, line).toEqual(expect.arrayContaining(tasks(rows.filter(({ certain }) => certain))));
      expect(await project.planned(line), line).toEqual([]);
    }
    // Plain plans confirm the result: after updating the first graph and its readers, no source is behind anywhere.
    for (const file of project.files) await project.ok(`run ${file} ${days(1, 4)} --stale`);
    for (const name of assets.slice(0, 3)) project.edit(name, "3");
    await project.ok(`run a.toml ${days(1, 4)} --downstream`);
    for (const file of project.files) expect(await project.planned(`${file} ${days(1, 4)}`), file).toEqual([]);
  },
);

test("a daemon's refreshes do not leave anything stale behind the command", { tags: "slow" }, async () => {
  const window = (asset) => ({ refresh: true, source: [{ asset, last: 3 }] });
  const project = await chain({ b: window("raw"), c: window("mid") })
    .add("d", [asset("end", ["top", "raw"])])
    .setUp(days(1, 6));
  await startDaemon(project);
  project.edit("raw");
  await project.ok(`run a.toml ${days(1, 6)} --downstream --concurrency 1`);
  expect(await project.planned(`d.toml ${days(1, 6)} --upstream`)).toEqual([]);
  expect(project.ran().filter((task) => task.startsWith("end"))).toHaveLength(6);
});

test("a plan follows a chain of thousands of partitions through a diamond", { tags: "slow" }, async () => {
  const project = await new Graphs()
    .add("a", [asset("raw")], { start: "2022-01-01" })
    .add("b", [asset("mid", ["raw"])], { start: "2022-01-01" })
    .add("c", [asset("total", ["raw", "mid", "before"])], {
      start: "2022-01-01",
      source: [{ name: "before", asset: "total", offset: -1 }],
    })
    .setUp();
  expect(await project.rows("c.toml --partition 2025-12-31 --upstream --downstream")).toHaveLength(3 * 1461);
});
