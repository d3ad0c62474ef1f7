// Whatever can grow has a bound here. docs/limits.md lists them for users.

const KiB = 1024;
const MiB = 1024 * KiB;

export const limits = {
  definitionBytes: 64 * MiB,
  nodes: 200_000,
  alerts: 16,
  edges: 2_000_000,
  /** A graph's name and one node's name together, as in swale. */
  nameBytes: 98,
  assetNameBytes: 256,
  retries: 4_294_967_295,
  items: 1_000_000,
  nesting: 127,
  outputBytes: 64 * MiB,
  /** All the upstream outputs that one task receives. */
  inputsBytes: 256 * MiB,
  /** A larger output goes to a blob, so that a record stays under 256 KiB. */
  inlineOutputBytes: 250 * KiB,
  /** Larger inputs go to a file: Linux refuses a variable of 128 KiB. */
  inputsVariableBytes: 100 * KiB,
  /** A larger map of rerun counts goes to a blob. */
  inlineCountsBytes: 32 * KiB,
  errorCharacters: 4000,
  /** One attempt's log; what comes after is dropped. */
  logBytes: 256 * MiB,
  partitionsInRange: 100_000,
  partitionsInBackfill: 1_000_000,
  activeRuns: 10_000,
  /** The partitions of one source. */
  window: 50_000,
  sources: 64,
  /** The items of one node's `reads`, and of its `writes`. */
  paths: 100,
  shippedBytes: 64 * MiB,
  shippedFiles: 10_000,
  /** Of one graph, and their names together, which a record holds. */
  keys: 10_000,
  keysCharacters: 900_000,
  /** A graph's variables together, as JSON. */
  varsCharacters: 16_384,
  lookback: 1000,
  slots: 10_000,
  defaultSlots: 4,
  requestBodyBytes: MiB - 4 * KiB,
  /** Of one answer of the API: the items of a list, the nodes of a graph or run, and the cells of a grid. */
  pageItems: 1000,
  pageNodes: 5000,
  gridCells: 20_000,
  eventStreams: 200,
  requestsAtOnce: 200,
} as const;

export function formatBytes(bytes: number): string {
  const rounded = (amount: number): number => Math.ceil(amount * 10) / 10;
  if (bytes >= 1024 * MiB) return `${rounded(bytes / 1024 / MiB)} GiB`;
  if (bytes >= MiB) return `${rounded(bytes / MiB)} MiB`;
  return bytes >= KiB ? `${rounded(bytes / KiB)} KiB` : `${bytes} bytes`;
}
