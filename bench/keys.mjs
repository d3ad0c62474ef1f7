// Measures whether a tick's cost per run grows with the number of partition keys, and how it delays another graph.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freshet, withDaemon } from "./daemon-process.mjs";
import { median, printTable, printTargets } from "./report.mjs";

const sizes = [500, 5000];

/** A chain that lasts longer than the tick. Each step records when it started. */
const neighbour = `import { appendFileSync } from "node:fs";
import { graph } from "freshet";
let chain = graph({ name: "neighbour" });
const step = async () => {
  appendFileSync("starts", Date.now() + "\\n");
  await new Promise((resolve) => setTimeout(resolve, 20));
};
for (let i = 0; i < 3000; i++) chain = chain.task("n" + i, { after: i > 0 ? ["n" + (i - 1)] : [] }, step);
export default chain;`;

function publishKeyed(folder, name, size) {
  const keys = Array.from({ length: size }, (_, i) => `k${i}`);
  const options = { name, partition: "daily", schedule: "@daily", catchup: "1d", keys };
  writeFileSync(
    join(folder, `${name}.ts`),
    `import { graph } from "freshet";\nexport default graph(${JSON.stringify(options)}).asset("${name}", () => 1);`,
  );
  freshet(folder, "publish", `${name}.ts`);
}

/** Times one tick, from the first run's request until the last run has finished. */
function fire(folder, size, beside) {
  mkdirSync(folder);
  // A tick that starts the runners first, so that the small one is not charged for that.
  publishKeyed(folder, "warm", 1);
  return withDaemon(folder, async (_, logs) => {
    await logs("run_settled");
    await beside?.();
    publishKeyed(folder, "keyed", size);
    await logs("run_settled", 1 + size);
    const lines = freshet(folder, "records", "swale/runs/keyed/").trim().split("\n");
    const runs = lines.map((line) => JSON.parse(line).value).filter(({ state }) => state === "complete");
    if (runs.length !== size) throw new Error(`the tick completed ${runs.length} of ${size} runs`);
    return {
      from: Math.min(...runs.map((run) => run.requested_at_ms)),
      to: Math.max(...runs.map((run) => run.settled_at_ms)),
    };
  });
}

async function longestGapMs(folder, size) {
  const { from, to } = await fire(folder, size, async () => {
    writeFileSync(join(folder, "neighbour.ts"), neighbour);
    freshet(folder, "publish", "neighbour.ts");
    freshet(folder, "start", "neighbour", "none");
    await sleep(1000);
  });
  const starts = readFileSync(join(folder, "starts"), "utf8").trim().split("\n").map(Number);
  const during = [from, ...starts.filter((ms) => ms > from && ms < to), to];
  return Math.max(...during.slice(1).map((ms, i) => ms - during[i]));
}

export async function measure({ rounds, scratch }) {
  const root = mkdtempSync(join(scratch, "keys-"));
  try {
    const taken = { 500: [], 5000: [], gaps: [] };
    for (let round = 1; round <= rounds; round++) {
      console.error(`keys: round ${round} of ${rounds}`);
      for (const size of sizes) {
        const { from, to } = await fire(join(root, `${size}-${round}`), size);
        taken[size].push((to - from) / size);
      }
      taken.gaps.push(await longestGapMs(join(root, `beside-${round}`), 5000));
    }
    printTable([
      ["a tick for", "ms for each run"],
      ...sizes.map((size) => [`${size} keys`, median(taken[size]).toFixed(2)]),
    ]);
    printTargets([
      ["a run of a tick for 5,000 keys, against one for 500", median(taken[5000]) / median(taken[500]), { most: 1 }],
      ["seconds between two steps of another graph meanwhile, at worst", Math.max(...taken.gaps) / 1000, { most: 1 }],
    ]);
  } finally {
    rmSync(root, { recursive: true });
  }
}
