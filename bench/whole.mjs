// Measures whether a backfill's cost for each partition grows with their number, while a source with `all` follows it.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freshet, withDaemon } from "./daemon-process.mjs";
import { figure, median, printTable, printTargets } from "./report.mjs";
import { inNewFolder } from "./timing.mjs";

const sizes = [365, 3650];
const debounceMs = 1000;
const cases = [
  { title: "with refresh", options: { refresh: true }, idleMs: 0 },
  { title: "with refresh and debounce", options: { refresh: true, debounce: `${debounceMs}ms` }, idleMs: debounceMs },
];

const days = `import { graph } from "freshet";
export default graph({ name: "days", partition: "daily", vars: { amount: 1 } }).asset("day", ({ vars }) => vars.amount);`;

/** Each task logs its sum and its time. */
const mart = (options) => `import { appendFileSync } from "node:fs";
import { graph } from "freshet";
export default graph(${JSON.stringify({ name: "mart", ...options })})
  .source("day", { all: true })
  .asset("total", { consumes: ["day"] }, ({ inputs }) => {
    const sum = inputs.day.reduce((all, amount) => all + amount, 0);
    appendFileSync("sums", JSON.stringify({ sum, atMs: Date.now() }) + "\\n");
    return sum;
  });`;

/** Waits for a sum, and returns all that were logged. */
async function untilSum(folder, wanted) {
  const file = join(folder, "sums");
  for (const deadline = Date.now() + 600_000; Date.now() < deadline; await sleep(100)) {
    const sums = (existsSync(file) ? readFileSync(file, "utf8") : "").split("\n").slice(0, -1).map(JSON.parse);
    if (sums.at(-1)?.sum === wanted) return sums;
  }
  throw new Error(`the total never became ${wanted}`);
}

/** Times a backfill that remakes every day, from its request until the total has all the new values. */
function remake(folder, size, options) {
  mkdirSync(folder);
  writeFileSync(join(folder, "days.ts"), days);
  writeFileSync(join(folder, "mart.ts"), mart(options));
  const last = new Date(Date.UTC(2010, 0, size)).toISOString().slice(0, 10);
  const range = ["--from", "2010-01-01", "--to", last];
  freshet(folder, "publish", "days.ts", "mart.ts");
  return withDaemon(folder, async (_, logs) => {
    freshet(folder, "backfill", "days", ...range);
    await logs("run_settled", size);
    freshet(folder, "start", "mart", "none");
    await untilSum(folder, size);
    await logs("run_settled", size + 1);
    freshet(folder, "backfill", "days", ...range, "--all", "--var", "amount=2");
    const sums = await untilSum(folder, 2 * size);
    const backfills = freshet(folder, "records", "freshet/backfills/").trim().split("\n").map(JSON.parse);
    const requestedMs = Math.max(...backfills.map(({ value }) => value.requested_at_ms));
    return { ms: sums.at(-1).atMs - requestedMs, refreshes: sums.length - 1 };
  });
}

export async function measure({ rounds, only, scratch }) {
  const [rows, targets] = [[["a total of all days", "days", "ms for each day", "refreshes"]], []];
  for (const { title, options, idleMs } of cases.filter(({ title }) => only.test(title))) {
    const taken = sizes.map(() => []);
    for (let round = 1; round <= rounds; round++) {
      console.error(`whole, ${title}: round ${round} of ${rounds}`);
      for (const [at, size] of sizes.entries())
        taken[at].push(await inNewFolder(scratch, (folder) => remake(join(folder, "project"), size, options)));
    }
    // The last wait is the same for both sizes, and would make the small one look slow.
    const each = sizes.map((size, at) => median(taken[at].map(({ ms }) => (ms - idleMs) / size)));
    for (const [at, size] of sizes.entries())
      rows.push([title, size, figure(each[at]), median(taken[at].map(({ refreshes }) => refreshes))]);
    targets.push([`one of 3,650 days against one of 365, ${title}`, each[1] / each[0], { most: 1.3 }]);
  }
  printTable(rows);
  printTargets(targets);
}
