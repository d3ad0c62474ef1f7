import { slots, wholeNumber } from "../arguments.js";
import type { Kit } from "../command-kit.js";

const capacity = () => import("../commands/capacity.js");

export function addOperating(kit: Kit): void {
  const { finish } = kit;
  kit
    .storeCommand("queues", "Show what waits and runs in each pool, or the tasks of one", "", "warehouse")
    .argument("[pool]", "the pool's name")
    .option("--limit <n>", "list so many tasks", wholeNumber(1), 20)
    .action(async (pool, options) => finish(await (await capacity()).queuesCommand(pool, options)));

  kit
    .storeCommand("workers", "Show the processes that are at work on the store", "")
    .action(async (options) => finish(await (await capacity()).workersCommand(options)));

  kit
    .storeCommand(
      "pool",
      "Set how many of a pool's tasks may run at once, in all processes together",
      "warehouse --limit 2",
      "warehouse --no-limit",
    )
    .argument("<name>", "the pool's name")
    .option("--limit <n>", "the store-wide limit", slots)
    .option("--no-limit", "lift it")
    .action(async (name, options) => finish(await (await capacity()).poolCommand(name, options)));

  kit
    .storeCommand("doctor", "Check the store, its durability, clocks, and work that nobody serves", "")
    .action(async (options) => finish(await (await import("../commands/doctor.js")).doctorCommand(options)));

  kit
    .storeCommand("records", "Print the stored records as JSON lines, sorted by key", "swale/assets/totals/ --watch")
    .argument("[prefix]", "the start of their keys", "")
    .option("--watch", "then print each change")
    .action(async (prefix, options) =>
      finish(await (await import("../commands/records.js")).recordsCommand(prefix, options)),
    );
}
