import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { Project, sh } from "../support/project.js";
import { serve } from "../support/web.js";

const day = "g 2026-03-02";
const failIfAsked = "test ! -e broken &&";

/** Returns a project whose node `make` has succeeded and then failed twice. */
async function afterFailedReruns(make, others = []) {
  const project = new Project([make, ...others], { partition: "daily" });
  await project.run("--partition 2026-03-02");
  const { terminated_at } = (await project.nodes(day)).make;
  project.write("broken");
  for (const _ of [1, 2]) expect((await project.run("--partition 2026-03-02 --rerun make")).exit).toBe(1);
  return { project, good: { task_id: "g-20260302-make-r0", terminated_at } };
}

function writeReader(project, source) {
  const node = [sh("read", `printf %s {{ upstream.${source.asset} }} | wc -c`, { after: [source.asset] })];
  project.write("reader.toml", stringify({ graph: { name: "reader", partition: "daily" }, source: [source], node }));
}

test("the last good result is shown beside a failure, and its output stays readable", async () => {
  const { project, good } = await afterFailedReruns(sh("make", `${failIfAsked} echo 7`, { produces: "model" }), [
    sh("use", "echo 8", { produces: "used", consumes: ["model"] }),
  ]);
  expect(await project.nodes(day)).toMatchObject({
    make: { state: "failed", last_good: good },
    use: { state: "blocked", last_good: { task_id: "g-20260302-use-r0" } },
  });
  for (const command of [`status ${day}`, `why ${day} make`, "assets model"])
    expect((await project.freshet(command)).stdout).toContain(`last good result: ${good.task_id}, made `);
  expect(await project.json("assets model")).toMatchObject([
    { state: "failed", made_at: good.terminated_at, last_good: { ...good, partition: "20260302" } },
  ]);
  expect(await project.freshet(`output ${day} make`)).toMatchObject({
    exit: 0,
    stdout: "7\n",
    stderr: expect.stringContaining(`failed; this is its last good output, from ${good.task_id}`),
  });
  expect((await project.freshet(`output ${day} make --rerun 2`)).stderr).toContain("it ended as failed");

  const { get, call } = await serve(project, "", { command: "web" });
  const path = "/graphs/g/runs/20260302/nodes/make";
  expect((await get(path)).last_good).toEqual(good);
  expect(await call("GET", `${path}/output`)).toMatchObject({
    text: "7",
    headers: { "freshet-outdated": "failed", "freshet-task-id": good.task_id },
  });
  expect((await get("/assets/model/history")).points.at(-1)).toMatchObject({
    state: "failed",
    numbers: { value: "7" },
  });
});

test("a failure after a success holds up a source, unless that reads the latest success", async () => {
  const large = `printf '{"small": 1, "large": "%0600d"}' 0`;
  const { project } = await afterFailedReruns(sh("make", `${failIfAsked} ${large}`, { produces: ["small", "large"] }));
  writeReader(project, { asset: "small", timeout: "1ms" });
  expect((await project.freshet("run reader.toml --partition 2026-03-02")).exit).toBe(1);
  expect((await project.nodes("reader 2026-03-02")).read.error).toContain("make of g/20260302 failed");

  writeReader(project, { asset: "large", latest: true });
  expect(await project.freshet("run reader.toml --partition 2026-03-03")).toMatchObject({ exit: 0 });
  expect((await project.freshet("output reader 2026-03-03 read")).stdout).toBe("600\n");
});

test("an asset keeps its last good result in another graph, until the run that made it is forgotten", async () => {
  const project = new Project([sh("old", "echo 7", { produces: "model" })], { name: "first" });
  await project.run();
  project.graph([sh("make", "false", { produces: "model" })]);
  await project.run("--take-assets");
  expect(await project.output("make")).toBe("7");
  await project.freshet("forget first none --yes");
  expect((await project.nodes()).make).not.toHaveProperty("last_good");
  expect((await project.json("assets model"))[0]).not.toHaveProperty("made_at");
});
