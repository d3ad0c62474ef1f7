// Builds and parses all store keys and blob names. Users see `/` where a store key has `.`. The stored words are fixed:
// `claims` holds task states, `pulses` heartbeats, and `pages` the addresses of web UIs. Keys hold the ids of nodes
// and assets, and never their names.

import type { Node } from "../graph/graph.js";
import { shownPartition } from "../partitions/partition-keys.js";
import { partitionFromStored, storedPartition } from "../partitions/stored-partition.js";
import { sha256 } from "../runs/ids.js";
import type { NodeRecord, ResultId, RunName } from "./records.js";

/** One node of a run, or one member of it. */
export interface TaskName {
  /** The node's id. */
  readonly node: string;
  readonly member?: number;
}

const taskPart = ({ node, member }: TaskName): string => (member === undefined ? node : `${node}.${member}`);

/** Hashes a pool's name unless it is plain, since the name may be any text. */
const poolPart = (pool: string): string => (/^[\w-]{1,64}$/.test(pool) ? pool : `=${sha256(pool).slice(0, 32)}`);

const runPart = ({ graph, partition }: RunName): string => `${graph}.${storedPartition(partition)}`;

const assetKey = (asset: string, partition: string): string => `swale.assets.${asset}.${storedPartition(partition)}`;

const resultPrefix = "freshet.history.";

/** Returns a result's id. `asset` is given for the result of one asset of a node with several. */
export function resultId(result: Pick<NodeRecord, "run" | "node" | "rerun" | "amendment">, asset?: string): ResultId {
  const { run, node, rerun, amendment = 0 } = result;
  const rest = asset !== undefined ? `.${amendment}.${asset}` : amendment > 0 ? `.${amendment}` : "";
  return `${run}.${node}.${rerun}${rest}` as ResultId;
}

/** Returns the id of the result that was read at a store key. */
export function resultIdAt(key: string, result: NodeRecord): ResultId {
  if (key.startsWith(resultPrefix)) return key.slice(resultPrefix.length) as ResultId;
  return resultId(result, result.part && key.split(".")[2]);
}

export const storeKeys = {
  graph: (graph: string) => `swale.graphs.${graph}`,
  run: (run: RunName) => `swale.runs.${runPart(run)}`,
  record: (run: RunName, node: Pick<Node, "id" | "assetId">) =>
    node.assetId === undefined ? `swale.tasks.${runPart(run)}.${node.id}` : assetKey(node.assetId, run.partition),
  asset: assetKey,
  request: (id: string) => `swale.requests.${id}`,
  owner: (asset: string) => `freshet.owners.${asset}`,
  open: (run: RunName, revision: number) => `freshet.open.${runPart(run)}.${revision}`,
  taskState: (runId: string, task: TaskName) => `freshet.claims.${runId}.${taskPart(task)}`,
  /** Where a result lies once its head has moved off it. */
  result: (id: ResultId) => `${resultPrefix}${id}`,
  epoch: (runId: string, epoch: number) => `freshet.epochs.${runId}.${epoch}`,
  published: (graph: string, hash: string) => `freshet.published.${graph}.${hash}`,
  cursor: (graph: string) => `freshet.cursors.${graph}`,
  waiting: (run: RunName) => `freshet.waiting.${runPart(run)}`,
  provisional: (run: RunName) => `freshet.provisional.${runPart(run)}`,
  keysAt: (graph: string, time: string) => `freshet.keys.${graph}.${time}`,
  delivery: (notice: string, alert: number) => `freshet.deliveries.${notice}.${alert}`,
  alertedRun: (runId: string) => `freshet.alerted.runs.${runId}`,
  alertedAsset: (asset: string) => `freshet.alerted.assets.${asset}`,
  backfill: (id: string) => `freshet.backfills.${id}`,
  pool: (pool: string) => `freshet.pools.${poolPart(pool)}`,
  token: (id: string) => `freshet.tokens.${id}`,
  expiring: (runId: string) => `freshet.expiring.${runId}`,
  baseline: (graph: string) => `freshet.baselines.${graph}`,
  graphNames: "freshet.graph_names",
  nodeNames: (graph: string) => `freshet.names.${graph}`,
  assetNames: "freshet.asset_names",
  variables: "freshet.variables",
  retention: "freshet.retention",
  once: "freshet.once",
  tables: "freshet.tables",
  branch: (name: string) => `freshet.branches.${name}`,
  promotion: "freshet.promotion",
  /** The format record. Every release's command checks this store key before it uses a store. */
  format: "freshet.restoring",
  /** A pool's record that is null, at which the engines of an older freshet stop. No pool's name gives this key. */
  engineStop: "freshet.pools.=format",
  daemonLease: "daemon",
  signIn: (id: string) => `sign_ins.${id}`,
  webUi: (id: string) => `pages.${id}`,
  queue: (pool: string) => `queues.${poolPart(pool)}`,
  /** The key that is written to test whether the store accepts writes. */
  probe: "probe",
  /** A pool's lease, by number, or a position in the queue for one, by the waiting worker's id. */
  poolLease: (pool: string, which: number | string) =>
    `slots.${poolPart(pool)}.${typeof which === "number" ? which : `wait-${which}`}`,
  /** The line for a pool's rate, or some spent turns. No pool's name gives `=rate`. */
  rate: (pool: string, which: string) => `slots.=rate.${poolPart(pool)}.${which}`,
  /** A dbt table's record. It lies below `slots`, which every worker may write, and deeper than any pool's lease. */
  dbtTable: (warehouse: string, id: string) => `slots.dbt.${warehouse}.tables.${sha256(id).slice(0, 16)}`,
  dbtLock: (warehouse: string) => `slots.dbt.${warehouse}.lock`,
  permits: (graph: string) => `permits.${graph}`,
  runIndex: "index.runs",
  runRemoved: "index.removed",
  heartbeat: (worker: string) => `pulses.${worker}`,
  runLease: (run: RunName) => `runs.${runPart(run)}`,
} as const;

