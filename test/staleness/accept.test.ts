// @module-tag tools
import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project, Script, sh, until } from "../support/project.js";
import { days, planned, runStale, track, writeAll } from "./plans.js";

const resultsOf = (rows) =>
  Object.fromEntries(rows.map(({ partition, node, result }) => [`${Number(partition.slice(-2))} ${node}`, result]));

async function projectWithResults() {
  const project = new Project(
    [
      sh("clean", "python3 clean.py {{ partition.date }}", { produces: "clean", reads: ["q.sql", "rates.csv"] }),
      sh("total", "echo {{ upstream.clean }}", { produces: "total", consumes: ["clean"] }),
      sh("other", "sh other.sh"),
    ],
    { partition: "daily" },
  );
  const clean = "import sys; open('ran', 'a').write('x'); print(open(sys.argv[1] + '.csv').read())";
  writeAll(project, {
    "clean.py": clean,
    "q.sql": "",
    "rates.csv": "",
    "other.sh": "",
    "2026-09-01.csv": "1",
    "2026-09-02.csv": "2",
  });
  await runStale(project, days(1, 2));
  return project;
}

test("accepted results keep their outputs and versions, nothing runs, and the next edit counts", async () => {
  const project = await projectWithResults();
  const before = await project.records("swale/assets");
  writeAll(project, {
    "clean.py": `import words\n${project.read("clean.py")}`,
    "words.py": "",
    "q.sql": "-- reworded",
    "other.sh": "# reworded",
  });
  const line = "freshet accept graph.toml --from 20260901 --to 20260902";
  expect((await project.freshet(`plan graph.toml ${days(1, 2)}`)).stderr).toContain(line);
  expect((await project.freshet("why g 20260901 total")).stdout).toMatch(
    /freshet accept \S*graph.toml --partition 20260901/,
  );

  const accept = (flags) => project.json(`accept graph.toml ${days(1, 2)} ${flags}`);
  const results = { "1 clean": "accepted", "1 total": "cleared", "2 clean": "accepted", "2 total": "cleared" };
  expect(resultsOf(await accept("--only total --dry-run"))).toEqual(results);
  expect(await project.records("swale/assets")).toEqual(before);
  expect(resultsOf(await accept("--only total"))).toEqual(results);
  expect(Object.keys(await planned(project, days(1, 2)))).toEqual(["1 other", "2 other"]);

  await runStale(project, days(1, 2));
  expect(project.read("ran")).toBe("xx");
  const kept = (records) =>
    Object.values(records).map(({ output, version, terminated_at_ms }) => [output, version, terminated_at_ms]);
  expect(kept(await project.records("swale/assets"))).toEqual(kept(before));
  expect(await project.json("history g 20260901 clean")).toMatchObject([
    { accepted: [{ by: expect.stringContaining("@") }] },
  ]);
  expect((await project.freshet("history g 20260901")).stdout).toMatch(/ACCEPTED BY\n(.*\n)*clean .* \S+@\S+ at 20/);
  project.write("words.py", "# edited");
  expect(await planned(project, days(1, 1))).toMatchObject({ "1 clean": "words.py changed" });
});

test.each([
  ["its own data", (project) => project.write("2026-09-01.csv", "5")],
  ["data in reads", (project) => project.write("rates.csv", "5")],
])("it does not cover a change of %s beside that of code", async (_, change) => {
  const project = await projectWithResults();
  project.write("clean.py", `${project.read("clean.py")}\n# reworded`);
  await change(project);
  const accepted = await project.freshet(`accept graph.toml ${days(1, 1)}`);
  expect(accepted.stderr).toContain("accepted 0 results. 2 results stay stale");
  expect(accepted.stdout).toMatch(/clean +still stale +\S+\.csv changed/);
  expect(Object.keys(await planned(project, days(1, 1)))).toEqual(["1 clean", "1 total"]);
});

