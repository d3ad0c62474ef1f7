import { poolStatuses, setPoolLimit } from "../../features/pools/pools.js";
import { readPoolRules } from "../../storage/records/pool-rules.js";
import { UserError } from "../../util/errors.js";
import { plural } from "../../util/text.js";
import { defineCommand, storeUsage } from "../command.js";
import { slots } from "../options.js";
import { printReport } from "../output/table.js";
import { oneLine, terminal } from "../output/terminal.js";
import { withStore } from "../store.js";
import { poolColumns, unknownPool } from "./queues.js";

export default defineCommand({
  details:
    "Without a flag, this shows the pool, with its limit and rate. If a graph declares a limit too, the lower one holds.",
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
      const { declaredLimit } = (await readPoolRules(app.records)).termsOf(name);
      const holds = (declaredLimit ?? Infinity) < (limit ?? Infinity) ? declaredLimit : limit;
      if (flags.json) terminal.json({ request: id, pool: name, limit });
      else
        terminal.print(
          `${oneLine(name)}: ${holds === undefined ? "no store-wide limit" : `at most ${plural(holds, "task")} at a time`}`,
        );
      if (holds !== limit) terminal.note(`a published graph declares the limit ${holds}; change it there to raise it`);
      if (!status) terminal.warn(unknownPool(name, pools));
      else if (status.running > (limit ?? Infinity)) terminal.note(`the ${status.running} that are running continue`);
    }),
});
