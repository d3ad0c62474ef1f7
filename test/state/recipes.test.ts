// The manual's recipes, taken from their page and run as they stand.
// @module-tag slow

import { describe, expect, test } from "vitest";
import { samplesOf } from "../manual/pages.js";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { Project, until } from "../support/project.js";
import { times } from "../support/state.js";

const [election, doOnce, heartbeat, configuration] = samplesOf("docs/guides/state-recipes.md", "js");
const receives = (running, words) => until(() => running.stdout.includes(words));

function setUp(code, store) {
  const project = new Project().withPackage();
  project.env.FRESHET_STORE = store ?? project.env.FRESHET_STORE;
  project.write("main.mjs", code);
  return { project, start: () => project.spawn(process.execPath, ["main.mjs"]) };
}

function recipes(newStore) {
  test("leader election", async () => {
    const { start } = setUp(election, newStore());
    const first = start();
    await receives(first, "leading");
    const second = start();
    await receives(second, "standing by");
    const terms = first.stdout.length;
    await until(() => first.stdout.length > terms);
    expect(second.stdout).toBe("standing by\n");
    first.child.kill("SIGKILL");
    await receives(second, "leading");
    const [before, after] = [first, second].map(({ stdout }) => Number(/fence (\d+)/.exec(stdout)[1]));
    expect(after).toBeGreaterThan(before);
  });

  test("do once", async () => {
    const { start } = setUp(doOnce, newStore());
    const outputs = await times(3, async () => (await start().ended).stdout);
    expect(outputs.sort()).toEqual([
      "invoice.1042 was done before\n",
      "invoice.1042 was done before\n",
      "sending invoice 1042\n",
    ]);
  });

  test("heartbeat", async () => {
    const { start } = setUp(heartbeat, newStore());
    const [first, second] = [start(), start()];
    await receives(first, "that makes 2");
    second.child.kill("SIGKILL");
    await receives(first, "has gone");
    expect(first.stdout.split("\n").slice(2)).toEqual([`pid-${second.child.pid} has gone`, ""]);
  });

  test("shared configuration", async () => {
    const { project, start } = setUp(configuration, newStore());
    await project.freshet("state put ops.config rate 20");
    const service = start();
    await receives(service, "starting");
    await project.freshet("state put ops.config rate 50");
    await receives(service, "now");
    expect(service.stdout).toBe("starting with a rate of 20\nthe rate is now 50\n");
  });
}

describe("on SQLite", () => recipes(() => undefined));

describe.runIf(hasNats)("on NATS", { tags: "servers" }, () => {
  const deployment = sharedDeployment(1);
  recipes(() => deployment.newStore());
});