test("taking a file out of reads is a change of the definition alone", async () => {
  const project = new Project([sh("a", "cat in.csv", { reads: ["in.csv"] })]);
  project.write("in.csv", "1");
  await runStale(project);
  project.graph([sh("a", "cat in.csv")]);
  expect(await project.json("accept graph.toml")).toMatchObject([{ result: "accepted" }]);
  expect(await planned(project)).toEqual({});
  project.write("in.csv", "2");
  expect(await planned(project)).toEqual({ a: "in.csv changed" });
});

test("it covers a function's edit, but no upstream that was rerun, no variable and nothing that failed", async () => {
  const scriptWith = (word, limit) => `export default graph({ name: "g", vars: { limit: ${limit} } })
    .asset("a", () => "${word}").asset("b", { consumes: ["a"] }, () => "${word}")
    .asset("c", ({ vars }) => "${word}" + vars.limit).asset("d", () => { throw new PermanentError("${word}"); });`;
  const project = new Script(scriptWith("one", 1));
  await project.run();
  await project.run("--rerun a --only a");
  project.write("graph.ts", new Script(scriptWith("two", 2)).read("graph.ts"));
  const rows = await project.json("accept graph.ts");
  expect(rows.map(({ node, result, reason }) => [node, result, reason])).toEqual([
    ["a", "accepted", "its function or definition changed"],
    ["b", "stale", "a ran again"],
    ["c", "stale", "the variable limit changed from 1 to 2"],
  ]);
  expect(Object.keys(await planned(project))).toEqual(["b", "c", "d"]);
});

test("it covers settings and a new import, but no tracked data, and leaves what is still published up to date", async () => {
  const data = ["ORDERS.CSV", "model.pkl", "orders.json"];
  const readers = data.map((file, at) => sh(`data${at}`, `wc -c < ${file}`));
  const project = new Project([sh("a", "python3 {{ graph.dir }}/tasks/a.py"), ...readers], { files: ["tasks"] });
  writeAll(project, { "tasks/a.py": "open('app.yaml')", "app.yaml": "", "lib/words.py": "" });
  for (const file of data) project.write(file, "1");
  await track(project, ...data);
  await project.freshet("publish graph.toml");
  await project.freshet("start g none");
  const daemon = await startDaemon(project, "--no-web");
  await until(async () => (await project.json("status g none"))[0].state === "complete");
  await daemon.stop("SIGTERM");

  writeAll(project, {
    "tasks/a.py": "import sys; sys.path.insert(0, 'lib'); import words; open('app.yaml')",
    "app.yaml": "# reworded",
  });
  for (const file of data) project.write(file, "2");
  expect((await project.json("accept graph.toml")).map(({ result }) => result)).toEqual([
    "accepted",
    "stale",
    "stale",
    "stale",
  ]);
  expect((await project.freshet("why g none a")).stdout).toContain("up to date");
  project.write("lib/words.py", "# edited");
  expect(await planned(project)).toMatchObject({ a: "lib/words.py changed" });
});

test("a running total is accepted day after day, by the published graph's name too", async () => {
  const project = new Project();
  const write = (comment) =>
    project.write(
      "graph.toml",
      `[graph]\nname = "g"\npartition = "daily"\nstart = "2026-09-01"\n[[source]]\nname = "previous"\nasset = "total"\noffset = -1\n` +
        `[[node]]\nname = "total"\nproduces = "total"\nconsumes = ["previous"]\noperator = "shell"\nparams = { command = "echo 1 # ${comment}" }`,
    );
  write("one");
  await runStale(project, days(1, 3));
  write("two");
  const all = { "1 total": "accepted", "2 total": "accepted", "3 total": "accepted" };
  expect(resultsOf(await project.json(`accept graph.toml ${days(1, 3)} --dry-run`))).toEqual(all);
  expect((await project.freshet(`accept g ${days(1, 3)}`)).stderr).toContain('the graph "g" is not published');
  await project.freshet("publish graph.toml");
  expect(resultsOf(await project.json(`accept g ${days(1, 3)}`))).toEqual(all);
  expect(await planned(project, days(1, 3))).toEqual({});
});
