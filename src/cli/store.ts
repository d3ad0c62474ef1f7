// Opens the store for a command, and formats suggested commands for the same store.

import { isAbsolute, relative } from "node:path";
import { shownPartition } from "../core/partitions/partition-keys.js";
import type { RunName, RunRecord } from "../core/records/records.js";
import { runLabel } from "../core/records/store-keys.js";
import type { RunView } from "../core/runs/run-view.js";
import { daemonWords, describeSilentDaemon, isServed, wasPublished } from "../engine/coordination/lease-holders.js";
import type { MissingBranch } from "../features/branches/open.js";
import type { AppContext } from "../features/context.js";
import { resumeArgs } from "../features/explain/explanation.js";
import { pendingRenameOf } from "../features/renames/graph-naming.js";
import { findRun } from "../features/runs/find.js";
import type { Opener } from "../migration/opener.js";
import { type OpenAppOptions, openApp } from "../runtime/open-app.js";
import { NoStoreError } from "../storage/contract/errors.js";
import { locateStore, type StoreAddress } from "../storage/location.js";
import { underCurrentNames } from "../storage/records/current-names.js";
import { withPresentNames } from "../storage/records/names.js";
import type { Logger } from "../util/logger.js";
import { clauses, printedWord } from "../util/text.js";
import { takeBranch } from "./branch-flag.js";
import type { FlagsOf, storeUsage } from "./command.js";
import { flagWords } from "./options.js";
import { terminal } from "./output/terminal.js";
import { isWriting } from "./writing-commands.js";

export type StoreOptions = FlagsOf<typeof storeUsage> & { readonly branch?: string };

export function storeOf({ store }: StoreOptions): StoreAddress {
  return locateStore(store, process.env, process.cwd());
}

const suspend = (): void => void process.kill(process.pid, "SIGSTOP");

const log: Logger = (level, _event, message) => (level === "info" ? terminal.note(message) : terminal.warn(message));

interface OpenOptions extends Pick<OpenAppOptions, "outageHandler" | "isRestoring"> {
  /** Creates the store if it is missing. Commands that only read never do. */
  readonly create?: boolean;
  /** What to do if the branch that the flags name does not exist, instead of failing. */
  readonly missingBranch?: MissingBranch;
  /** How the command differs from others when the store has an older format. With false, it takes the store as it is. */
  readonly opener?: Partial<Opener> | false;
}

/** Calls `use` with the store that the flags name, and then closes it. */
export async function withStore<const Result>(
  options: StoreOptions,
  use: (app: AppContext) => Promise<Result>,
  { create = false, missingBranch, opener, ...settings }: OpenOptions = {},
): Promise<Result> {
  // Ctrl-Z in the middle of a commit would lock every other process out. A signal handler runs only between commits.
  if (!process.listeners("SIGTSTP").includes(suspend)) process.on("SIGTSTP", suspend);
  const { app, isCurrent, close } = await openApp(storeOf(options), {
    ...settings,
    create,
    // A service, a backup and a restore each have an opener of their own.
    onlyReads: !create && opener === undefined && !isWriting(options),
    opener: opener === false ? undefined : { writes: isWriting(options), log, ...opener },
  });
  try {
    const named = !isCurrent || settings.isRestoring ? app : { ...app, records: await underCurrentNames(app.records) };
    if (options.branch === undefined) return await use(named);
    const { openBranch } = await import("../features/branches/open.js");
    return await use(await openBranch(named, options.branch, missingBranch));
  } finally {
    await close();
  }
}

/** Prints the rename that a command has made, if it has. */
export function noteRename(app: AppContext, graph: string): void {
  const from = pendingRenameOf(app, graph);
  if (from !== undefined) terminal.note(`renamed ${from} to ${graph}, with all of its history`);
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
  // A run that a branch has not changed is production's to finish.
  if (run.branch !== undefined && run.file === undefined) return;
  if (run.state !== "active" || (await isServed(records, platform, ref, run))) return;
  // Production's daemon never takes up a branch's run.
  const [how, words] =
    run.branch === undefined && (await wasPublished(records, ref.graph, run.definition))
      ? ["it waits for a daemon", await daemonWords(records)]
      : [
          "to resume it",
          resumeArgs(ref, run, await withPresentNames(records, await records.definitions.get(run.definition))),
        ];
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
  const branch = takeBranch.includes(words[0] ?? "") && options.branch;
  return ["freshet", ...words, ...flagWords({ branch, store })].map(printedWord).join(" ");
}

/** Formats a command like `commandLine`, with a relative path for a graph file below the working folder. */
export function suggestion(options: StoreOptions, words: readonly string[]): string {
  const [verb = "", file = "", ...rest] = words;
  const nearby = ["run", "accept"].includes(verb) && isAbsolute(file) && relative(process.cwd(), file);
  return commandLine(options, ...(nearby && !/^(\.\.|-)/.test(nearby) ? [verb, nearby, ...rest] : words));
}

/** Calls `use` with the store, or without one if there is none. A store elsewhere counts only if `--store` names it. */
export async function withStoreIfAny<T>(
  options: StoreOptions,
  use: (app: AppContext | undefined) => Promise<T>,
): Promise<T> {
  if (options.store === undefined && storeOf(options).kind !== "folder") return use(undefined);
  try {
    return await withStore(options, use);
  } catch (error) {
    if (!(error instanceof NoStoreError) || options.store !== undefined) throw error;
    return use(undefined);
  }
}
