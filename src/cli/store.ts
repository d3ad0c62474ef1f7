// Opens the store for a command, and formats suggested commands for the same store.

import { isAbsolute, relative } from "node:path";
import { shownPartition } from "../core/partitions/partition-keys.js";
import type { RunName, RunRecord } from "../core/records/records.js";
import { runLabel } from "../core/records/store-keys.js";
import type { RunView } from "../core/runs/run-view.js";
import { describeSilentDaemon, isServed, wasPublished } from "../engine/coordination/lease-holders.js";
import type { AppContext } from "../features/context.js";
import { resumeArgs } from "../features/explain/explanation.js";
import { findRun } from "../features/runs/find.js";
import { platformFor } from "../runtime/platform.js";
import { locateStore, openStore, type StoreAddress } from "../storage/location.js";
import { underCurrentNames } from "../storage/records/current-names.js";
import { openRecords, recordsBucket } from "../storage/records/records.js";
import type { OutageHandler } from "../storage/store.js";
import { clauses, printedWord } from "../util/text.js";
import type { FlagsOf, storeUsage } from "./command.js";
import { flagWords } from "./options.js";
import { terminal } from "./output/terminal.js";

export type StoreOptions = FlagsOf<typeof storeUsage>;

export function storeOf({ store }: StoreOptions): StoreAddress {
  return locateStore(store, process.env, process.cwd());
}

const suspend = (): void => void process.kill(process.pid, "SIGSTOP");

interface OpenOptions {
  /** Creates the store if it is missing. Commands that only read never do. */
  readonly create?: boolean;
  readonly outageHandler?: OutageHandler;
  readonly isRestoring?: boolean;
}

/** Calls `use` with the store that the flags name, and then closes it. */
export async function withStore<const Result>(
  options: StoreOptions,
  use: (app: AppContext) => Promise<Result>,
  { create = false, outageHandler, isRestoring }: OpenOptions = {},
): Promise<Result> {
  // Ctrl-Z in the middle of a commit would lock every other process out. A signal handler runs only between commits.
  if (!process.listeners("SIGTSTP").includes(suspend)) process.on("SIGTSTP", suspend);
  const address = storeOf(options);
  const settings = { create, mainBucket: recordsBucket, keepsReserve: true, outageHandler };
  const store = await openStore(address, { ...settings, checksRestore: !isRestoring });
  try {
    const records = isRestoring ? openRecords(store) : await underCurrentNames(openRecords(store));
    return await use({ records, platform: platformFor(address) });
  } finally {
    await store.close();
  }
}

export function noteLatest(typed: string, { partition }: RunName): void {
  if (typed === "latest") terminal.note(`latest is ${shownPartition(partition)}`);
}

/** Prints how to continue an active run that no process is running. */
export async function noteIfUnserved(
  { records, platform }: AppContext,
  { ref, run }: { readonly ref: RunName; readonly run: RunRecord },
  options: StoreOptions,
): Promise<void> {
  if (run.state !== "active" || (await isServed(records, platform, ref, run))) return;
  const [how, words] = (await wasPublished(records, ref.graph, run.definition))
    ? ["it waits for a daemon", ["daemon"]]
    : ["to resume it", resumeArgs(ref, run)];
  const silent = words[0] === "daemon" && (await describeSilentDaemon(records));
  terminal.note(`no process is serving ${runLabel(ref)}; ${clauses(silent, how)}:\n  ${suggestion(options, words)}`);
}

export function withRun(
  graph: string,
  partition: string,
  options: StoreOptions,
  use: (app: AppContext, view: RunView) => Promise<void>,
): Promise<void> {
  return withStore(options, async (app) => {
    const view = await findRun(app, graph, partition);
    noteLatest(partition, view.ref);
    await use(app, view);
  });
}

/** Formats a command for the same store, to be pasted into a shell. It omits the credentials in a server's URL. */
export function commandLine(options: StoreOptions, ...words: readonly string[]): string {
  const store = options.store?.includes("@") ? storeOf(options).location : options.store;
  return ["freshet", ...words, ...flagWords({ store })].map(printedWord).join(" ");
}

/** Formats a command like `commandLine`, with a relative path for a graph file below the working folder. */
export function suggestion(options: StoreOptions, words: readonly string[]): string {
  const [verb = "", file = "", ...rest] = words;
  const nearby = ["run", "accept"].includes(verb) && isAbsolute(file) && relative(process.cwd(), file);
  return commandLine(options, ...(nearby && !/^(\.\.|-)/.test(nearby) ? [verb, nearby, ...rest] : words));
}
