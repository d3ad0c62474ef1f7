// Keeps a store's folder to its owner, and tells `doctor` of one that others can read.
import { chmodSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { codeOf } from "../../model/errors.js";
import { printedWord } from "../../model/text.js";
import { kindOf, makeFolder, ownerOnly } from "../../system/folders.js";
import type { Observation } from "../store.js";
import { databaseFile } from "./files.js";

const sticky = 0o1000;

/** A folder that holds other things, or that is another user's, keeps its mode. The store's files are private in it. */
export function makeStoreFolder(folder: string): void {
  const isMade = makeFolder(folder, ownerOnly.folder);
  if (!isMade && kindOf(join(folder, databaseFile))) return;
  if (!isMade) closeIfEmpty(folder);
  const ignores = join(folder, ".gitignore");
  if (isMade || (basename(folder) === ".freshet" && !kindOf(ignores))) writeFileSync(ignores, "*\n");
}

function closeIfEmpty(folder: string): void {
  const { uid, mode } = statSync(folder);
  try {
    if (uid === process.getuid?.() && !(mode & sticky) && readdirSync(folder).length === 0)
      chmodSync(folder, mode & ownerOnly.folder);
  } catch {
    // Some file systems have no modes.
  }
}

/** SQLite would make the file under the umask. It gives its -wal and -shm files the mode of this one. */
export function makeDatabaseFile(folder: string): void {
  try {
    writeFileSync(join(folder, databaseFile), "", { flag: "wx", mode: ownerOnly.file });
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
  }
}

const classes = [
  { shift: 0, who: "every user of this machine" },
  { shift: 3, who: "the users of its group" },
];

export function examinePrivacy(folder: string): Observation {
  const modeOf = (name: string): number => statSync(join(folder, name), { throwIfNoEntry: false })?.mode ?? 0;
  const contents = [databaseFile, `${databaseFile}-wal`, "files", "work"].reduce((all, name) => all | modeOf(name), 0);
  for (const { shift, who } of classes) {
    const [onFolder, onContents] = [modeOf(".") >> shift, contents >> shift];
    const mayChange = onContents & 2 || (onFolder & 2 && !(modeOf(".") & sticky));
    if (!(onFolder & 1) || !(mayChange || onContents & 4)) continue;
    const what = mayChange ? "change it, and so run tasks" : "read its logs, outputs and State";
    const message = `${who} can ${what}; close it with: chmod 700 ${printedWord(folder)}`;
    return { check: "privacy", level: "warning", message };
  }
  return { check: "privacy", level: "ok", message: "only its owner can read it" };
}
