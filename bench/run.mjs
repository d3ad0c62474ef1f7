// Usage: npm run bench [-- [PART…] [--rounds N] [--peers] [--only PATTERN] [--chart FILE]]
// --peers and --chart are for the part `tasks`. --only picks its sides, or the cases of other parts, by title.
import { mkdirSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

const usual = ["tasks", "start", "scale", "history"];
const known = [
  ...usual,
  "python",
  "tables",
  "branches",
  "object-store",
  "daemon",
  "keys",
  "whole",
  "plan",
  "hashing",
  "state",
  "workers",
  "rates",
  "web-ui",
  "limits",
  "dbt",
];

function readFlags() {
  const text = { type: "string" };
  try {
    const options = { rounds: { ...text, default: "5" }, peers: { type: "boolean" }, only: text, chart: text };
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    if (!/^[1-9]\d*$/.test(values.rounds)) throw new Error("--rounds takes a whole number, 1 or more");
    if (positionals.some((part) => !known.includes(part))) throw new Error(`the parts are ${known.join(", ")}`);
    const only = new RegExp(values.only ?? "", "i");
    return { ...values, only, rounds: Number(values.rounds), parts: positionals.length > 0 ? positionals : usual };
  } catch (error) {
    console.error(error.message);
    process.exit(2);
  }
}

const { parts, ...options } = readFlags();
// Not the system's temporary folder: that is often in memory, where a sync costs nothing.
const scratch = fileURLToPath(new URL("../.cache/bench", import.meta.url));
mkdirSync(scratch, { recursive: true });
// So that servers are stopped.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));

console.log(
  `Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}; medians of ${options.rounds} rounds`,
);
for (const part of parts) await (await import(`./${part}.mjs`)).measure({ ...options, scratch });