export const keyPatterns = {
  graphs: "swale.graphs.*",
  owners: "freshet.owners.*",
  runs: (graph = "*") => `swale.runs.${graph}.*`,
  open: ({ graph = "*", partition = "*" }: Partial<RunName> = {}) =>
    `freshet.open.${graph}.${storedPartition(partition)}.*`,
  taskStates: (runId: string) => `freshet.claims.${runId}.**`,
  history: (runId: string) => `${resultPrefix}${runId}.**`,
  amendments: (id: ResultId) => `${resultPrefix}${id}.*`,
  epochs: (runId: string) => `freshet.epochs.${runId}.*`,
  asset: (asset: string) => `swale.assets.${asset}.*`,
  requests: "swale.requests.*",
  published: "freshet.published.*.*",
  publishedOf: (graph: string) => `freshet.published.${graph}.*`,
  waiting: "freshet.waiting.*.*",
  provisional: (graph: string) => `freshet.provisional.${graph}.*`,
  keysOf: (graph: string) => `freshet.keys.${graph}.*`,
  deliveries: "freshet.deliveries.*.*",
  backfills: "freshet.backfills.*",
  pools: "freshet.pools.*",
  tokens: "freshet.tokens.*",
  expiring: "freshet.expiring.*",
  baselines: "freshet.baselines.*",
  branches: "freshet.branches.*",
  heartbeats: "pulses.*",
  runLeases: "runs.*.*",
  webUis: "pages.*",
  queues: "queues.*",
  /** Everything that a worker writes about a task. */
  ofTasks: ["freshet.claims.**", "freshet.history.**", "swale.assets.**", "swale.tasks.**"],
  allPoolLeases: "slots.**",
  dbtTables: (warehouse: string) => `slots.dbt.${warehouse}.tables.*`,
  rate: (pool: string) => `slots.=rate.${poolPart(pool)}.*`,
  poolLeases: (pool: string) => `slots.${poolPart(pool)}.*`,
} as const;

/** What a branch's own store keys start with. Nobody who watches production's keys sees them. */
export const branchKeys = {
  records: (id: string) => `freshet.branch.${id}.`,
  heartbeats: (id: string) => `branch.${id}.`,
} as const;

