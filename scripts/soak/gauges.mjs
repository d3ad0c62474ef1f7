// What a daemon, its children and its store take up. Linux only.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { family, ownMb } from "../../bench/memory.mjs";
import { Database } from "../sqlite-driver.mjs";

function unlessGone(look) {
  try {
    return look();
  } catch (error) {
    if (["ENOENT", "ESRCH", "EACCES"].includes(error.code)) return undefined;
    throw error;
  }
}

const procFile = (pid, name) => unlessGone(() => readFileSync(`/proc/${pid}/${name}`, "utf8")) ?? "";
const descriptors = (pid) => unlessGone(() => readdirSync(`/proc/${pid}/fd`).length) ?? 0;

/** Measures the daemon and its children. Runners come and go with the load, so the largest stands for them. */
export function processGauges(daemon) {
  const pids = family(daemon);
  const running = (file) => pids.filter((pid) => procFile(pid, "cmdline").includes(file));
  const [launchers, runners] = [running("launcher.cjs"), running("runner.js")];
  const most = (some, measure) => Math.max(0, ...some.map(measure));
  return {
    daemonMb: ownMb(daemon),
    launcherMb: most(launchers, ownMb),
    runnerMb: most(runners, ownMb),
    daemonDescriptors: descriptors(daemon),
    launcherDescriptors: most(launchers, descriptors),
    runnerDescriptors: most(runners, descriptors),
    processes: pids.length,
  };
}

/** Returns the CPU time of a process and all that it started, living or not. */
export const cpuSeconds = (pid) =>
  family(pid)
    .flatMap((each) =>
      procFile(each, "stat")
        .replace(/^.*\) /s, "")
        .split(" ")
        .slice(11, 15),
    )
    .reduce((sum, ticks) => sum + ticks / 100, 0);

/** Measures the store. The record that an expired run leaves by design is not counted, nor is its key in the index. */
export function storeGauges(folder) {
  const db = new Database(join(folder, "freshet.db"), { readonly: true });
  try {
    const { rows, expired, expiredBytes } = db
      .prepare(
        `SELECT (SELECT count(*) FROM entries) + (SELECT count(*) FROM blobs) + (SELECT count(*) FROM logs) AS rows,
           count(*) AS expired, total(2 * length(bucket || key) + length(value)) AS expiredBytes
         FROM entries WHERE key LIKE 'swale.runs.%' AND value ->> 'state' = 'expired'`,
      )
      .get();
    const sizes = readdirSync(folder).map((name) => unlessGone(() => statSync(join(folder, name)).size) ?? 0);
    return { storeMb: (sizes.reduce((sum, size) => sum + size) - expiredBytes) / 1e6, storeRows: rows - expired };
  } finally {
    db.close();
  }
}
