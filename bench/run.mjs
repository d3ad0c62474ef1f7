// Usage: npm run bench [-- [tasks] [functions] [daemon] [keys] [plan] [state] [fleet] [workers] [page] [limits] [dbt] [--rounds N]]
import { mkdirSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

const parts = ["tasks", "functions", "daemon", "keys", "plan", "state", "fleet", "workers", "page", "limits"];
// It installs dbt, and so runs only when it is named.
const known = [...parts, "dbt"];
const { values, positionals } = parseArgs({
  options: { rounds: { type: "string", default: "5" } },
  allowPositionals: true,
});
const rounds = Number(values.rounds);
if (!Number.isInteger(rounds) || rounds < 1 || positionals.some((part) => !known.includes(part))) {
  console.error(`give any of ${known.join(", ")}, and --rounds with a whole number, 1 or more`);
  process.exit(2);
}

// Not the system's temporary folder: that is often in memory, where a sync costs nothing.
const scratch = fileURLToPath(new URL("../.cache/bench", import.meta.url));
mkdirSync(scratch, { recursive: true });

console.log(
  `Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}; medians of ${rounds} rounds`,
);
for (const part of positionals.length > 0 ? positionals : parts) {
  await (await import(`./${part}.mjs`)).measure({ rounds, scratch });
}
