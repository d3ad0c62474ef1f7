// @module-tag slow
import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { damageBlob } from "../support/damage.js";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { awaitFile, Project, Script, sh, until } from "../support/project.js";

const big = sh("big", `printf '{"pad":"%0400000d","total":1111}' 0`, { produces: "big" });
const use = sh("use", "echo {{ upstream.big.total }}", { produces: "use", consumes: ["big"] });
const isLarge = ({ bytes }) => bytes.length > 300_000;
const named = (prefix) => (blob) => blob.name.startsWith(prefix);
const blobCheck = async (project) => (await project.json("doctor")).find(({ check }) => check === "blobs");

function onAnyStore(placed) {
  test.each(["damaged", "missing"])(
    "an output that is %s fails only its reader, and a rerun fixes it",
    async (fault) => {
      const project = placed(new Project([big, use, sh("other", "echo 1")]));
      await project.run();
      await project.freshet("backup saved");
      const blob = await damageBlob(project, fault, isLarge);

      expect((await project.run("--rerun use --rerun other")).exit).toBe(1);
      expect(await project.nodes()).toMatchObject({
        use: { state: "failed", error: expect.stringMatching(/output of big cannot be read.*rerun the node/) },
        other: { state: "succeeded", task_id: "g-none-other-r1" },
      });
      expect((await project.freshet("why g none use")).stdout).toContain("--rerun big");
      const finding = `${blob} is ${fault}, and swale/assets/big/none needs it`;
      expect(await blobCheck(project)).toMatchObject({ level: "error", message: expect.stringContaining(finding) });
      expect(await project.freshet("backup saved")).toMatchObject({
        exit: 1,
        stderr: expect.stringContaining(finding),
      });
      await project.freshet("restore saved --store rest");
      await project.freshet("restore saved.before-damage --store whole");
      expect((await project.freshet("output g none other --store rest")).stdout).toBe("1\n");
      expect((await project.freshet("output g none big --store whole")).stdout).toContain('"total":1111');

      expect((await project.run("--rerun big")).exit).toBe(0);
      expect([await project.output("use"), (await blobCheck(project)).level]).toEqual(["1111", "ok"]);
    },
  );

  test("publishing again fixes a definition, a bundle and shipped files, and the daemon lives through each", async () => {
    const project = placed(new Script('export default graph({ name: "g", files: ["data.txt"] }).task("a", () => 1);'));
    project.write("data.txt", "some data");
    await project.freshet("publish graph.ts");
    await project.freshet("start g none");
    const blobs = [];
    for (const kind of ["bundles/", "files/", "definitions/"]) {
      if (kind === "definitions/")
        expect((await blobCheck(project)).message).toMatch(/bundles.*needs it.*files.*needs it/);
      blobs.push(await damageBlob(project, "damaged", named(kind)));
    }
    const daemon = await startDaemon(project);
    expect((await daemon.logs("run_stuck")).message).toMatch(
      /definition \w+ is damaged; run or publish its file again/,
    );
    const { left_out } = (await project.json("backup saved"))[0];
    expect(left_out.map(({ blob }) => blob)).toEqual(blobs.sort());

    await project.freshet("publish graph.ts");
    expect(await daemon.logs("run_settled")).toMatchObject({ state: "complete" });
    expect((await blobCheck(project)).level).toBe("ok");
  });
}

