// Disks that really are full, or read-only.
import { describe, expect, test } from "vitest";
import { awaitFile, sh, until } from "../support/project.js";
import { acknowledged, expectRefusal } from "../support/refusal.js";
import { canMount, OnVolume } from "../support/volume.js";
import { ask, serve } from "../support/web.js";

const chain = (length, command) =>
  Array.from({ length }, (_, i) => sh(`n${i}`, `echo n${i} >> ran; ${command}`, { after: i > 0 ? [`n${i - 1}`] : [] }));
const isFull = /the store at \S+volume\/store: its disk is full; make room there/;

async function expectSound(project) {
  expect((await project.freshet("doctor")).stdout).toMatch(/database +ok +every page is sound/);
}

describe.runIf(canMount)("a full disk", () => {
  test.each([
    ["outputs", `printf '"%0100000d"' 0`],
    ["outputs in blobs", `printf '"%0400000d"' $$`],
    ["logs", "seq 40000 >&2"],
  ])("that %s filled stops a run, which goes on once there is room, and repeats nothing", async (_, command) => {
    const project = await new OnVolume(chain(30, command)).mount("2m");
    const stopped = await project.run();
    expectRefusal(stopped, isFull);
    const made = acknowledged(stopped);
    expect(made.length).toBeGreaterThan(0);
    expect((await project.freshet("doctor")).exit).toBe(1);

    await project.remount("size=64m");
    await expectSound(project);
    expect(await project.states()).toMatchObject(Object.fromEntries(made.map((name) => [name, "succeeded"])));
    project.write("ran");
    expect((await project.run()).exit).toBe(0);
    expect(project.lines("ran").filter((name) => made.includes(name))).toEqual([]);
  });

  test("refuses a new store and every write to an old one, whatever room is left", async () => {
    const project = await new OnVolume(chain(1, "echo 7")).mount("4m");
    await project.fill();
    // Each step leaves a little more room for creating a store, until there is enough.
    let refusals = 0;
    for (let result = await project.run(); result.exit !== 0; result = await project.run()) {
      expectRefusal(result, isFull, `after ${refusals++} steps`);
      expect(refusals).toBeLessThan(40);
      await project.shell(`truncate -s -${4 * refusals}K volume/filler`);
    }
    expect(refusals).toBeGreaterThan(3);

    await project.fill();
    for (const line of ["run graph.toml --all", "rerun g none n0", "state put a.b c 1"])
      expectRefusal(await project.freshet(line), isFull, line);
    // A daemon may wait for room instead.
    const daemon = project.start("daemon");
    await until(() => isFull.test(daemon.stderr));
    daemon.child.kill("SIGKILL");
    await daemon.ended;
    await project.remount("size=64m");
    await expectSound(project);
    expect([await project.output("n0"), (await project.nodes()).n0.task_id]).toEqual(["7", "g-none-n0-r0"]);
    expect((await project.freshet("state get a.b c")).stdout).toBe("");
  });

  test("makes a daemon unhealthy, and it records what ended meanwhile once there is room", async () => {
    const project = await new OnVolume(chain(2, `${awaitFile("go")}; seq 40000 >&2; echo 1`)).mount("8m");
    await project.freshet("publish graph.toml");
    const [{ token }] = await project.json("token create --role operator");
    const { daemon, url, post } = await serve(project, "", { token });
    const health = async () => (await ask(`${url}healthz`)).status;
    await post("/graphs/g/runs/none");
    await until(() => project.has("ran"));
    expect(await health()).toBe(200);

    await project.fill();
    project.write("go");
    expect((await daemon.logs("store_blocked")).message).toMatch(isFull);
    expect([await health(), (await project.freshet("doctor")).exit]).toEqual([503, 1]);
    expect([daemon.events("task_succeeded"), (await project.states()).n1]).toEqual([[], "waiting"]);

    await project.shell("rm volume/filler");
    expect(await daemon.logs("run_settled")).toMatchObject({ state: "complete" });
    expect([project.lines("ran"), await health()]).toEqual([["n0", "n1"], 200]);
    expect((await project.freshet("logs g none n0")).stdout).toMatch(/^1\n2\n.*\n40000\n$/s);
    await expectSound(project);
  });

  test("for a backup leaves the earlier one whole, and nothing else", async () => {
    const project = await new OnVolume(chain(1, "echo 7")).mount("1m");
    project.env.FRESHET_STORE = project.path("store");
    await project.run();
    await project.freshet("backup volume/saved");
    await project.fill();
    expectRefusal(await project.freshet("backup volume/saved"), /cannot write volume\/saved \(ENOSPC\).*has room/);
    await project.shell('[ "$(ls volume | xargs)" = "filler saved" ] && freshet restore volume/saved --store new');
  });

  test("as TMPDIR stops a run that needs it, and fails no node", async () => {
    const project = await new OnVolume(chain(2, `printf '"%0200000d"' 0`)).mount("64k");
    Object.assign(project.env, { FRESHET_STORE: project.path("store"), TMPDIR: project.path("volume") });
    expectRefusal(await project.run(), /make room there, or set TMPDIR/);
    await project.remount("size=1m");
    expect([(await project.run()).exit, project.lines("ran")]).toEqual([0, ["n0", "n1"]]);
  });
});

describe.runIf(canMount)("a read-only disk", () => {
  const isReadOnly = /the store at \S+volume\/\w+: its disk is read-only; mount it for writing, or /;

  test.each(["SIGINT", "SIGKILL"])(
    "is named by every command, and keeps what was recorded before a %s",
    async (signal) => {
      const project = await new OnVolume(chain(2, `[ $FRESHET_NODE = n0 ] || ${awaitFile("go")}`)).mount("8m");
      const run = project.startRun();
      await until(() => project.lines("ran").length === 2);
      run.child.kill(signal);
      await run.ended;
      await project.remount("ro");
      for (const line of ["run graph.toml", "run graph.toml --store volume/new", "cancel g none", "daemon"])
        expectRefusal(await project.freshet(line), isReadOnly, line);

      await project.remount("rw");
      project.write("go");
      expect([(await project.run()).exit, project.lines("ran")]).toEqual([0, ["n0", "n1", "n1"]]);
    },
  );
});

test.runIf(canMount)("a folder that may not be written is named as that", async () => {
  const project = new OnVolume(chain(1, "echo 7"));
  await project.run();
  // Without its capabilities, root is bound by a file's mode as anyone is.
  const unprivileged = "unshare --user --map-root-user setpriv --bounding-set=-all --inh-caps=-all freshet";
  for (const denied of ["store", "store/freshet.db"]) {
    for (const line of ["run graph.toml --all", "daemon"]) {
      const script = `chmod a-w ${denied}; ${unprivileged} ${line}; status=$?; chmod -R u+w store; exit $status`;
      const result = await project.spawn("sh", ["-c", script]).ended;
      expectRefusal(result, /store: it cannot be written; check its permissions/, `${line} with ${denied}`);
    }
  }
  expect([await project.output("n0"), project.lines("ran")]).toEqual(["7", ["n0"]]);
});
