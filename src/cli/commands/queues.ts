import { runLabel } from "../../core/records/store-keys.js";
import type { PoolStatus } from "../../core/statuses.js";
import { poolStatuses } from "../../features/pools/pools.js";
import { type ListedTask, listTasks } from "../../features/pools/task-list.js";
import { UserError } from "../../util/errors.js";
import { clauses, didYouMean, quote, someOf } from "../../util/text.js";
import { defineCommand, storeUsage } from "../command.js";
import { wholeNumber } from "../options.js";
import { type Column, printReport } from "../output/table.js";
import { terminal } from "../output/terminal.js";
import { commandLine, withStore } from "../store.js";

export const poolColumns: Column<PoolStatus>[] = ["pool", "pending", "scheduled", "running", "slots", "limit", "rate"];

const taskColumns: Column<ListedTask>[] = [
  { title: "RUN", cell: runLabel },
  {
    title: "NODE",
    cell: ({ node, member, count }) =>
      count > 1 ? `${node} (${count} members)` : member === undefined ? node : `${node}[${member}]`,
  },
  "state",
  "attempts",
  "since",
  "until",
  "worker",
  {
    title: "WAITS FOR",
    cell: ({ waits_for, behind = [] }) =>
      behind.length > 0 ? `${waits_for}, behind ${someOf(behind.map(runLabel))}` : waits_for,
  },
];

export function unknownPool(name: string, pools: readonly PoolStatus[]): string {
  const names = pools.map(({ pool }) => pool);
  const others = names.length > 0 && `the pools are ${someOf(names, 8)}`;
  return clauses(`no published graph or active run has a pool ${quote(name)}`, didYouMean(name, names) ?? others);
}

export default defineCommand({
  examples: ["", "warehouse"],
  usage: () =>
    storeUsage()
      .argument("[pool]", "list this pool's tasks, and what each is waiting for")
      .option("--limit <n>", "how many tasks to list", wholeNumber(1), 20),
  run: (name, flags) =>
    withStore(flags, async (app) => {
      const pools = await poolStatuses(app);
      if (name === undefined) {
        printReport(flags, poolColumns, pools);
        const busy = pools.find(({ pending, scheduled }) => pending + scheduled > 0);
        if (busy && !flags.json)
          terminal.note(`to see which tasks wait, and why:\n  ${commandLine(flags, "queues", busy.pool)}`);
      } else {
        // swale puts this prefix before the name of a pool's queue.
        const status = [name, name.replace(/^swale-pool-/, "")].flatMap((each) =>
          pools.filter(({ pool }) => pool === each),
        )[0];
        if (!status) throw new UserError(unknownPool(name, pools));
        const { items, more } = await listTasks(app, { pool: status.pool, limit: flags.limit });
        printReport(flags, taskColumns, items);
        if (more > 0) terminal.note(`and ${more} more; --limit shows them`);
      }
    }),
});
