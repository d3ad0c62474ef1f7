// @module-tag servers
import { cpSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { jetstreamManager } from "@nats-io/jetstream";
import { Kvm } from "@nats-io/kv";
import { describe, expect, test } from "vitest";
import { startDaemon, startScheduling, startWorker } from "../support/daemon.js";
import { forBothKinds } from "../support/kinds.js";
import { hasNats, natsServer, rawClient, sharedDeployment } from "../support/nats.js";
import { awaitFile, Project, repository, Script, sh, until } from "../support/project.js";

const finished = async (daemon, count) => (await daemon.logs("run_settled", count)).state;

test("a worker refuses a folder as its store", async () => {
  expect(await new Project().freshet("worker")).toMatchObject({ exit: 2, stderr: expect.stringContaining("nats://") });
});

describe.runIf(hasNats)("a fleet", () => {
  const deployment = sharedDeployment(1);

  const started = (project, store = deployment.newStore()) => startScheduling(project, store);

  /** A machine that has nothing but the store's address. */
  function elsewhere({ env }) {
    const machine = new Project();
    machine.env.FRESHET_STORE = env.FRESHET_STORE;
    return machine;
  }

  test("workers run the quakes example with no copy of it", async () => {
    const project = new Project();
    project.env.FRESHET_STORE = deployment.newStore();
    cpSync(join(repository, "examples/quakes"), project.path("quakes"), { recursive: true });
    await project.freshet("publish graph.toml", { cwd: "quakes" });
    await project.freshet("pause quakes");
    rmSync(project.path("quakes"), { recursive: true });
    const machine = elsewhere(project);
    await Promise.all([startDaemon(project, "--no-worker"), startWorker(machine), startWorker(machine)]);
    expect((await project.freshet("backfill quakes --from 2018-01-31 --to 2018-02-07 --wait")).exit).toBe(0);
    const expected = JSON.parse(readFileSync(join(repository, "test/fixtures/quakes-expected.json"), "utf8"));
    for (const [day, files] of Object.entries(expected))
      expect(JSON.parse(machine.read(`freshet-work/quakes/out/${day}/summary.json`))).toEqual(files["summary.json"]);
  });

  test("a script gets inputs and items that no message could hold, and its state", async () => {
    const project = new Script(`export default graph({ name: "g" })
      .asset("a", () => "a".repeat(200_000)).asset("b", () => "b".repeat(3_000_000))
      .asset("items", () => ["x".repeat(1_200_000), "y"])
      .asset("sizes", { consumes: ["a", "b"], each: "items" }, async ({ inputs, item, state }) => {
        await state.put(item[0], true);
        return inputs.a.length + inputs.b.length + item.length;
      })
      .asset("keys", { consumes: ["sizes"] }, async ({ inputs, state }) => [inputs.sizes, await state.keys(), process.cwd()]);`);
    const daemon = await started(project);
    rmSync(project.path(project.file));
    const machine = elsewhere(project);
    await startWorker(machine, "--work-dir w");
    expect(await finished(daemon)).toBe("complete");
    expect(JSON.parse(await project.output("keys"))).toEqual([[4_400_000, 3_200_001], ["x", "y"], machine.path("w/g")]);
  });

  test("a pool waits for a worker that serves it, and says so", async () => {
    const project = new Project([sh("plain", "echo $WHO"), sh("heavy", "echo $WHO", { pool: "gpu" })]);
    const daemon = await started(project);
    await startWorker(project, "--pool gpu=0", { env: { WHO: "1" } });
    await until(async () => (await project.states()).plain === "succeeded");
    expect((await project.nodes()).heavy.waits_for).toBe("a worker that serves the pool gpu");
    expect((await project.json("why g none heavy"))[0].mend).toEqual(["freshet worker"]);
    expect((await project.freshet("doctor")).stdout).toMatch(/no worker serves gpu \(1 task\); start "freshet worker"/);
    await startWorker(project, "--pool gpu=2", { env: { WHO: "2" } });
    expect(await finished(daemon)).toBe("complete");
    expect([await project.output("plain"), await project.output("heavy")]).toEqual(["1", "2"]);
    expect((await project.json("queues")).map(({ pool, slots }) => [pool, slots])).toEqual([
      ["default", 4],
      ["gpu", 2],
    ]);
    expect((await project.json("workers")).map(({ role, state }) => `${role} ${state}`)).toEqual([
      "daemon scheduling",
      "worker working",
      "worker working",
    ]);
  });

  test("a pool's limit holds across workers", async () => {
    const project = new Project([
      sh("list", "echo [1,2,3,4,5,6,7,8,9,10,11,12]"),
      sh(
        "each",
        "echo 1 >> busy; until [ $(grep -c ^1 busy) -ge 2 ]; do sleep 0.02; done; sleep 0.1; echo -1 >> busy",
        {
          after: ["list"],
          each: "{{ upstream.list }}",
          pool: "p",
        },
      ),
    ]);
    const daemon = await started(project);
    await project.freshet("pool p --limit 2");
    await Promise.all([1, 2, 3].map(() => startWorker(project)));
    expect(await finished(daemon)).toBe("complete");
    let busy = 0;
    const counts = project.lines("busy").map((line) => {
      busy += Number(line);
      return busy;
    });
    expect([counts.length, Math.max(...counts)]).toEqual([24, 2]);
  });

  test("a task that is not a backfill's takes the next free slot", async () => {
    const project = new Project([sh("a", `echo {{ partition }} >> ran; ${awaitFile("go")}`)], { partition: "daily" });
    project.env.FRESHET_STORE = deployment.newStore();
    await project.freshet("publish graph.toml");
    const [daemon] = await Promise.all([startDaemon(project, "--no-worker"), startWorker(project, "--concurrency 1")]);
    await project.freshet("backfill g --from 2020-01-01 --to 2020-01-06");
    await until(() => project.has("ran"));
    await project.freshet("start g 2024-01-01");
    await until(() => daemon.events("run_active").some(({ partition }) => partition === "20240101"));
    await project.freshet("status");
    project.write("go");
    await daemon.logs("backfill_settled");
    expect([project.lines("ran").indexOf("20240101"), project.lines("ran").length]).toEqual([1, 7]);
  });

  forBothKinds((Kind) => {
    test("SIGTERM lets a worker's tasks end, and hands the rest to another without a retry", async () => {
      const project = new Kind([
        sh("brief", `echo brief $WHO >> ran; ${awaitFile("go")}`),
        sh("long", 'echo long $WHO >> ran; [ "$WHO" = second ] || sleep 600'),
      ]);
      const daemon = await started(project);
      const first = await startWorker(project, "--grace 6s", { env: { WHO: "first" } });
      await until(() => project.lines("ran").length === 2);
      await startWorker(project, "", { env: { WHO: "second" } });
      const ended = first.stop("SIGTERM");
      await first.logs("draining");
      project.write("go");
      expect([(await ended).exit, await finished(daemon)]).toEqual([0, "complete"]);
      expect(project.lines("ran").sort()).toEqual(["brief first", "long first", "long second"]);
      await daemon.logs("worker_left");
    });
  });

  test("logs --follow and cancel reach a task on another machine", async () => {
    const project = new Project([sh("a", "echo begun >&2; trap 'echo stopping >&2; exit' TERM; sleep 600 & wait")]);
    await started(project);
    await startWorker(elsewhere(project), "--work-dir w", { isApart: true });
    const following = elsewhere(project).start("logs g none a --follow");
    await until(() => following.stdout === "begun\n");
    await project.freshet("cancel g none");
    expect(await following.ended).toMatchObject({ exit: 0, stdout: expect.stringMatching(/^begun\n.*stopping\n$/s) });
    expect(await project.states()).toEqual({ a: "cancelled" });
  });

  test("a daemon takes over before the heartbeat of a killed one ends, and a standby runs tasks", async () => {
    const project = new Project([
      sh("a", `echo a >> ran; ${awaitFile("go")}`),
      sh("b", "echo b >> ran", { after: ["a"] }),
    ]);
    project.env.FRESHET_STORE = deployment.newStore();
    await project.freshet("publish graph.toml");
    const first = await startDaemon(project, "--no-worker", { isApart: true });
    const second = await startDaemon(project, "", { isApart: true, ready: "standby" });
    await project.freshet("start g none");
    await until(() => project.has("ran"));
    await first.stop("SIGKILL");
    project.write("go");
    expect([await finished(second), project.lines("ran")]).toEqual(["complete", ["a", "b"]]);
    expect((await project.json("workers")).map(({ pid }) => pid)).toEqual([first.child.pid, second.child.pid]);
  });

  test("tasks get the store's credentials only when asked", async () => {
    const command = "env | grep -c FRESHET_.*pw >> seen; freshet state put m.s k 1 >/dev/null 2>&1; echo $? >> seen";
    const project = new Project([sh("a", command)]);
    project.env.FRESHET_STORE = deployment.newStore();
    const { username, host } = new URL(project.env.FRESHET_STORE);
    const env = { FRESHET_STORE: `nats://${host}`, FRESHET_NATS_USER: username, FRESHET_NATS_PASSWORD: "pw" };
    for (const options of [{}, { env }]) await project.run("--all", options);
    await project.run("--all --share-credentials");
    expect(project.lines("seen")).toEqual(["0", "1", "0", "1", "1", "0"]);
  });

  test("a password in the store's address is masked, and is in no task's FRESHET_STORE", async () => {
    const { address } = await natsServer("authorization { user: u, password: long-password }");
    const project = new Project([sh("a", "echo $FRESHET_NATS_PASSWORD {{ env.FRESHET_STORE }} >&2")]);
    project.env.FRESHET_STORE = `nats://u:long-password@${address}`;
    await project.run("--share-credentials");
    expect((await project.freshet("logs g none a")).stdout).toBe(`*** nats://${address}\n`);
  });

  test("a graph that workers cannot read keeps no other from its pool", async () => {
    const project = new Project([sh("a", "true"), sh("b", "true")]);
    const daemon = await started(project);
    await daemon.logs("run_active");
    const manager = await jetstreamManager(await rawClient(project.env.FRESHET_STORE));
    await manager.streams.purge("OBJ_freshet_blobs");
    await (await startWorker(project, "--concurrency 1")).logs("task_hindered");
    project.graph([sh("a", "true")], { name: "other" });
    for (const line of ["publish graph.toml", "start other none"]) await project.freshet(line);
    expect(await daemon.logs("run_settled")).toMatchObject({ graph: "other", state: "complete" });
  });

  test("when the account has no room, a worker waits for it and repeats nothing", async () => {
    const limited = "accounts { a { jetstream: { max_file: 2MB }, users: [{ user: u, password: pw }] } }";
    const store = `nats://u:pw@${(await natsServer(limited)).address}`;
    const project = new Project([sh("a", `echo a >> ran; ${awaitFile("go")}; echo 1`)]);
    const [daemon, worker] = await Promise.all([started(project, store), startWorker(project)]);
    await until(() => project.has("ran"));
    const filler = await new Kvm(await rawClient(store)).create("filler");
    for (let [size, key] = [500_000, 0]; size >= 1; ) {
      if (!(await filler.put(`${key++}`, "x".repeat(size)).catch(() => false))) size >>= 1;
    }
    project.write("go");
    expect((await worker.logs("store_blocked")).message).toMatch("has no room");
    await filler.destroy();
    expect([await finished(daemon), project.lines("ran")]).toEqual(["complete", ["a"]]);
  });

  test("a deleted record leaves a marker that expires", async () => {
    const project = new Project([sh("a", "true")]);
    project.env.FRESHET_STORE = deployment.newStore();
    await project.run();
    const { streams } = await jetstreamManager(await rawClient(project.env.FRESHET_STORE));
    const { header } = await streams.getMessage("KV_freshet_records", {
      last_by_subj: "$KV.freshet_records.freshet.open.>",
    });
    expect([header.get("KV-Operation"), header.get("Nats-TTL")]).toEqual(["PURGE", "600"]);
    expect((await streams.info("KV_freshet_records")).config.subject_delete_marker_ttl).toBeFalsy();
  });

  test("two namespaces of one account share nothing", async () => {
    const store = deployment.newStore();
    const projects = ["blue", "green"].map(() => new Project([sh("a", 'echo $WHO >&2; echo \\"$FRESHET_STORE\\"')]));
    const daemons = await Promise.all([started(projects[0], `${store}/blue`), started(projects[1], `${store}/green`)]);
    await startWorker(projects[0], "", { env: { WHO: "blue" } });
    await startWorker(projects[1], "", {
      env: { WHO: "green", FRESHET_STORE: store, FRESHET_NATS_NAMESPACE: "green" },
    });
    for (const [at, name] of ["blue", "green"].entries()) {
      expect(await finished(daemons[at])).toBe("complete");
      expect(await projects[at].output("a")).toBe(`"nats://${new URL(store).host}/${name}"`);
      expect((await projects[at].freshet("logs g none a")).stdout).toBe(`${name}\n`);
    }
    expect((await projects[0].freshet(["status", "--store", store])).stderr).toMatch("there is no store");
    expect(await projects[0].freshet(["status", "--store", `${store}/a--b`])).toMatchObject({ exit: 2 });
  });

  test("a node that needs a folder which was not shipped says how to ship it", async () => {
    const project = new Project();
    project.graph([sh("a", "cat {{ graph.dir }}/a.json")], {}, "sub/graph.toml");
    project.env.FRESHET_STORE = deployment.newStore();
    expect((await project.freshet("publish sub/graph.toml")).stderr).toMatch('ships no "files"');
    rmSync(project.path("sub"), { recursive: true });
    await project.freshet("start g none");
    expect(await finished(await startDaemon(project))).toBe("failed");
    expect((await project.nodes()).a.error).toMatch(/has no folder .*sub; list what it needs in the graph's "files"/);
  });

  test("what a task wrote in a worker's folder is judged there", async () => {
    const project = new Project([sh("a", "touch out", { writes: ["out"] })]);
    const daemon = await started(project);
    await startWorker(project, "--work-dir w");
    await finished(daemon);
    expect(await project.json("plan graph.toml")).toEqual([]);
    rmSync(project.path("w/g/out"));
    expect(await project.json("plan graph.toml")).toMatchObject([{ reason: "out, which it wrote, is missing" }]);
  });
});
