// What every command that opens a store shares.
import { relative } from "node:path";
import type { Control } from "../control/control.js";
import { findRun } from "../control/find.js";
import { isScript } from "../definition/definition.js";
import { runLabel } from "../model/keys.js";
import type { RunName, RunRecord } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import { shellWord } from "../model/text.js";
import { isServed } from "../records/lease.js";
import { openRecords, recordsBucket } from "../records/records.js";
import { locateStore, openStore, type StoreAddress } from "../store/location.js";
import { systemWorld } from "../system/world.js";
import { terminal } from "./terminal.js";

export interface StoreOptions {
  readonly store?: string | undefined;
  readonly json?: boolean | undefined;
}

/** An exit status. */
export type Exit = 0 | 1 | 2 | 130;

export function storeOf({ store }: StoreOptions): StoreAddress {
  return locateStore(store, process.env, process.cwd());
}

const suspend = (): void => void process.kill(process.pid, "SIGSTOP");

/** Only `run` and `publish` create a store. */
export async function withStore<const Result>(
  options: StoreOptions,
  create: boolean,
  use: (control: Control) => Promise<Result>,
): Promise<Result> {
  // Ctrl-Z in the middle of a commit would lock every other process out. A handler runs only between commits.
  if (!process.listeners("SIGTSTP").includes(suspend)) process.on("SIGTSTP", suspend);
  const store = await openStore(storeOf(options), { create, mainBucket: recordsBucket });
  try {
    return await use({ records: openRecords(store), world: systemWorld() });
  } finally {
    await store.close();
  }
}

export function noteLatest(typed: string, { partition }: RunName): void {
  if (typed === "latest") terminal.note(`latest is ${partition}`);
}

export async function noteIfUnserved(
  { records, world }: Control,
  { ref, run }: { readonly ref: RunName; readonly run: RunRecord },
  options: StoreOptions,
): Promise<void> {
  if (run.state !== "active" || (await isServed(records, world, ref))) return;
  terminal.note(`no process is serving ${runLabel(ref)}; to resume it:\n  ${resumeCommandLine(options, ref, run)}`);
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
  return ["freshet", ...words, ...(store === undefined ? [] : ["--store", store])].map(shellWord).join(" ");
}

/** The command that takes up a run where it stands. */
function resumeCommandLine(options: StoreOptions, name: RunName, { file, only = [] }: RunRecord): string {
  const nearby = file && relative(process.cwd(), file);
  const path = nearby && !/^(\.\.|-)/.test(nearby) ? nearby : (file ?? "FILE");
  // A script may have several graphs.
  const graph = isScript(path) ? ["--graph", name.graph] : [];
  return commandLine(
    options,
    "run",
    path,
    ...graph,
    "--partition",
    name.partition,
    ...only.flatMap((node) => ["--only", node]),
  );
}
