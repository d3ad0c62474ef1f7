// The limits that users can meet. A test checks the table in docs/reference/limits.md against them.
import { nestingMax } from "../util/json/text.js";
import { durationYears } from "../util/time/duration.js";

const KiB = 1024;
const MiB = 1024 * KiB;

export const limits = {
  /** The time for a TypeScript graph's top-level code. */
  loadMs: 60_000,
  definitionBytes: 64 * MiB,
  tomlNesting: 100,
  /** The diagnostics shown for one graph. */
  faults: 10_000,
  nodes: 200_000,
  alerts: 16,
  /** The edges of one graph, including those from checks to the nodes that wait for them. */
  edges: 2_000_000,
  /** A graph's name and one node's name together, as in swale. */
  nameBytes: 98,
  assetNameBytes: 256,
  retries: 4_294_967_295,
  /** The largest priority, on either side of 0. */
  priority: 1_000_000,
  durationYears,
  items: 1_000_000,
  nesting: nestingMax,
  outputBytes: 64 * MiB,
  /** All the upstream outputs that one task receives. */
  inputsBytes: 256 * MiB,
  /** The largest output inside a record, which must stay under 256 KiB. A larger one goes to a blob. */
  inlineOutputBytes: 250 * KiB,
  /** The largest inputs in a variable, since Linux refuses one of 128 KiB. Larger ones go to a file. */
  inputsVariableBytes: 100 * KiB,
  /** The largest map of rerun counts inside a record. */
  inlineCountsBytes: 32 * KiB,
  errorCharacters: 4000,
  /** One attempt's log. The rest is dropped. */
  logBytes: 256 * MiB,
  /** The unstored log at which a program is paused. */
  logWaitBytes: 8 * MiB,
  /** The unstored log at which a function's lines are dropped, since pausing it would pause its whole runner. */
  logBacklogBytes: 64 * MiB,
  /** The same as in `fetch`. */
  redirects: 20,
  /** The longest `Retry-After`, so that one wrong header cannot delay a run for years. */
  retryAfterHours: 24,
  /** How often a task is put off at a server's wish without using a retry. */
  retriesLater: 100,
  /** How many workers in a row may die while running a task before the task is taken to be the cause. */
  losses: 3,
  partitionsInRange: 100_000,
  partitionsInBackfill: 1_000_000,
  activeRuns: 10_000,
  batch: 10_000,
  /** The active runs of one backfill, whose record lists them. */
  backfillRuns: 1000,
  /** The open runs of one range or backfill that are only waiting. */
  waitingRuns: 10_000,
  /** The partitions of one source, unless it has `all`. */
  window: 50_000,
  sources: 64,
  /** How many times its `debounce` a steady stream of changes can put off a start or a refresh. */
  debounces: 10,
  /** The items of one node's `reads`, and of its `writes`. */
  paths: 100,
  shippedBytes: 64 * MiB,
  shippedFiles: 10_000,
  /** The partition keys of one graph, and their total size, which must fit in a record. */
  keys: 10_000,
  keysBytes: 900 * KiB,
  keyCharacters: 200,
  /** One object in a list of keys. Its run's record holds it, and so does a variable of each program. */
  keyItemBytes: 16 * KiB,
  /** A graph's vars together, as JSON. */
  varsCharacters: 16_384,
  lookback: 1000,
  slots: 10_000,
  defaultSlots: 4,
  /** The pools that one graph declares, and that one node names. */
  pools: 1000,
  poolsOfNode: 8,
  /** The turns of a rate, and its period. */
  rateCount: 1_000_000,
  rateDays: 31,
  stateKeyCharacters: 1024,
  /** JetStream's largest message by default, less room for headers. */
  stateValueBytes: MiB - 4 * KiB,
  /** The depth of a State value. Go's decoder goes far deeper, but a recursive walk would overflow our stack. */
  stateNesting: 1000,
  bucketNameCharacters: 252,
  ttlLeastMs: 1000,
  /** The longest time to live. NATS counts in nanoseconds, which overflow at 292 years. */
  ttlYears: 100,
  /** How long a call or a request waits for a store that does not answer. */
  storeWaitMs: 30_000,
  requestBodyBytes: MiB - 4 * KiB,
  /** One response of the API: the items of a list, the nodes of a graph or run, and the cells of a grid. */
  pageItems: 1000,
  pageNodes: 5000,
  gridCells: 20_000,
  eventStreams: 200,
  requestsAtOnce: 200,
  connections: 1024,
} as const;

export function formatBytes(bytes: number): string {
  const rounded = (amount: number): number => Math.ceil(amount * 10) / 10;
  if (bytes >= 1024 * MiB) return `${rounded(bytes / 1024 / MiB)} GiB`;
  if (bytes >= MiB) return `${rounded(bytes / MiB)} MiB`;
  return bytes >= KiB ? `${rounded(bytes / KiB)} KiB` : `${bytes} bytes`;
}
