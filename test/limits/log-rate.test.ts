import { expect, onTestFinished, test, vi } from "vitest";
import { limits } from "../../src/core/limits.js";
import { Secrets } from "../../src/core/secrets/secrets.js";
import { defaultTimings } from "../../src/core/timings.js";
import { LogWriter } from "../../src/engine/worker/log-writer.js";
import { Launcher } from "../../src/execution/launcher/launcher.js";
import { runProgram } from "../../src/execution/programs/program.js";
import { systemClock } from "../../src/platform/clock.js";
import { until } from "../support/project.js";

const MiB = 2 ** 20;

/** A log whose store takes nothing until `open` is called. */
function stalledLog() {
  let open = (_?: unknown) => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  const parts = [];
  const logs = { append: (_, bytes) => opened.then(() => void parts.push(bytes)) };
  const log = new LogWriter(logs, "log", Secrets.of({}, []), { clock: systemClock, timings: defaultTimings });
  return { log, open, stored: () => Buffer.concat(parts).toString() };
}

test("a writer that cannot wait loses what is too far ahead of the store, and the log says how much", async () => {
  const { log, open, stored } = stalledLog();
  const kept = limits.logBacklogBytes + MiB;
  for (let bytes = 0; bytes < kept + 5 * MiB; bytes += MiB) log.write("x".repeat(MiB));
  open();
  await log.backlog();
  log.write("later");
  await log.close();
  expect(stored().slice(kept - 1)).toBe(
    "x\n[freshet: 5 MiB are dropped here, which came faster than the store took them]\nlater",
  );
});

test.each(["native", "node"])("a program waits for its log, alone, and loses nothing: %s", async (spawner) => {
  const launcher = new Launcher({ PATH: process.env.PATH, FRESHET_SPAWN: spawner });
  onTestFinished(() => launcher.close());
  const run = (command, log, signal = new AbortController().signal) =>
    runProgram(
      { program: "sh", argv: ["sh", "-c", command], env: {} },
      {
        cwd: "/",
        graph: "g",
        partition: "none",
        node: "a",
        taskId: "t",
        idempotencyKey: crypto.randomUUID(),
        params: {},
        log,
        signal,
        mask: String,
        throttle: { started() {} },
      },
      { launcher, clock: systemClock, store: "" },
    );
  const flood = `head -c ${40 * MiB} /dev/zero >&2; echo 1`;
  const [slow, stopped, stopping] = [stalledLog(), stalledLog(), new AbortController()];
  const written = vi.spyOn(slow.log, "write");
  const results = [run(flood, slow.log), run(flood, stopped.log, stopping.signal)];
  await until(() => slow.log.backlog() !== undefined && stopped.log.backlog() !== undefined);

  // Time enough for the others to have ended, were they not held.
  const free = { write() {}, backlog() {} };
  expect(await run(`head -c ${120 * MiB} /dev/zero >&2; echo 2`, free)).toMatchObject({ output: "2" });
  expect(written.mock.calls.reduce((sum, [bytes]) => sum + bytes.length, 0)).toBeLessThan(2 * limits.logWaitBytes);

  stopping.abort();
  expect(await results[1]).toMatchObject({ error: expect.stringContaining("SIGTERM") });
  expect(await run("echo 3 >&2; echo 3", free)).toMatchObject({ output: "3" });
  slow.open();
  expect(await results[0]).toMatchObject({ output: "1" });
  await slow.log.close();
  expect(slow.stored()).toHaveLength(40 * MiB);
});
