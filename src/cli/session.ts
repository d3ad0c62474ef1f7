// What every command that opens a store shares.

import { isAbsolute, relative } from "node:path";
import type { Control } from "../control/control.js";
import { findRun } from "../control/find.js";
import { resumeWords } from "../control/resume.js";
import { shownPartition } from "../model/keyed.js";
import { runLabel } from "../model/keys.js";
import type { RunName, RunRecord } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import { clauses, printedWord } from "../model/text.js";
import { isServed, silentDaemon, wasPublished } from "../records/holders.js";
import { openRecords, recordsBucket } from "../records/records.js";
import { checkWhole } from "../records/restoring.js";
import { worldFor } from "../runtime/world.js";
import { locateStore, openStore, type StoreAddress } from "../store/location.js";
import type { Obstruction } from "../store/store.js";
import { terminal } from "./terminal.js";

export interface StoreOptions {
  readonly store?: string | undefined;
  readonly json?: boolean | undefined;
}

/** An exit status. */
export type Exit = 0 | 1 | 2 | 75 | 130;

export function storeOf({ store }: StoreOptions): StoreAddress {
  return locateStore(store, process.env, process.cwd());
}

const suspend = (): void => void process.kill(process.pid, "SIGSTOP");

/** A command that only reads never creates a store. */
export async function withStore<const Result>(
  options: StoreOptions,
  create: boolean,
  use: (control: Control) => Promise<Result>,
  { obstruction, isRestoring }: { readonly obstruction?: Obstruction; readonly isRestoring?: boolean } = {},
): Promise<Result> {
  // Ctrl-Z in the middle of a commit would lock every other process out. A handler runs only between commits.
  if (!process.listeners("SIGTSTP").includes(suspend)) process.on("SIGTSTP", suspend);
  const address = storeOf(options);
  const store = await openStore(address, { create, mainBucket: recordsBucket, keepsReserve: true, obstruction });
  try {
    const records = openRecords(store);
    if (!isRestoring) await checkWhole(records);
    return await use({ records, world: worldFor(address) });
  } finally {
    await store.close();
  }
}

export function noteLatest(typed: string, { partition }: RunName): void {
  if (typed === "latest") terminal.note(`latest is ${shownPartition(partition)}`);
}

export async function noteIfUnserved(
  { records, world }: Control,
  { ref, run }: { readonly ref: RunName; readonly run: RunRecord },
  options: StoreOptions,
): Promise<void> {
  if (run.state !== "active" || (await isServed(records, world, ref, run))) return;
  const [how, words] = (await wasPublished(records, ref.graph, run.definition))
    ? ["it waits for a daemon", ["daemon"]]
    : ["to resume it", resumeWords(ref, run)];
  const silent = words[0] === "daemon" && (await silentDaemon(records));
  terminal.note(`no process is serving ${runLabel(ref)}; ${clauses(silent, how)}:\n  ${suggestion(options, words)}`);
}

/** Opens the store for a command that reads one run. */
export function withRun(
  graph: string,
  partition: string,
  options: StoreOptions,
  use: (control: Control, view: RunView) => Promise<void>,
): Promise<Exit> {
  return withStore(options, false, async (control) => {
    const view = await findRun(control, graph, partition);
    noteLatest(partition, view.ref);
    await use(control, view);
    return 0;
  });
}

/** A command that can be pasted into a shell, for the same store. It leaves out a server's credentials. */
export function commandLine(options: StoreOptions, ...words: readonly string[]): string {
  const store = options.store?.includes("@") ? storeOf(options).location : options.store;
  return ["freshet", ...words, ...(store === undefined ? [] : ["--store", store])].map(printedWord).join(" ");
}

/** As `commandLine`, with the file of `run` or `accept` given from here if it is near. */
export function suggestion(options: StoreOptions, words: readonly string[]): string {
  const [verb = "", file = "", ...rest] = words;
  const nearby = ["run", "accept"].includes(verb) && isAbsolute(file) && relative(process.cwd(), file);
  return commandLine(options, ...(nearby && !/^(\.\.|-)/.test(nearby) ? [verb, nearby, ...rest] : words));
}
