// What one run's failure or staleness means for the runs that read it.
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project, sh, until } from "../support/project.js";

const write = (project, graph, source, nodes) =>
  project.write(`${graph.name}.toml`, stringify({ graph, source, node: nodes }));
const asset = (name, command, consumes = [], rest = {}) => sh(name, command, { produces: name, consumes, ...rest });
const range = "--from 2026-01-01 --to 2026-01-04";

function runningTotal() {
  const project = new Project();
  const add = "echo $(( $(echo {{ upstream.before }} | sed s/null/0/) + $(cat in/{{ partition }}) ))";
  const nodes = [asset("total", `test -s in/{{ partition }} && ${add}`, ["before"], { reads: ["in/{{ partition }}"] })];
  write(
    project,
    { name: "t", partition: "daily", start: "2026-01-01" },
    [{ name: "before", asset: "total", offset: -1 }],
    nodes,
  );
  for (const day of [1, 2, 3, 4]) project.write(`in/2026010${day}`, "1");
  project.total = async () => (await project.freshet("output t 20260104 total")).stdout.trim();
  return project;
}

test("why follows sources to an earlier partition, and start --stale goes oldest first", async () => {
  const project = runningTotal();
  await project.freshet(`run t.toml ${range}`);
  expect((await project.json("why t 20260104 total"))[0].reason).toMatch(/is up to date$/);
  project.write("in/20260102", "10");
  const [{ state, reason, mend }] = await project.json("why t 20260104 total");
  expect([state, reason]).toEqual(["stale", "is stale because total of t/20260102 is stale: in/20260102 changed"]);
  expect(mend).toEqual([2, 3, 4].map((day) => `freshet run t.toml --partition 2026010${day} --stale`));
  for (const line of ["publish t.toml", "start t 20260104 20260103 20260102 --stale"]) await project.freshet(line);
  await (await startDaemon(project)).logs("run_settled", 3);
  expect(await project.total()).toBe("13");
});

test("a failure that holds up the rest of a running total ends run and backfill --wait", async () => {
  const project = runningTotal();
  project.write("in/20260102");
  const heldUp = {
    exit: 1,
    stderr: expect.stringContaining("cannot continue from 20260103, since total of t/20260102 failed"),
  };
  expect(await project.freshet(`run t.toml ${range}`)).toMatchObject(heldUp);
  await project.freshet("publish t.toml");
  const daemon = await startDaemon(project);
  expect(await project.freshet(`backfill t ${range} --all --wait`)).toMatchObject(heldUp);
  project.write("in/20260102", "5");
  await project.freshet("rerun t 20260102 total");
  await daemon.logs("backfill_settled");
  expect(await project.total()).toBe("8");
});

test.each([
  ["daily", -1, 1, 1],
  ["daily", -2, 1, 0],
  ["monthly", -1, 0, 0],
  ["monthly", 0, -1, 1],
])("a day reads a %s asset at %i, which reads it at %i: publish exits %i", async (partition, there, back, exit) => {
  const project = new Project();
  write(project, { name: "a", partition: "daily" }, [{ asset: "y", offset: there }], [asset("x", "true", ["y"])]);
  write(project, { name: "b", partition }, [{ asset: "x", offset: back }], [asset("y", "true", ["x"])]);
  const published = await project.freshet("publish a.toml b.toml");
  expect([published.exit, published.stderr.includes("would close a cycle")]).toEqual([exit, exit === 1]);
});

test.each([
  ["none", "daily", /trigger will never start a run/],
  ["daily", "none", /x has time partitions and b has none/],
])("publish refuses a graph of %s partitions as the trigger of one of %s", async (made, read, error) => {
  const project = new Project();
  write(project, { name: "a", partition: made }, [], [asset("x", "true")]);
  write(project, { name: "b", partition: read, trigger: "sources" }, [{ asset: "x" }], [asset("y", "true", ["x"])]);
  expect(await project.freshet("publish a.toml b.toml")).toMatchObject({
    exit: 1,
    stderr: expect.stringMatching(error),
  });
});

test("a source that has failed does not keep another's consumers from being refreshed", async () => {
  const project = new Project();
  for (const name of "ab") write(project, { name }, [], [asset(name, `cat ${name}.json`)]);
  write(
    project,
    { name: "c", refresh: true },
    [{ asset: "a" }, { asset: "b" }],
    [..."ab"].map((name) => asset(`c${name}`, `echo {{ upstream.${name} }}`, [name])),
  );
  for (const name of "ab") project.write(`${name}.json`, "1");
  for (const name of "abc") await project.freshet(`run ${name}.toml`);
  await project.freshet("publish c.toml");
  await startDaemon(project);
  project.write("a.json", "broken");
  project.write("b.json", "2");
  for (const name of "ab") await project.freshet(`run ${name}.toml --all`);
  await until(async () => (await project.freshet("output c none cb")).stdout === "2\n");
  expect((await project.nodes("c none")).ca.waits_for).toMatch("a of a/none failed");
});

test("a producer that is published with a start completes the windows that reach before it", async () => {
  const project = new Project();
  const producer = (rest) => write(project, { name: "p", partition: "daily", ...rest }, [], [asset("x", "echo 1")]);
  producer();
  write(
    project,
    { name: "w", partition: "daily", trigger: "sources" },
    [{ asset: "x", last: 3 }],
    [asset("y", "true", ["x"])],
  );
  await project.freshet("publish p.toml w.toml");
  await project.freshet("run p.toml --from 2026-01-01 --to 2026-01-03");
  const daemon = await startDaemon(project);
  await daemon.logs("run_settled");
  producer({ start: "2026-01-01" });
  await project.freshet("publish p.toml");
  await daemon.logs("triggered", 3);
  expect(daemon.events("triggered").map(({ partition }) => partition)).toEqual(["20260103", "20260101", "20260102"]);
});
