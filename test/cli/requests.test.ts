import { expect, test } from "vitest";
import { forBothKinds } from "../support/kinds.js";
import { awaitFile, isAlive, Project, sh, until } from "../support/project.js";

const noted = (name, rest, then = "") => sh(name, `echo $FRESHET_TASK_ID | cut -d- -f3- >> ran; ${then}`, rest);
const failsUntilFixed = "[ -e mended ]";

async function ranAfter(project, request) {
  project.write("ran");
  expect((await project.freshet(request)).exit).toBe(0);
  await project.run();
  return project.lines("ran").sort().join(" ");
}

forBothKinds((Kind) => {
  test("a rerun of a succeeded node takes its dependents along, up to a handler", async () => {
    const project = new Kind([
      noted("a"),
      noted("b", { after: ["a"] }),
      noted("c", { after: ["b"] }),
      noted("tidy", { after: ["b"], trigger_rule: "all_done" }),
      noted("after_tidy", { after: ["tidy"] }),
    ]);
    await project.run();
    expect(await ranAfter(project, "rerun g none b")).toBe("b-r1 c-r1");
    expect(await ranAfter(project, "rerun g none a")).toBe("a-r1 b-r2 c-r2");
    expect((await project.records("swale/runs"))["swale/runs/g/none"]).toMatchObject({
      state: "complete",
      expected_reruns: { a: 1, b: 2, c: 2 },
    });
  });

  test("a rerun of a failed node reruns only that node; what it blocked runs, and its handler does not again", async () => {
    const project = new Kind([
      noted("a", {}, failsUntilFixed),
      noted("b", { after: ["a"] }),
      noted("alarm", { after: ["a"], trigger_rule: "one_failed" }),
    ]);
    await project.run();
    project.write("mended");
    expect(await ranAfter(project, "rerun g none a --wait")).toBe("a-r1 b-r0");
    expect(await project.json("status g")).toMatchObject([{ state: "complete" }]);
  });

  test("a rerun of a failed mapped node runs only the members that did not succeed", async () => {
    const project = new Kind([
      sh("items", "echo [1,2,3]"),
      sh("m", `echo {{ item }} >> ran; [ {{ item }} != 2 ] || ${failsUntilFixed} && echo {{ item }}0`, {
        after: ["items"],
        each: "{{ upstream.items }}",
      }),
    ]);
    await project.run();
    project.write("mended");
    expect([await ranAfter(project, "rerun g none m"), await project.output("m")]).toEqual(["2", "[10,20,30]"]);
    expect(await ranAfter(project, "rerun g none m")).toBe("1 2 3");
  });

  test("a rerun from another terminal reaches a run that is under way, and waits for the old attempt", async () => {
    const project = new Kind([noted("a"), noted("b", { after: ["a"] }, `${awaitFile("go")}; echo ended >> ran`)]);
    const run = project.startRun();
    await until(() => project.lines("ran").length === 2);
    expect((await project.freshet("rerun g none a")).stderr).toBe("");
    await until(() => run.stdout.includes("g-none-a-r1"));
    project.write("go");
    expect([(await run.ended).exit, project.lines("ran")]).toEqual([
      0,
      ["a-r0", "b-r0", "a-r1", "ended", "b-r1", "ended"],
    ]);
  });

  test("a transient failure is retried with one idempotency key, a lasting one is not, and a rerun starts afresh", async () => {
    const attempt = (name, result) =>
      sh(name, `echo $FRESHET_ATTEMPT $FRESHET_IDEMPOTENCY_KEY >> ${name}; ${result}`, {
        retries: 2,
        retry_delay: "1ms",
      });
    const project = new Kind([
      attempt("heals", "[ $FRESHET_ATTEMPT = 3 ] || exit 75"),
      attempt("never", "exit 75"),
      attempt("lasting", "exit 1"),
    ]);
    await project.run();
    expect(Object.values(await project.nodes()).map(({ state, attempts }) => `${state} ${attempts}`)).toEqual([
      "succeeded 3",
      "failed 3",
      "failed 1",
    ]);
    await project.run("--retry-failed");
    const [attempts, keys] = [0, 1].map((column) => project.lines("never").map((line) => line.split(" ")[column]));
    expect([attempts.join(""), new Set(keys.slice(0, 3)).size, new Set(keys).size]).toEqual(["123123", 1, 2]);
  });

  test("cancel stops what runs, ends what is queued or backing off, and submits nothing more", async () => {
    const project = new Kind([
      sh("backing_off", "exit 75", { retries: 1, retry_delay: "1h" }),
      sh("running", `[ -e mended ] || { sleep 600 & echo $! >> pids; wait; }`),
      noted("queued"),
      sh("items", "echo [1,2,3]", { pool: "other" }),
      sh("mapped", "sleep 600 & echo $! >> pids; wait", {
        after: ["items"],
        each: "{{ upstream.items }}",
        pool: "other",
      }),
      noted("later", { after: ["running"] }),
      noted("handler", { after: ["running"], trigger_rule: "all_done" }),
    ]);
    const run = project.startRun("--concurrency 1");
    await until(() => project.lines("pids").length === 2);
    expect((await project.freshet("cancel g none --wait")).stdout).toMatch(/^request \w+: cancelled\n$/);
    const { exit, stdout } = await run.ended;
    expect([exit, stdout.split("\n").at(-2), project.lines("pids").map(Number).filter(isAlive)]).toEqual([
      1,
      "g/none: cancelled",
      [],
    ]);
    const records = Object.values(await project.records("swale/tasks")).filter(({ node }) => node !== "items");
    expect(records.map(({ node, status }) => `${node} ${status}`)).toEqual(
      ["backing_off", "mapped", "queued", "running"].map((node) => `${node} cancelled`),
    );
    expect(project.has("ran")).toBe(false);

    project.write("mended");
    expect(await ranAfter(project, "rerun g none running")).toBe("handler-r0 later-r0");
    expect(await project.json("status g")).toMatchObject([{ state: "failed" }]);
  });

  test.each(["SIGINT", "SIGKILL"])("after a %s, cancel records the unfinished tasks itself", async (signal) => {
    const project = new Kind([noted("a", {}, awaitFile("go")), noted("b", { after: ["a"] })]);
    const run = project.startRun();
    await until(() => project.has("ran"));
    run.child.kill(signal);
    await run.ended;
    // The run counts as served until the launcher has stopped its tasks.
    await until(async () => (await project.json("status g none"))[0].served === false);
    await project.freshet("cancel g none");
    expect(await project.states()).toEqual({ a: "cancelled", b: "blocked" });
    project.write("go");
    expect((await project.freshet("rerun g none b")).exit).toBe(1);
    expect(await ranAfter(project, "rerun g none a")).toBe("a-r1 b-r0");
  });

  test("on a cancelled run, rerun accepts a node without a record", async () => {
    const project = new Kind([
      sh("a", `freshet cancel g none >&2; ${awaitFile("never")}`),
      noted("handler", { after: ["a"], trigger_rule: "all_done" }),
    ]);
    await project.run("--share-credentials");
    expect(await ranAfter(project, "rerun g none handler")).toBe("handler-r1");
  });
});