describe("in a folder", () => {
  onAnyStore((project) => project);

  test("a byte that changes in the file itself reaches no dependent", async () => {
    const project = new Project([big, use]);
    await project.run();
    const file = project.path("store/freshet.db");
    writeFileSync(file, readFileSync(file, "latin1").replaceAll('"total":1111', '"total":9111'), "latin1");
    await project.run("--rerun use");
    expect([(await project.states()).use, (await project.freshet("doctor")).exit]).toEqual(["failed", 1]);
  });

  test("a broken chain of a blob's pages spoils neither a backup of the rest nor a run", async () => {
    const project = new Project([big]);
    await project.run();
    const bytes = readFileSync(project.path("store/freshet.db"));
    const page = (bytes.indexOf("0".repeat(4092)) + 40_000) & ~4095;
    writeFileSync(project.path("store/freshet.db"), bytes.fill(255, page, page + 4096));
    expect(await project.json("backup saved")).toMatchObject([{ blobs: 1, left_out: [{ fault: "damaged" }] }]);
    expect((await project.run("--rerun big")).exit).toBe(0);
    expect((await project.freshet("doctor")).stdout).toMatch(/database +error.*freshet backup/s);
  });

  test("a daemon outlives a damaged source and a damaged list of keys, and runs what needs neither", async () => {
    const project = new Project([
      sh("list", `seq -f '"%0190.0f"' 2000 | paste -sd, | sed 's/.*/[&]/'`, { produces: "list" }),
    ]);
    const fresh = { produces: "each", fresh_within: "1h" };
    const alert = '[[alert]]\non = ["late"]\nurl = "{{ env.NO_SUCH_URL }}"\n';
    project.graph([sh("each", "echo 1", fresh)], { name: "keyed", keys_from: "list" }, "keyed.toml");
    project.write("keyed.toml", `${project.read("keyed.toml")}\n${alert}`);
    project.graph([sh("read", "echo 1", { produces: "read", consumes: ["list"] })], { name: "reader" }, "reader.toml");
    project.write("reader.toml", `${project.read("reader.toml")}\n[[source]]\nasset = "list"\n`);
    project.graph([sh("a", "echo 1")], { name: "other" }, "other.toml");
    await project.run();
    expect(await project.freshet("publish graph.toml keyed.toml reader.toml other.toml")).toMatchObject({ exit: 0 });
    await damageBlob(project, "damaged", isLarge);

    const daemon = await startDaemon(project);
    await project.freshet("start reader none");
    expect((await daemon.logs("task_failed")).message).toMatch(/its source list cannot be read.*is damaged/);
    await project.freshet("start other none");
    expect(await daemon.logs("run_settled", 2)).toMatchObject({ graph: "other", state: "complete" });
    for (const line of ["status", "assets"]) expect(await project.freshet(line), line).toMatchObject({ exit: 0 });
  });

  test.each(["bundles/", "files/"])("a daemon's task waits while one of %s is damaged", async (kind) => {
    const project = new Script('export default graph({ name: "g", files: ["data.txt"] }).task("a", () => 1);');
    project.write("data.txt", "some data");
    await project.freshet("publish graph.ts");
    await damageBlob(project, "damaged", named(kind));
    await project.freshet("start g none");
    const daemon = await startDaemon(project);
    expect((await daemon.logs("task_hindered")).message).toMatch(/is damaged; run or publish its file again/);
    await project.freshet("publish graph.ts");
    // A rerun skips the wait for the next attempt.
    await project.freshet("cancel g none");
    await project.freshet("rerun g none a");
    await until(async () => (await project.states()).a === "succeeded");
  });

  test("running its file again fixes a definition", async () => {
    const project = new Project([sh("a", "echo 1")]);
    await project.run();
    await damageBlob(project, "damaged", named("definitions/"));
    expect(await project.freshet("status g none")).toMatchObject({
      exit: 1,
      stderr: expect.stringMatching(/is damaged/),
    });
    expect([(await project.run()).exit, await project.output("a")]).toEqual([0, "1"]);
  });

  test("a run whose definition is gone can be cancelled, and forgotten with all its records", async () => {
    const project = new Project([big, sh("wait", `touch began; ${awaitFile("go")}`, { after: ["big"] })]);
    const run = project.startRun();
    await until(() => project.has("began"));
    run.child.kill("SIGINT");
    await run.ended;
    await damageBlob(project, "missing", named("definitions/"));
    for (const line of ["cancel g none", "forget g none --yes"])
      expect(await project.freshet(line), line).toMatchObject({ exit: 0 });
    expect([await project.records("swale/assets/"), (await blobCheck(project)).level]).toEqual([{}, "ok"]);
  });

  test("a mapped node fails if its list of items or a member's output is damaged, and a rerun fixes it", async () => {
    const command = `touch began{{ item }}; [ {{ item }} = 1 ] || ${awaitFile("go")}; printf '"%0400000d"' {{ item }}`;
    for (const isChosen of [isLarge, ({ bytes }) => bytes.includes('"items"')]) {
      const project = new Project([sh("each", command, { each: "[1,2]" })]);
      const run = project.startRun("--concurrency 1");
      await until(() => project.has("began2"));
      run.child.kill("SIGINT");
      await run.ended;
      await damageBlob(project, "damaged", isChosen);
      project.write("go");
      await project.run();
      expect((await project.nodes()).each).toMatchObject({
        state: "failed",
        error: expect.stringMatching(/is damaged/),
      });
      expect((await project.run("--rerun each")).exit).toBe(0);
    }
  });

  test("a result whose list of files is damaged is stale", async () => {
    const project = new Project([sh("read", "cat data/* > /dev/null")]);
    for (let i = 0; i < 150; i++) project.write(`data/a-file-with-a-long-name-${i}.csv`, `${i}`);
    await project.run();
    await damageBlob(project, "damaged", named("runs/"));
    expect((await project.freshet("plan graph.toml")).stdout).toContain("lost the list of the files");
    expect((await project.run("--stale")).exit).toBe(0);
    expect([(await project.nodes()).read.task_id, (await blobCheck(project)).level]).toEqual(["g-none-read-r1", "ok"]);
  });
});

describe.runIf(hasNats)("on NATS", { tags: "servers" }, () => {
  const deployment = sharedDeployment(1);
  onAnyStore((project) => {
    project.env.FRESHET_STORE = deployment.newStore();
    return project;
  });
});
