// Declares each self-contained option of nodes and graphs once, with its TOML name, type, default and description.
// `Node`, `Graph`, the JSON Schema and the camelCase names in TypeScript graphs all follow from that.
import { quote } from "../../util/text.js";
import { limits } from "../limits.js";
import { queueOf } from "../pools/queues.js";
import type { Table } from "./table.js";

const triggerRules = ["all_succeeded", "all_done", "one_failed"] as const;
const triggers = ["sources", "any_source", "keys"] as const;

/** Reads the options that decide when a node runs and when it is stale. */
export const readRunOptions = (table: Table) => ({
  readsEnv: readVariableNames(table, "reads_env", "More environment variables whose changes make the node stale."),
  ignoreEnv: readIgnoreEnv(table),
  cutoff: table.boolean("cutoff", "Keeps downstream nodes fresh when a rerun gives the same result.") ?? false,
  freshWithinMs: table.duration("fresh_within", "The asset is late when its newest data is older than this.")?.ms,
  rule: table.keyword("trigger_rule", triggerRules, 'When a task runs. Default: "all_succeeded".') ?? "all_succeeded",
  once: table.boolean("once", "After a success, the node reruns only when a command names it.") ?? false,
  branchable: readBranchable(table),
  inBackfills: table.boolean("in_backfills", "With false, backfills skip the node.") ?? true,
  batch: table.integer("batch", 1, limits.batch, "The most adjacent partitions that one task processes."),
  partitionBy: table.string("partition_by", "The column by which the table of a batch is split into partitions."),
  rearms: table.boolean("rearm", "Reruns a handler whenever an upstream has a newer result.") ?? false,
});

/** Reads the options that decide how a node's tasks are queued and retried. */
export const readTaskOptions = (table: Table) => ({
  ...readPool(table),
  priority: table.integer("priority", -limits.priority, limits.priority, "Higher starts first. Default: 0.") ?? 0,
  retry: Object.assign(readRetries(table), {
    firstDelayMs: table.duration("retry_delay", 'The delay before the first retry. Default: "1s".')?.ms ?? 1000,
  }),
});

/** Reads the options of an asset that is a table. */
export const readTableOptions = (table: Table) => ({
  keepMs: table.duration("keep", "Lets --retention remove the tables of partitions that are older than this.")?.ms,
  unique: readList(table, "unique", "Adds a check that no two rows have the same values in these columns."),
  notNull: readList(table, "not_null", "Adds a check that these columns hold no null."),
});

export const readGraphOptions = (table: Table) => ({
  maxActiveRuns: table.integer("max_active_runs", 1, limits.activeRuns, "The most runs that may have tasks at once."),
  files: readFiles(table),
  trigger: table.keyword("trigger", triggers, "Starts a run once all its sources exist, or any, or its key appears."),
  refresh: table.boolean("refresh", "Reruns the nodes that become stale when a source changes.") ?? false,
  debounce: table.duration("debounce", "How long sources must stay unchanged before a trigger or a refresh acts."),
  catchupMs: table.duration("catchup", 'How far back the daemon runs missed ticks, such as "7d".')?.ms,
  interpreter: table.string(
    "python",
    "The interpreter of Python functions: a command, a path or a virtual environment.",
  ),
  secrets: readList(table, "secrets", 'More environment variables to mask. "!NAME" marks one as not secret.'),
});

export type NodeOptions = Readonly<
  ReturnType<typeof readRunOptions> & ReturnType<typeof readTaskOptions> & ReturnType<typeof readTableOptions>
>;
export type GraphSettings = Readonly<ReturnType<typeof readGraphOptions>>;

export const camelCase = (name: string): string => name.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());

// `[defaults]` accepts the next four too.
export const readBranchable = (table: Table): boolean | undefined =>
  table.boolean("branchable", "Lets the node run on a branch, since it writes nothing that production uses.");

const inDefaultPool = { pool: "default", pools: ["default"] as readonly string[], queue: "default" };

/** `pool` is the first of the node's `pools`, which decides which processes run its tasks. They wait in `queue`. */
export function readPool(table: Table): typeof inDefaultPool {
  const about = 'The pool whose slots the tasks use, or a list of pools. Default: "default".';
  const given = table.raw("pool", about);
  if (given === undefined) return inDefaultPool;
  const pools = Array.isArray(given)
    ? [...new Set(readList(table, "pool", about))]
    : [table.string("pool", about) ?? ""];
  if (Array.isArray(given) && (given.length === 0 || pools.length > limits.poolsOfNode))
    table.report(["pool"], `"pool" must name from 1 to ${limits.poolsOfNode} pools, and names ${pools.length}`);
  return { pool: pools[0] ?? "", pools, queue: queueOf(pools) };
}

export const readRetries = (table: Table) => ({
  retries: table.integer("retries", 0, limits.retries, "The number of attempts after the first. Default: 0.") ?? 0,
  on: table.keyword("retry_on", ["transient", "any"], '"any" also retries errors such as exit 1.') ?? "transient",
});

export const readIgnoreEnv = (table: Table): readonly string[] =>
  readVariableNames(table, "ignore_env", "Environment variables whose changes do not make a node stale.");

const none = [] as const;

const readList = (table: Table, key: string, about: string): readonly string[] =>
  table.strings(key, about)?.filter((item) => item !== undefined) ?? none;

function readVariableNames(table: Table, key: string, about: string): readonly string[] {
  const names = table.strings(key, about)?.flatMap((name, position) => {
    if (name === undefined || /^[^\s=\0${}]+$/.test(name)) return name ?? [];
    const hint = 'write the name alone, as in "REGION"';
    return table.report([key, position], `${quote(name)} cannot be the name of a variable`, hint) ?? [];
  });
  return names ?? none;
}

function readFiles(table: Table): readonly string[] {
  const patterns = table.strings("files", "Patterns of the files that publish ships.") ?? [];
  if (patterns.length > 0 && patterns.every((pattern) => pattern?.startsWith("!")))
    table.report(["files"], '"files" only leaves files out', 'name some to ship first, as in "tasks/**"');
  return patterns.flatMap((pattern, position) => {
    if (pattern === undefined || !/^!?(\/|~|$)|(^!?|[/{,])\.\.([/},]|$)/.test(pattern)) return pattern ?? [];
    const hint = 'a pattern starts from there, as in "tasks/**"; move or link other files into it';
    return table.report(["files", position], `"files" ${quote(pattern)} is not within the graph's folder`, hint) ?? [];
  });
}
