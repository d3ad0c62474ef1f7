// The invariant checker's history of all writes, including those that were overwritten.
import { expectedState, statusIn } from "./oracle.js";

export const countIn = (run, node) => run.expected_reruns?.[node.id] ?? 0;
export const runKey = ({ graph, partition }) => `swale.runs.${graph}.${partition}`;

export class WriteHistory {
  /** Keys that were last written after their run had expired. */
  late = new Set();
  /** By key: the present value. */
  values = new Map();
  /** By run id: its key, its record at each epoch, and whether it has expired. */
  runs = new Map();
  /** By run id, node and count. */
  records = new Map();
  /** By the task state's store key and the rerun count. */
  tasks = new Map();
  /** The nodes' tasks of which an attempt, or a member's, was claimed. */
  begun = new Set();
  /** By a head's key: its last success with data. */
  lastGood = new Map();
  /** Each tick that changed a run. */
  ticks = new Set();

  run = (name) => this.values.get(runKey(name));
  currentRecord = (run, node) => this.records.get(`${run.id} ${node.id} ${countIn(run, node)}`);
  statusIn = (run) => (node) => statusIn(this.currentRecord(run, node));
  stateOf = (run, node) => expectedState(node, this.statusIn(run));
  recordsOf = (runId) => [...this.records.values()].filter((record) => record.run === runId);
  isReplaced = (record) =>
    record && this.recordsOf(record.run).some(({ node, rerun }) => node === record.node && rerun > record.rerun);

  /** One of a node's several assets gets its next result before the node does. */
  isReplacedPart(key) {
    const old = this.values.get(key);
    const heads = old?.part ? [...this.under(`swale.assets.${key.split(".").at(-1)}.`)] : [];
    return heads.some(([, { run, node, rerun }]) => run === old.run && node === old.node && rerun > old.rerun);
  }

  *under(prefix) {
    for (const entry of this.values) if (entry[0].startsWith(prefix)) yield entry;
  }
}
