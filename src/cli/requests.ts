// The operations that leave a request record: `start`, `rerun`, `cancel`, `approve`, `reject` and `mark`.

import { parseVars } from "../core/graph/vars.js";
import { normalizePartition } from "../core/partitions/partition.js";
import { shownPartition } from "../core/partitions/partition-keys.js";
import type { RequestOutcome, RunName } from "../core/records/records.js";
import { storeKeys } from "../core/records/store-keys.js";
import { approve } from "../features/approvals/decide.js";
import type { AppContext } from "../features/context.js";
import { findGraph } from "../features/graphs/outline.js";
import { graphRecord } from "../features/publishing/published.js";
import { cancelAndFinalize, rejectAndFinalize } from "../features/runs/finalize.js";
import { resolveRunName } from "../features/runs/find.js";
import { mark } from "../features/runs/mark-range.js";
import type { Receipt } from "../features/runs/operation.js";
import { rerun, rerunGraph } from "../features/runs/rerun.js";
import { start } from "../features/runs/start.js";
import { UsageError } from "../util/errors.js";
import { canonicalJson, type Json, JsonError, jsonNull } from "../util/json/text.js";
import { plural, someOf } from "../util/text.js";
import { noteIfProvisional, warnIfMarkedEarly } from "./output/schedule-notes.js";
import { shortHash } from "./output/table.js";
import { terminal } from "./output/terminal.js";
import type { ChoiceFlags } from "./selection.js";
import { type ExitCode, noteIfUnserved, noteLatest, type StoreOptions, withStore } from "./store.js";

function describeOutcome(outcome: RequestOutcome): string {
  switch (outcome.kind) {
    case "rerun":
      return `submitted ${outcome.run_id}`;
    case "started":
      return outcome.partitions.length > 0
        ? `started ${someOf(outcome.partitions.map(shownPartition), 100)}`
        : "every partition has a graph run";
    case "marked":
      return outcome.nodes > 0
        ? `marked ${plural(outcome.nodes, "node")} in ${plural(outcome.runs, "run")}`
        : "all had succeeded already";
    default:
      return outcome.kind;
  }
}

/** Prints the outcome of a request. Returns false if the request was refused. */
function printOutcome({ id, outcome, warning }: Receipt, subject: object, options: StoreOptions): boolean {
  if (warning) terminal.warn(warning);
  if (options.json) terminal.json({ request: id, ...subject, outcome });
  if (outcome.kind === "refused") terminal.error(`request ${id}: refused, ${outcome.reason}`);
  else if (!options.json) terminal.print(`request ${id}: ${describeOutcome(outcome)}`);
  return outcome.kind !== "refused";
}

/** Prints a note if an active run keeps an old definition, or if no process is running it. */
async function noteWhatIsNext(app: AppContext, name: RunName, options: StoreOptions, isRerun = false): Promise<void> {
  const run = (await app.records.runs.get(storeKeys.run(name)))?.value;
  if (run?.state !== "active") return;
  const { definition, requested_at_ms } = run;
  const published = (await graphRecord(app, name.graph))?.value;
  if (isRerun && published && published.definition !== definition && published.adopted_at_ms > requested_at_ms) {
    const hashes = `${shortHash(definition)}, though ${shortHash(published.definition)} is published`;
    terminal.note(`the run keeps its definition ${hashes}; --latest moves it to that`);
  }
  await noteIfUnserved(app, { ref: name, run }, options);
}

function requestOnRun(
  graph: string,
  partition: string,
  options: StoreOptions,
  operation: (app: AppContext, name: RunName) => Promise<Receipt>,
): Promise<ExitCode> {
  return withStore(options, false, async (app) => {
    const name = await resolveRunName(app, graph, partition);
    noteLatest(partition, name);
    const receipt = await operation(app, name);
    if (!printOutcome(receipt, name, options)) return 1;
    await noteWhatIsNext(app, name, options, receipt.outcome.kind === "rerun");
    return 0;
  });
}

