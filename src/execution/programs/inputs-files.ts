// The files in which programs get large inputs. Members of a node have the same inputs, so an unchanged file passes
// from a finished member to the next. Two tasks never hold one file at the same time.
import { lstatSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Attempt, TaskInputs } from "../../core/runs/task.js";
import { isOutOfDescriptors, messageOf, outOfDescriptors, UserError } from "../../util/errors.js";

const idleMs = 5000;
/** How far files are backdated, so that even an immediate write changes their time. */
const datedBackS = 60;

interface Spare {
  readonly path: string;
  readonly stamp: string | undefined;
  readonly removal: NodeJS.Timeout;
}

interface InputsFile {
  readonly path: string;
  release(): void;
}

const spares = new WeakMap<TaskInputs, Set<Spare>>();

function remove(path: string): void {
  try {
    rmSync(path, { force: true, recursive: true });
  } catch {
    // The file is removed later, with the launcher's folder.
  }
}

function stampOf(path: string): string | undefined {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  return stats && `${stats.ino} ${stats.nlink} ${stats.mode} ${stats.size} ${stats.mtimeMs}`;
}

function write(path: string, inputs: TaskInputs): Omit<Spare, "removal"> {
  try {
    writeFileSync(path, inputs.json, { mode: 0o600 });
    const time = Date.now() / 1000 - datedBackS;
    utimesSync(path, time, time);
    return { path, stamp: stampOf(path) };
  } catch (error) {
    remove(path);
    if (isOutOfDescriptors(error)) throw new UserError(`cannot write a task's inputs: ${outOfDescriptors}`);
    throw new UserError(`cannot write a task's inputs (${messageOf(error)}); make room there, or set TMPDIR`);
  }
}

function takeSpare(own: Set<Spare>, folder: string): Spare | undefined {
  for (const spare of own) {
    own.delete(spare);
    clearTimeout(spare.removal);
    if (dirname(spare.path) === folder && stampOf(spare.path) === spare.stamp) return spare;
    remove(spare.path);
  }
  return undefined;
}

/** Keeps a file for reuse. This is a separate function so that the timer's closure does not retain the inputs. */
function keep(own: Set<Spare>, path: string, stamp: string | undefined): void {
  const spare = { path, stamp, removal: setTimeout(() => own.delete(spare) && remove(path), idleMs).unref() };
  own.add(spare);
}

/** Returns a file with the attempt's inputs: a spare one, or else a new one at `newPath`. @throws UserError */
export function inputsFileFor({ inputs, item }: Pick<Attempt, "inputs" | "item">, newPath: string): InputsFile {
  const own = spares.get(inputs) ?? new Set();
  spares.set(inputs, own);
  const { path, stamp } = takeSpare(own, dirname(newPath)) ?? write(newPath, inputs);
  return { path, release: () => (item === undefined ? remove(path) : keep(own, path, stamp)) };
}
