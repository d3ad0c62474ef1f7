// `queues`, `workers` and `pool`.

import { runLabel } from "../../core/records/store-keys.js";
import type { PoolStatus, WorkerStatus } from "../../core/statuses.js";
import { poolStatuses, setPoolLimit, workerStatuses } from "../../features/pools/pools.js";
import { type ListedTask, listTasks } from "../../features/pools/task-list.js";
import { UserError } from "../../util/errors.js";
import { clauses, didYouMean, plural, quote, someOf } from "../../util/text.js";
import { type Column, printReport } from "../output/table.js";
import { oneLine, terminal } from "../output/terminal.js";
import { commandLine, type ExitCode, type StoreOptions, withStore } from "../store.js";

const poolColumns: Column<PoolStatus>[] = [
  { title: "POOL", cell: (row) => row.pool },
  { title: "PENDING", cell: (row) => row.pending },
  { title: "SCHEDULED", cell: (row) => row.scheduled },
  { title: "RUNNING", cell: (row) => row.running },
  { title: "SLOTS", cell: (row) => row.slots },
  { title: "LIMIT", cell: (row) => row.limit },
];

const taskColumns: Column<ListedTask>[] = [
  { title: "RUN", cell: runLabel },
  {
    title: "NODE",
    cell: ({ node, member, count }) =>
      count > 1 ? `${node} (${count} members)` : member === undefined ? node : `${node}[${member}]`,
  },
  { title: "STATE", cell: (row) => row.state },
  { title: "ATTEMPTS", cell: (row) => row.attempts },
  { title: "SINCE", cell: (row) => row.since },
  { title: "UNTIL", cell: (row) => row.until },
  { title: "WORKER", cell: (row) => row.worker },
  {
    title: "WAITS FOR",
    cell: ({ waits_for, behind = [] }) =>
      behind.length > 0 ? `${waits_for}, behind ${someOf(behind.map(runLabel))}` : waits_for,
  },
];

const workerColumns: Column<WorkerStatus>[] = [
  { title: "WORKER", cell: (row) => row.id },
  { title: "ROLE", cell: (row) => row.role },
  { title: "STATE", cell: (row) => row.state },
  { title: "HOST", cell: (row) => row.host },
  { title: "PID", cell: (row) => row.pid },
  { title: "RUNNING", cell: (row) => row.running },
  { title: "STARTED", cell: (row) => row.started_at },
  {
    title: "SLOTS",
    cell: ({ concurrency, pools = {} }) =>
      concurrency && [concurrency, ...Object.entries(pools).map((pool) => pool.join("="))].join(" "),
  },
];

function unknownPool(name: string, pools: readonly PoolStatus[]): string {
  const names = pools.map(({ pool }) => pool);
  const others = names.length > 0 && `the pools are ${someOf(names, 8)}`;
  return clauses(`no published graph or active run has a pool ${quote(name)}`, didYouMean(name, names) ?? others);
}

export function queuesCommand(name: string | undefined, options: StoreOptions & { limit: number }): Promise<ExitCode> {
  return withStore(options, false, async (app) => {
    const pools = await poolStatuses(app);
    if (name === undefined) {
      printReport(options, poolColumns, pools);
      const busy = pools.find(({ pending, scheduled }) => pending + scheduled > 0);
      if (busy && !options.json)
        terminal.note(`to see which tasks wait, and why:\n  ${commandLine(options, "queues", busy.pool)}`);
    } else {
      // swale puts this prefix before the name of a pool's queue.
      const status = [name, name.replace(/^swale-pool-/, "")].flatMap((each) =>
        pools.filter(({ pool }) => pool === each),
      )[0];
      if (!status) throw new UserError(unknownPool(name, pools));
      const { items, more } = await listTasks(app, { pool: status.pool, limit: options.limit });
      printReport(options, taskColumns, items);
      if (more > 0) terminal.note(`and ${more} more; --limit shows them`);
    }
    return 0;
  });
}

export function workersCommand(options: StoreOptions): Promise<ExitCode> {
  return withStore(options, false, async (app) => {
    const workers = await workerStatuses(app);
    printReport(options, workerColumns, workers);
    if (workers.length === 0)
      terminal.note(`no process is at work on this store; to start one:\n  ${commandLine(options, "daemon")}`);
    return 0;
  });
}

/** Sets a pool's limit, or shows the pool if no flag is given. `limit` is false for `--no-limit`. */
export function poolCommand(name: string, options: StoreOptions & { limit?: number | false }): Promise<ExitCode> {
  return withStore(options, false, async (app) => {
    const pools = await poolStatuses(app);
    const status = pools.find(({ pool }) => pool === name);
    if (options.limit === undefined) {
      if (!status) throw new UserError(unknownPool(name, pools));
      printReport(options, poolColumns, [status]);
      return 0;
    }
    const limit = options.limit === false ? undefined : options.limit;
    const { id } = await setPoolLimit(app, name, limit);
    if (options.json) terminal.json({ request: id, pool: name, limit });
    else
      terminal.print(
        `${oneLine(name)}: ${limit === undefined ? "no store-wide limit" : `at most ${plural(limit, "task")} at a time`}`,
      );
    if (!status) terminal.warn(unknownPool(name, pools));
    else if (status.running > (limit ?? Infinity)) terminal.note(`the ${status.running} that are running go on`);
    return 0;
  });
}
