import { expect, test } from "vitest";
import { start } from "../../src/features/runs/start.js";
import { minute, SimulatedSystem } from "../daemon/simulated-system.js";
import { node } from "../engine/in-memory.js";
import { awaitFile, Project, sh, until } from "../support/project.js";

const limited = { partition: "daily", max_active_runs: 1 };
const noted = (wait) => `echo "in $FRESHET_PARTITION" >> ledger; ${wait}; echo "out $FRESHET_PARTITION" >> ledger`;
const inTurn = (...days) => days.flatMap((day) => [`in 202601${day}`, `out 202601${day}`]);

test("a second run waits for max_active_runs, says so, and gets its turn before the rest of a range", async () => {
  const project = new Project([sh("a", noted(awaitFile("go")))], limited);
  const range = project.startRun("--from 2026-01-01 --to 2026-01-03");
  await until(() => project.has("ledger"));
  const second = project.startRun("--partition 2026-01-09");
  await until(() => second.stderr.includes("waiting for a turn"));
  project.write("go");
  expect([(await range.ended).exit, (await second.ended).exit]).toEqual([0, 0]);
  expect(project.lines("ledger")).toEqual(inTurn("01", "09", "02", "03"));
});

test("run waits for a daemon's run, and goes on once that daemon is killed", async () => {
  const wait = `[ $FRESHET_PARTITION = 20260102 ] || ${awaitFile("never")}`;
  const project = new Project([sh("a", noted(wait))], limited);
  await project.freshet("publish graph.toml");
  await project.freshet("start g 2026-01-01");
  const daemon = project.start("daemon --no-web");
  await until(() => project.has("ledger"));
  const run = project.startRun("--partition 2026-01-02");
  await until(() => run.stderr.includes("waiting for a turn"));
  expect(project.lines("ledger")).toEqual(["in 20260101"]);
  daemon.child.kill("SIGKILL");
  expect((await run.ended).exit).toBe(0);
});

test("a run that waits for the partition before it leaves the permit to the process that runs that partition", async () => {
  const project = new Project();
  project.write(
    "graph.toml",
    `graph = { name = "g", partition = "daily", max_active_runs = 1, start = "2026-01-01" }
     source = [{ name = "before", asset = "a", offset = -1 }]
     node = [{ name = "a", produces = "a", consumes = ["before"], operator = "shell", params.command = '${noted(":")}' }]`,
  );
  const later = project.startRun("--partition 2026-01-02");
  await until(async () => (await project.nodes("g 2026-01-02")).a?.instance === "scheduled");
  expect([(await project.run("--partition 2026-01-01")).exit, (await later.ended).exit]).toEqual([0, 0]);
  expect(project.lines("ledger")).toEqual(inTurn("01", "02"));
});

test("runs that wait for a sensor do not hold up the rest of a range", async () => {
  const project = new Project();
  const url = `file://${project.dir}/in/{{ partition }}`;
  project.graph([{ name: "a", operator: "object_exists", params: { url } }], { partition: "daily" });
  project.write("in/20260430");
  const run = project.startRun("--from 2026-01-01 --to 2026-04-30");
  await until(() => (run.stdout + run.stderr).includes("g/20260430: complete"));
  run.child.kill("SIGINT");
  expect((await run.ended).exit).toBe(130);
  expect(await project.json("status")).toMatchObject([{ active: 119, complete: 1 }]);
});

test.each([
  ["a sensor", { kind: "not_yet", againMs: 60 * minute, reason: "a file" }],
  ["a retry", { kind: "failed", cause: "transient", error: "no" }],
])("runs that wait for %s do not hold up the rest of a backfill", async (_, result) => {
  const sim = new SimulatedSystem("2026-09-15T00:00Z");
  await sim.publish(limited, [node("a", { retries: 1, retry_delay: "1h" })]);
  sim.behave = ({ partition }) => (partition === "20260430" ? {} : { result });
  sim.daemon();
  const id = await sim.backfill({ from: "2026-01-01", to: "2026-04-30" });
  await sim.until(async () => (await sim.backfillOf(id)).settled.complete === 1, 5 * minute);
  expect((await sim.backfillOf(id)).open).toHaveLength(119);
});

test("the runs that are at work count against a limit that is published later", async () => {
  const sim = new SimulatedSystem("2026-09-15T00:00Z");
  await sim.publish({ partition: "daily" });
  sim.behave = () => ({ ms: minute });
  sim.daemon();
  await start(sim.app, "g", ["20260101"]);
  await sim.until(() => sim.running.size === 1);
  await sim.publish(limited);
  const permits = async () => (await sim.app.records.permits.get("permits.g"))?.value;
  await sim.until(permits);
  expect(Object.values((await permits()).held)).toEqual([[(await sim.run("20260101")).id]]);
  await sim.until(sim.isIdle);
  expect(await permits()).toBeUndefined();
});