export function rerunCommand(
  graph: string,
  partition: string,
  node: string,
  options: StoreOptions & ChoiceFlags & { latest?: boolean },
): Promise<ExitCode> {
  return requestOnRun(graph, partition, options, async (app, name) => {
    const { latest } = options;
    const vars = options.var && parseVars(await rerunGraph(app, name, latest), options.var, process.env);
    return rerun(app, name, node, { latest, vars });
  });
}

export function cancelCommand(graph: string, partition: string, options: StoreOptions): Promise<ExitCode> {
  return requestOnRun(graph, partition, options, cancelAndFinalize);
}

export function approveCommand(
  graph: string,
  partition: string,
  node: string,
  options: StoreOptions & { value?: string },
): Promise<ExitCode> {
  const value = parseJsonFlag("--value", options.value);
  return requestOnRun(graph, partition, options, (app, name) => approve(app, name, node, { value }));
}

export function rejectCommand(
  graph: string,
  partition: string,
  node: string,
  options: StoreOptions & { reason?: string },
): Promise<ExitCode> {
  return requestOnRun(graph, partition, options, (app, name) => rejectAndFinalize(app, name, node, options));
}

export function startCommand(
  graph: string,
  partitions: readonly string[],
  options: StoreOptions & ChoiceFlags & { stale?: boolean },
): Promise<ExitCode> {
  return withStore(options, false, async (app) => {
    const vars = options.var && parseVars(await findGraph(app, graph), options.var, process.env);
    const receipt = await start(app, graph, partitions, { stale: options.stale, vars, keys: options.key });
    if (!printOutcome(receipt, { graph }, options)) return 1;
    const started = receipt.outcome.kind === "started" ? receipt.outcome.partitions : [];
    const [partition] = started;
    if (partition !== undefined) noteIfProvisional(await findGraph(app, graph), started, Date.now());
    if (partition !== undefined) await noteWhatIsNext(app, { graph, partition }, options);
    return 0;
  });
}

interface MarkOptions extends StoreOptions, ChoiceFlags {
  readonly from?: string;
  readonly to?: string;
  readonly output?: string;
}

function parseJsonFlag(flag: string, text: string | undefined): Json | undefined {
  try {
    return text === undefined ? undefined : canonicalJson(text);
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    throw new UsageError(`${flag} is not JSON (${error.message}); text needs its own quotes, as in ${flag} '"done"'`);
  }
}

/** Marks one partition or a range. With a range, the first argument after the graph is the node. */
export function markCommand(
  graph: string,
  first: string | undefined,
  second: string | undefined,
  options: MarkOptions,
): Promise<ExitCode> {
  const { from, to } = options;
  if ((from === undefined) !== (to === undefined))
    throw new UsageError("a range needs both --from and --to; --to may be latest");
  const range = from !== undefined && to !== undefined ? { from, to } : undefined;
  const partitions = range ?? first;
  if (partitions === undefined || (range && second !== undefined)) {
    throw new UsageError("write mark GRAPH PARTITION [NODE], or mark GRAPH [NODE] --from P --to P");
  }
  if (typeof partitions === "string") normalizePartition(partitions);
  const [node, output] = [range ? first : second, parseJsonFlag("--output", options.output) ?? jsonNull];
  return withStore(options, false, async (app) => {
    const marked = await mark(app, { graph, partitions, node, output, keys: options.key });
    const subject = range ? { from: marked.from, to: marked.to } : { partition: marked.from };
    if (!printOutcome(marked, { graph, ...subject, node }, options)) return 1;
    if (!range) noteLatest(first ?? "", { graph, partition: marked.from });
    if (range) terminal.note(`the range was ${marked.from} to ${marked.to}`);
    await warnIfMarkedEarly(app, graph, [marked.to]);
    await noteWhatIsNext(app, { graph, partition: marked.to }, options);
    return 0;
  });
}
