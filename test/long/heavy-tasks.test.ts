// Tasks that take all of a processor, or give more than a store holds.
import { describe, expect, test } from "vitest";
import { limits } from "../../src/core/limits.js";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { Project, Script, sh, until } from "../support/project.js";

function suite(onStore) {
  test("a task that computes for longer than a lease keeps it, while another process waits to take over", async () => {
    const project = onStore(
      new Script(`export default graph({ name: "g" })
        .task("spins", ({ attempt }) => { note("ran", "spins " + attempt); for (const end = Date.now() + 22_000; Date.now() < end; ); })
        .task("loops", shell({ command: 'echo loops $FRESHET_ATTEMPT >> ran; until [ -e done ]; do :; done' }))
        .task("ends", { after: ["spins"] }, () => note("done", "once"));`),
    );
    const first = project.start("run graph.ts", { isApart: true });
    await until(() => project.lines("ran").length === 2);
    const second = await project.run("", { isApart: true });
    expect([(await first.ended).exit, second.exit, second.stderr]).toEqual([
      0,
      0,
      expect.stringContaining("following"),
    ]);
    expect([project.lines("ran").sort(), project.lines("done")]).toEqual([["loops 1", "spins 1"], ["once"]]);
  });

  const printing = (bytes) => `printf '"'; head -c ${bytes - 2} /dev/zero | tr '\\0' x; printf '"'`;
  const tooLarge = expect.stringMatching(/larger than the limit of 64 MiB; write the data to a file/);

  test("an output at the limit arrives whole, and one byte more fails its node", async () => {
    const project = onStore(
      new Project([
        sh("most", printing(limits.outputBytes)),
        sh("more", printing(limits.outputBytes + 1)),
        sh("next", 'wc -c < "$FRESHET_INPUTS_FILE"', { after: ["most"] }),
      ]),
    );
    await project.run();
    expect(await project.nodes()).toMatchObject({ most: { state: "succeeded" }, more: { error: tooLarge } });
    expect(Number(await project.output("next"))).toBe(limits.outputBytes + '{"most":}'.length);
  });

  test("a function's result of 100 MB fails its node in the same words", async () => {
    const project = onStore(new Script('export default graph({ name: "g" }).task("a", () => "x".repeat(1e8));'));
    await project.run();
    expect(await project.nodes()).toMatchObject({ a: { error: tooLarge } });
  });

  test.runIf(process.platform === "linux")("memory does not follow the size of an output that is refused", async () => {
    const peakOf = (pid) => `$(awk '/VmHWM/ { print $2 }' /proc/${pid}/status)`;
    const peaks = `echo [${peakOf("$PPID")}, ${peakOf("$(awk '/PPid/ { print $2 }' /proc/$PPID/status)")}]`;
    const project = onStore(
      new Project([sh("huge", printing(1e9)), sh("peaks", peaks, { after: ["huge"], trigger_rule: "all_done" })]),
    );
    await project.startRun().ended;
    expect((await project.nodes()).huge.error).toEqual(tooLarge);
    const [launcherKiB, workerKiB] = JSON.parse(await project.output("peaks"));
    expect(Math.max(launcherKiB, workerKiB) * 1024).toBeLessThan(5 * limits.outputBytes);
  });
}

describe("on SQLite", () => suite((project) => project));

describe.runIf(hasNats)("on NATS", () => {
  const deployment = sharedDeployment(1);
  suite((project) => {
    project.env.FRESHET_STORE = deployment.newStore();
    return project;
  });
});
