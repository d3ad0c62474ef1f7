import { poolStatuses, setPoolLimit } from "../../features/pools/pools.js";
import { UserError } from "../../util/errors.js";
import { plural } from "../../util/text.js";
import { defineCommand, storeUsage } from "../command.js";
import { slots } from "../options.js";
import { printReport } from "../output/table.js";
import { oneLine, terminal } from "../output/terminal.js";
import { withStore } from "../store.js";
import { poolColumns, unknownPool } from "./queues.js";

export default defineCommand({
  details: "Without a flag, this shows the pool and its limit.",
  examples: ["warehouse --limit 2", "warehouse --no-limit"],
  usage: () =>
    storeUsage()
      .argument("<name>", "the pool's name")
      .option("--limit <n>", "set the limit", slots)
      .option("--no-limit", "remove the limit"),
  run: (name, flags) =>
    withStore(flags, async (app) => {
      const pools = await poolStatuses(app);
      const status = pools.find(({ pool }) => pool === name);
      if (flags.limit === undefined) {
        if (!status) throw new UserError(unknownPool(name, pools));
        return printReport(flags, poolColumns, [status]);
      }
      const limit = flags.limit || undefined;
      const { id } = await setPoolLimit(app, name, limit);
      if (flags.json) terminal.json({ request: id, pool: name, limit });
      else
        terminal.print(
          `${oneLine(name)}: ${limit === undefined ? "no store-wide limit" : `at most ${plural(limit, "task")} at a time`}`,
        );
      if (!status) terminal.warn(unknownPool(name, pools));
      else if (status.running > (limit ?? Infinity)) terminal.note(`the ${status.running} that are running continue`);
    }),
});