test("a request is applied at once, leaves a record, and says when nobody will serve it", async () => {
  const project = new Project([noted("a")]);
  await project.run();
  const { stdout, stderr } = await project.freshet("rerun g none a");
  const [, id] = /^request ([0-9A-Z]{26}): submitted g-none-a-r1\n$/.exec(stdout);
  expect(stderr).toContain("no process is serving g/none");
  expect((await project.records("swale/requests"))[`swale/requests/${id}`]).toEqual({
    request: { kind: "rerun", graph: "g", partition: "none", node: "a" },
    handled_at_ms: expect.any(Number),
    outcome: { kind: "rerun", run_id: "g-none-a-r1" },
    by: expect.stringContaining("@"),
  });
});

test("a refusal exits 1 with its reason", async () => {
  const project = new Project([
    noted("load"),
    sh("bad", "exit 1", { after: ["load"] }),
    noted("blocked", { after: ["bad"] }),
  ]);
  await project.run();
  const refuses = async (line, reason) =>
    expect(await project.freshet(line)).toMatchObject({
      exit: 1,
      stdout: "",
      stderr: expect.stringMatching(new RegExp(`^error: request \\w+: refused, .*${reason}`)),
    });
  await refuses("rerun g none blocked", "is blocked by bad \\(failed\\)");
  await refuses("rerun g none laod", 'did you mean "load"');
  await refuses("rerun g other load --wait", "no run g/other");
  await refuses("cancel g none", "already failed");
  await project.freshet("rerun g none load");
  await refuses("rerun g none load", "already queued or running");
});