/** Checks for the store key of a branch's record, or of anything that a branch has of its own. */
export const isOfBranches = (key: string): boolean => /^freshet\.branch(es)?\./.test(key);

export const blobNames = {
  definition: (hash: string) => `definitions/${hash}`,
  bundle: (hash: string) => `bundles/${hash}`,
  files: (hash: string) => `files/${hash}`,
  baseline: (hash: string) => `baselines/${hash}`,
  names: (hash: string) => `names/${hash}`,
  ofBranch: (id: string) => `branches/${id}/`,
  promotion: (branchId: string, id: string, page: number) => `branches/${branchId}/${id}/${page}`,
  ofRun: (runId: string) => `runs/${runId}/`,
  /** A value's blob. It is named by its content, so writing it twice is harmless. */
  value: (runId: string, hash: string) => `runs/${runId}/values/${hash}`,
  logsOf: (runId: string, node: string) => `runs/${runId}/logs/${node}/`,
  logsOfTask: (runId: string, { node, member }: TaskName): string =>
    `${blobNames.logsOf(runId, node)}${member ?? "-"}/`,
  log: (runId: string, node: string, { member, rerun, attempt }: LogName): string =>
    `${blobNames.logsOfTask(runId, { node, member })}${rerun}/${attempt}`,
} as const;

export interface LogName {
  readonly member: number | undefined;
  readonly rerun: number;
  readonly attempt: number;
}

export function parseLogName(name: string): LogName {
  const [member, rerun, attempt] = name.split("/").slice(-3);
  return { member: member === "-" ? undefined : Number(member), rerun: Number(rerun), attempt: Number(attempt) };
}

/** Returns a store key without the prefix that it has on a branch. */
export const withoutBranch = (key: string): string => key.replace(/^freshet\.branch\.\w+\./, "");

export type ParsedStoreKey =
  | { readonly kind: "graph"; readonly graph: string }
  | { readonly kind: "published"; readonly graph: string; readonly definition: string }
  | ({ readonly kind: "run" } & RunName)
  | { readonly kind: "keys"; readonly graph: string; readonly time: string }
  | ({ readonly kind: "waiting" } & RunName)
  | { readonly kind: "record"; readonly asset: string | undefined; readonly partition: string }
  | ({ readonly kind: "task_state"; readonly runId: string } & TaskName)
  | ({ readonly kind: "open"; readonly revision: number } & RunName)
  | { readonly kind: "backfill" | "request" | "pool" | "token" | "other" };

export function parseStoreKey(key: string): ParsedStoreKey {
  const [space, family, first = "", second = "", third] = key.split(".");
  switch (`${space}.${family}`) {
    case "swale.graphs":
      return { kind: "graph", graph: first };
    case "freshet.published":
      return { kind: "published", graph: first, definition: second };
    case "swale.runs":
      return { kind: "run", graph: first, partition: partitionFromStored(second) };
    case "freshet.waiting":
      return { kind: "waiting", graph: first, partition: partitionFromStored(second) };
    case "freshet.keys":
      return { kind: "keys", graph: first, time: second };
    case "swale.assets":
    case "swale.tasks":
      return { kind: "record", asset: family === "assets" ? first : undefined, partition: partitionFromStored(second) };
    case "freshet.claims":
      return {
        kind: "task_state",
        runId: first,
        node: second,
        member: third === undefined ? undefined : Number(third),
      };
    case "freshet.open":
      return { kind: "open", graph: first, partition: partitionFromStored(second), revision: Number(third) };
    case "swale.requests":
      return { kind: "request" };
    case "freshet.backfills":
      return { kind: "backfill" };
    case "freshet.pools":
      return { kind: "pool" };
    case "freshet.tokens":
      return { kind: "token" };
    default:
      return { kind: "other" };
  }
}

/** Returns the last part of a store key: a graph, a partition or an id. */
export const lastKeyPart = (key: string): string => partitionFromStored(key.slice(key.lastIndexOf(".") + 1));
export const shownKey = (key: string): string => key.replaceAll(".", "/");
export const storedKey = (shown: string): string => shown.replaceAll("/", ".");
export const runLabel = ({ graph, partition }: RunName): string => `${graph}/${shownPartition(partition)}`;
