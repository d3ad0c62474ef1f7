// Kills `run` again and again at random points, and checks that nothing was lost or repeated.
import { execFileSync } from "node:child_process";
import { expect } from "vitest";
import { isAlive, sh, until } from "./project.js";
import { seededRng } from "./rng.js";

/**
 * Each attempt notes its name and pid, and that of a child which only a kill of the whole group would end.
 * A flaky one fails its first attempt; an attempt that is cut off uses no retry, so one retry is always enough.
 */
function task(name, work, { flaky, ...rest } = {}) {
  const label = rest.each ? `${name}.{{ item }}` : name;
  const command = `sleep 600 >/dev/null 2>&1 & echo ${label} $$ $! >> started; sleep 0.02; ${flaky ? '[ "$FRESHET_ATTEMPT" -gt 1 ] || exit 75; ' : ""}${work}`;
  return sh(name, command, { retries: flaky ? 1 : 0, retry_delay: "30ms", ...rest });
}

function layers(count) {
  return Array.from({ length: count }, (_, i) => {
    const before = i === 0 ? [] : [`sum${i - 1}`];
    const seed = i === 0 ? "1" : `{{ upstream.sum${i - 1} }}`;
    return [
      task(`list${i}`, `echo "{\\"seed\\": ${seed}}"`, { after: before }),
      task(`items${i}`, "echo [0,1,2,3,4,5]", { after: before }),
      task(`map${i}`, `echo $(( {{ upstream.list${i}.seed }} * 7 % 1000 + {{ item }} ))`, {
        after: [`list${i}`, `items${i}`],
        each: `{{ upstream.items${i} }}`,
        flaky: true,
      }),
      task(`side${i}`, "echo 3", { after: [`list${i}`], flaky: true }),
      task(`bad${i}`, "exit 3", { after: before }),
      task(`alarm${i}`, "echo $FRESHET_TASK_ID | wc -c", { after: [`bad${i}`], trigger_rule: "one_failed" }),
      task(`sum${i}`, `echo $(( {{ upstream.map${i}.1 }} + {{ upstream.map${i}.5 }} + {{ upstream.side${i} }} ))`, {
        after: [`map${i}`, `side${i}`],
      }),
    ];
  }).flat();
}

async function results(project) {
  const records = Object.entries(await project.records("swale/tasks/"));
  return records.map(([key, { status, run_id, output, error }]) => ({ key, status, run_id, output, error }));
}

/** The nodes and members whose outcome is stored. */
async function endedTasks(project) {
  const taskStates = Object.entries(await project.records("freshet/claims/"));
  return new Set(
    taskStates.flatMap(([key, { state }]) => (state === "ended" ? key.split("/").slice(3).join(".") : [])),
  );
}

/** Kills a run repeatedly until it ends, and compares it with an undisturbed run. Returns the number of kills. */
export async function survivesKills(Kind, seed, layerCount) {
  const rng = seededRng(seed);
  const [undisturbed, killed] = [new Kind(layers(layerCount)), new Kind(layers(layerCount))];
  expect((await undisturbed.run("--concurrency 3")).exit).toBe(1);

  let kills = 0;
  for (let exit = 0; exit !== 1; ) {
    const ended = await endedTasks(killed);
    const before = killed.lines("started").length;
    const run = killed.startRun("--concurrency 3");
    // Some kills fall in the start-up, and the rest a random time after a random number of attempts.
    const attempts = rng.between(0, 5);
    await until(() => killed.lines("started").length >= before + attempts || run.child.exitCode !== null);
    const timer = setTimeout(() => run.child.kill("SIGKILL"), rng.between(0, attempts === 0 ? 300 : 50));
    ({ exit } = await run.ended);
    clearTimeout(timer);
    expect([1, "SIGKILL"], run.stderr).toContain(exit);
    if (exit === "SIGKILL") kills++;

    const started = () =>
      killed
        .lines("started")
        .slice(before)
        .map((line) => line.split(" "));
    await until(() => !started().some(([, ...pids]) => pids.some((pid) => isAlive(Number(pid)))));
    expect(started().filter(([name]) => ended.has(name))).toEqual([]);
  }
  expect(await results(killed)).toEqual(await results(undisturbed));
  expect(await results(undisturbed)).toHaveLength(7 * layerCount);
  return kills;
}

/** Finds the launcher among a process's children. */
export function launcherOf(parent) {
  const listed = execFileSync("ps", ["-A", "-o", "ppid=,pid=,args="], { encoding: "utf8" });
  return Number(new RegExp(`^ *${parent} +(\\d+) .*launcher\\.cjs$`, "m").exec(listed)?.[1]);
}
