// What every command that opens a store shares.
import { dirname, relative, resolve } from "node:path";
import type { Control } from "../control/control.js";
import type { Places, RunName, RunRecord } from "../model/records.js";
import { shellWord } from "../model/text.js";
import { openRecords } from "../records/records.js";
import { locateStore, openStore } from "../store/location.js";
import { systemWorld } from "../system/world.js";

export interface StoreOptions {
  readonly store?: string | undefined;
  readonly json?: boolean | undefined;
}

/** An exit status. */
export type Exit = 0 | 1 | 2 | 130;

export function storeOf({ store }: StoreOptions): string {
  return locateStore(store, process.env, process.cwd());
}

/** Only `run` and `publish` create a store. */
export async function withStore(
  options: StoreOptions,
  create: boolean,
  use: (control: Control) => Promise<Exit>,
): Promise<Exit> {
  // Ctrl-Z in the middle of a commit would lock every other process out. A handler runs only between commits.
  process.on("SIGTSTP", () => process.kill(process.pid, "SIGSTOP"));
  const store = await openStore(storeOf(options), { create });
  try {
    return await use({ records: openRecords(store), world: systemWorld() });
  } finally {
    await store.close();
  }
}

export function placesOf(file: string): Places {
  return { dir: dirname(resolve(file)), work: process.cwd() };
}

/** A command that can be pasted into a shell, for the same store. */
export function commandLine({ store }: StoreOptions, ...words: readonly string[]): string {
  return ["freshet", ...words, ...(store === undefined ? [] : ["--store", store])].map(shellWord).join(" ");
}

/** The command that takes up a run where it stands. */
export function resumeCommandLine(options: StoreOptions, name: RunName, { file, only = [] }: RunRecord): string {
  const nearby = file && relative(process.cwd(), file);
  const path = nearby && !/^(\.\.|-)/.test(nearby) ? nearby : (file ?? "FILE");
  return commandLine(options, "run", path, "--partition", name.partition, ...only.flatMap((node) => ["--only", node]));
}
