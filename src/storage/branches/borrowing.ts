// How a branch sees production's records and logs. Each of production's runs appears under an id of the branch's, as if
// it had never been rerun. So on a branch a rerun count of 0 means production's latest result, and a higher one its own.

import { branchOfRun, productionRunId, runIdOn } from "../../core/branches/names.js";
import type { BranchRef, Head, RunRecord, TaskState } from "../../core/records/records.js";
import { branchKeys, parseLogName } from "../../core/records/store-keys.js";
import { versionOf } from "../../core/staleness/fingerprint.js";
import type { Logs } from "../contract/logs.js";
import { codecWithOutput } from "../output-codec.js";
import type { Layering, Layers } from "./overlay.js";

const over =
  /^(?:swale\.(?:graphs|runs|assets|tasks)|freshet\.(?:claims|history|owners|published|keys|provisional|baselines|names|asset_names|graph_names|variables))(?:\.|$)/;
const shared = /^freshet\.(?:pools|tokens|tables|restoring|branches)(?:\.|$)/;
const severalKinds = /^(?:[^.]+\.)?\*|^$/;

const layeringOf = (key: string): Layering =>
  shared.test(key) ? "shared" : over.test(key) || severalKinds.test(key) ? "over" : "own";

const taskStateKey = /^(freshet\.claims\.)(\w+)/;

function borrowedRun(branch: BranchRef, run: RunRecord): RunRecord {
  const { definition, requested_at_ms, state, settled_at_ms, bounds, only, has_skips, ended_as, removed_tables } = run;
  const { vars, given_vars, item, backfilled } = run;
  const terms = { definition, bounds, only, vars, given_vars, item, backfilled };
  const own = { id: runIdOn(branch.id, run.id), branch: branch.name, epoch: 0, cancels: 0 };
  return { ...terms, requested_at_ms, state, settled_at_ms, has_skips, ended_as, removed_tables, ...own };
}

export function recordLayers(branch: BranchRef): Layers {
  const [heads, taskStates] = [codecWithOutput<Head>(), codecWithOutput<TaskState>()];
  const first = { rerun: 0, epoch: 0, restored: undefined };

  function borrowedTaskState(runId: string, task: TaskState): TaskState {
    // No task of production's is under way here. An idle state still leads a view to the node's last result.
    if (task.state !== "ended")
      return { state: "idle", definition: task.definition, ...first, cancels: 0, attempt: 0, failures: 0, losses: 0 };
    return { ...task, ...first, cancels: 0, version: versionOf({ ...task, run: runId }) };
  }

  return {
    prefix: branchKeys.records(branch.id),
    layeringOf,
    keyBelow: (key) => key.replace(taskStateKey, (_, kind, runId) => kind + productionRunId(runId)),
    show(key, value) {
      if (key.startsWith("swale.runs.")) return { key, value: JSON.stringify(borrowedRun(branch, JSON.parse(value))) };
      if (key.startsWith("swale.assets.") || key.startsWith("swale.tasks.")) {
        const head = heads.decode(value);
        const own = { ...first, amendment: undefined, run: runIdOn(branch.id, head.run), version: versionOf(head) };
        return { key, value: heads.encode({ ...head, ...own }) };
      }
      const [start, kind, runId] = taskStateKey.exec(key) ?? [];
      if (start === undefined || runId === undefined) return { key, value };
      return {
        key: kind + runIdOn(branch.id, runId) + key.slice(start.length),
        value: taskStates.encode(borrowedTaskState(runId, taskStates.decode(value))),
      };
    },
  };
}

/** A branch shares the processes' heartbeats and the pools' slots. Its leader, run leases and permits are its own. */
export const heartbeatLayers = ({ id }: BranchRef): Layers => ({
  prefix: branchKeys.heartbeats(id),
  layeringOf: (key) => (/^(?:pulses|slots|sign_ins)\./.test(key) ? "shared" : "own"),
  keyBelow: (key) => key,
  show: (key, value) => ({ key, value }),
});

/** Adds the logs of production's latest tasks to a branch's runs, under the rerun count 0. */
export function borrowingLogs(logs: Logs): Logs {
  /** Returns production's logs under a prefix of the branch's, by the names that they have on the branch. */
  async function borrowed(prefix: string): Promise<Map<string, string>> {
    const [, runId = "", ...rest] = prefix.slice(0, -1).split("/");
    const found = new Map<string, string>();
    if (branchOfRun(runId) === undefined) return found;
    // The prefix is cut before any rerun count.
    const names = await logs.names(`${["runs", productionRunId(runId), ...rest.slice(0, 3)].join("/")}/`);
    const taskOf = (name: string): string => name.split("/").slice(2, -2).join("/");
    const latest = new Map<string, number>();
    for (const name of names)
      latest.set(taskOf(name), Math.max(parseLogName(name).rerun, latest.get(taskOf(name)) ?? 0));
    for (const name of names) {
      const { rerun, attempt } = parseLogName(name);
      if (rerun === latest.get(taskOf(name))) found.set(`runs/${runId}/${taskOf(name)}/0/${attempt}`, name);
    }
    return found;
  }
  const resolve = async (log: string): Promise<string> =>
    (parseLogName(log).rerun === 0 && (await borrowed(`${log}/`)).get(log)) || log;
  return {
    append: (log, bytes) => logs.append(log, bytes),
    read: async (log, after) => logs.read(await resolve(log), after),
    tail: async (log, parts, before) => logs.tail(await resolve(log), parts, before),
    async names(prefix) {
      const below = [...(await borrowed(prefix)).keys()].filter((name) => name.startsWith(prefix));
      return [...new Set([...below, ...(await logs.names(prefix))])].sort();
    },
    removeUnder: (prefixes) => logs.removeUnder(prefixes),
    trim: (beforeMs) => logs.trim(beforeMs),
  };
}
