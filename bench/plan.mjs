// What `plan` costs over a year of a large graph, against a program that only reads and parses the same records.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { driverPath } from "../scripts/sqlite-driver.mjs";
import { median, printTargets } from "./report.mjs";

const command = fileURLToPath(new URL("../dist/freshet.cjs", import.meta.url));
const [nodes, partitions] = [100, 365];
const range = ["--from", "2025-01-01", "--to", "2025-12-31"];

const reader = `
const db = new (require(${JSON.stringify(driverPath)}))("store/freshet.db");
const rows = db.prepare("SELECT value FROM entries WHERE bucket = 'freshet_records' AND key BETWEEN 'swale.assets.' AND 'swale.assets.~'");
let count = 0;
for (const value of rows.pluck().iterate()) if (JSON.parse(value).status === "succeeded") count++;
console.log(count);`;

/** A preload that records each SQL file that is read. */
const counter = `
const fs = require("node:fs"), read = fs.readFileSync;
fs.readFileSync = (path, options) => (/sql$/.test(path) && fs.appendFileSync("opened", path + "\\n"), read(path, options));
require("node:module").syncBuiltinESMExports();`;

function writeProject(folder) {
  mkdirSync(join(folder, "sql"));
  const calls = Array.from({ length: nodes }, (_, i) => {
    writeFileSync(join(folder, `sql/n${i}.sql`), `select ${i}`);
    const options = { consumes: i > 0 ? [`n${i >> 1}`] : [], reads: [`sql/n${i}.sql`, "sql/shared.sql"] };
    return `[[node]]\nname = "n${i}"\nproduces = "n${i}"\nconsumes = ${JSON.stringify(options.consumes)}\nreads = ${JSON.stringify(options.reads)}\noperator = "subprocess"\n[node.params]\nargv = ["true"]\n`;
  });
  writeFileSync(join(folder, "sql/shared.sql"), "select 0");
  writeFileSync(join(folder, "graph.toml"), ['[graph]\nname = "g"\npartition = "daily"\n', ...calls].join("\n"));
  writeFileSync(join(folder, "reader.cjs"), reader);
  writeFileSync(join(folder, "counter.cjs"), counter);
}

export function measure({ rounds, scratch }) {
  const folder = mkdtempSync(join(scratch, "plan-"));
  const options = {
    cwd: folder,
    env: { PATH: process.env.PATH, FRESHET_STORE: "store" },
    encoding: "utf8",
    maxBuffer: 1e9,
  };
  const node = (...args) => execFileSync(process.execPath, args, options);
  const timed = (args, isRight) => {
    const began = performance.now();
    if (!isRight(node(...args))) throw new Error(`${args.join(" ")} gave a wrong answer`);
    return performance.now() - began;
  };
  try {
    writeProject(folder);
    node(command, "publish", "graph.toml");
    // A mark has the fingerprint of a real task, and is quicker to come by.
    node(command, "mark", "g", ...range, "--json");
    // The last node has no dependents, so one is stale in each partition.
    writeFileSync(join(folder, `sql/n${nodes - 1}.sql`), "select 'edited'");
    const plan = [command, "plan", "graph.toml", ...range, "--json"];
    const taken = { plan: [], read: [] };
    for (let round = 0; round < rounds; round++) {
      taken.plan.push(timed(plan, (text) => text.split("\n").length === partitions + 1));
      taken.read.push(timed(["reader.cjs"], (text) => Number(text) === nodes * partitions));
    }
    node("-r", "./counter.cjs", ...plan);
    const opened = readFileSync(join(folder, "opened"), "utf8").trimEnd().split("\n");
    if (new Set(opened).size !== nodes + 1) throw new Error(`plan hashed ${new Set(opened).size} files`);
    const [planMs, readMs] = [median(taken.plan), median(taken.read)];
    printTargets([
      [
        `plan, in ${planMs.toFixed(0)} ms, against ${readMs.toFixed(0)} ms to read and parse its records`,
        planMs / readMs,
        { most: 3 },
      ],
      ["times that each file is hashed", opened.length / (nodes + 1), { most: 1 }],
    ]);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
