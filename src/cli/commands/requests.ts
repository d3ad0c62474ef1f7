// The operations that leave a request record: `start`, `rerun`, `cancel`, `approve`, `reject` and `mark`.

import type { Control } from "../../control/control.js";
import { nameRun } from "../../control/find.js";
import { findGraph } from "../../control/outline.js";
import { graphRecord } from "../../control/published.js";
import { rerun, rerunGraph } from "../../control/rerun.js";
import { start } from "../../control/start.js";
import type { Receipt } from "../../control/verb.js";
import { approve } from "../../control/verdicts.js";
import { mark } from "../../engine/mark.js";
import { cancelAndWindUp, rejectAndWindUp } from "../../engine/wind-up.js";
import { UsageError } from "../../model/errors.js";
import { canonicalJson, type Json, JsonError, jsonNull } from "../../model/json.js";
import { shownPartition } from "../../model/keyed.js";
import { keys } from "../../model/keys.js";
import { compactKey } from "../../model/partition.js";
import type { RequestOutcome, RunName } from "../../model/records.js";
import { plural, someOf } from "../../model/text.js";
import { parseVars } from "../../model/vars.js";
import type { ChoiceFlags } from "../choice.js";
import { noteIfProvisional, warnIfMarkedEarly } from "../schedule-notes.js";
import { type Exit, noteIfUnserved, noteLatest, type StoreOptions, withStore } from "../session.js";
import { shortHash } from "../table.js";
import { terminal } from "../terminal.js";

function describe(outcome: RequestOutcome): string {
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
function report({ id, outcome, warning }: Receipt, subject: object, options: StoreOptions): boolean {
  if (warning) terminal.warn(warning);
  if (options.json) terminal.json({ request: id, ...subject, outcome });
  if (outcome.kind === "refused") terminal.error(`request ${id}: refused, ${outcome.reason}`);
  else if (!options.json) terminal.print(`request ${id}: ${describe(outcome)}`);
  return outcome.kind !== "refused";
}

/** Prints a note if an active run keeps an old definition, or if no process is running it. */
async function noteWhatIsNext(control: Control, name: RunName, options: StoreOptions, isRerun = false): Promise<void> {
  const run = (await control.records.runs.get(keys.run(name)))?.value;
  if (run?.state !== "active") return;
  const { definition, requested_at_ms } = run;
  const published = (await graphRecord(control, name.graph))?.value;
  if (isRerun && published && published.definition !== definition && published.adopted_at_ms > requested_at_ms) {
    const hashes = `${shortHash(definition)}, though ${shortHash(published.definition)} is published`;
    terminal.note(`the run keeps its definition ${hashes}; --latest moves it to that`);
  }
  await noteIfUnserved(control, { ref: name, run }, options);
}

function request(
  graph: string,
  partition: string,
  options: StoreOptions,
  verb: (control: Control, name: RunName) => Promise<Receipt>,
): Promise<Exit> {
  return withStore(options, false, async (control) => {
    const name = await nameRun(control, graph, partition);
    noteLatest(partition, name);
    const receipt = await verb(control, name);
    if (!report(receipt, name, options)) return 1;
    await noteWhatIsNext(control, name, options, receipt.outcome.kind === "rerun");
    return 0;
  });
}

export function rerunCommand(
  graph: string,
  partition: string,
  node: string,
  options: StoreOptions & ChoiceFlags & { latest?: boolean },
): Promise<Exit> {
  return request(graph, partition, options, async (control, name) => {
    const { latest } = options;
    const vars = options.var && parseVars(await rerunGraph(control, name, latest), options.var, process.env);
    return rerun(control, name, node, { latest, vars });
  });
}

export function cancelCommand(graph: string, partition: string, options: StoreOptions): Promise<Exit> {
  return request(graph, partition, options, cancelAndWindUp);
}

export function approveCommand(
  graph: string,
  partition: string,
  node: string,
  options: StoreOptions & { value?: string },
): Promise<Exit> {
  const value = jsonIn("--value", options.value);
  return request(graph, partition, options, (control, name) => approve(control, name, node, { value }));
}

export function rejectCommand(
  graph: string,
  partition: string,
  node: string,
  options: StoreOptions & { reason?: string },
): Promise<Exit> {
  return request(graph, partition, options, (control, name) => rejectAndWindUp(control, name, node, options));
}

export function startCommand(
  graph: string,
  partitions: readonly string[],
  options: StoreOptions & ChoiceFlags & { stale?: boolean },
): Promise<Exit> {
  return withStore(options, false, async (control) => {
    const vars = options.var && parseVars(await findGraph(control, graph), options.var, process.env);
    const receipt = await start(control, graph, partitions, { stale: options.stale, vars, keys: options.key });
    if (!report(receipt, { graph }, options)) return 1;
    const started = receipt.outcome.kind === "started" ? receipt.outcome.partitions : [];
    const [partition] = started;
    if (partition !== undefined) noteIfProvisional(await findGraph(control, graph), started, Date.now());
    if (partition !== undefined) await noteWhatIsNext(control, { graph, partition }, options);
    return 0;
  });
}

interface MarkOptions extends StoreOptions, ChoiceFlags {
  readonly from?: string;
  readonly to?: string;
  readonly output?: string;
}

function jsonIn(flag: string, text: string | undefined): Json | undefined {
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
): Promise<Exit> {
  const { from, to } = options;
  if ((from === undefined) !== (to === undefined))
    throw new UsageError("a range needs both --from and --to; --to may be latest");
  const range = from !== undefined && to !== undefined ? { from, to } : undefined;
  const partitions = range ?? first;
  if (partitions === undefined || (range && second !== undefined)) {
    throw new UsageError("write mark GRAPH PARTITION [NODE], or mark GRAPH [NODE] --from P --to P");
  }
  if (typeof partitions === "string") compactKey(partitions);
  const [node, output] = [range ? first : second, jsonIn("--output", options.output) ?? jsonNull];
  return withStore(options, false, async (control) => {
    const marked = await mark(control, { graph, partitions, node, output, keys: options.key });
    const subject = range ? { from: marked.from, to: marked.to } : { partition: marked.from };
    if (!report(marked, { graph, ...subject, node }, options)) return 1;
    if (!range) noteLatest(first ?? "", { graph, partition: marked.from });
    if (range) terminal.note(`the range was ${marked.from} to ${marked.to}`);
    await warnIfMarkedEarly(control, graph, [marked.to]);
    await noteWhatIsNext(control, { graph, partition: marked.to }, options);
    return 0;
  });
}
