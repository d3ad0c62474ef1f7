import { chmodSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { makeFolder, ownerOnly, pathKind } from "../../platform/folders.js";
import { errorCode } from "../../util/errors.js";
import { printedWord } from "../../util/text.js";
import type { DoctorCheck } from "../contract/administration.js";
import { databaseFile } from "./files.js";

const sticky = 0o1000;

/** Creates the folder. One that is in use or is another user's keeps its mode, but the store's files are private. */
export function makeStoreFolder(folder: string): void {
  const isNew = makeFolder(folder, ownerOnly.folder);
  if (!isNew && pathKind(join(folder, databaseFile))) return;
  if (!isNew) restrictIfEmpty(folder);
  const ignores = join(folder, ".gitignore");
  if (isNew || (basename(folder) === ".freshet" && !pathKind(ignores))) writeFileSync(ignores, "*\n");
}

function restrictIfEmpty(folder: string): void {
  const { uid, mode } = statSync(folder);
  try {
    if (uid === process.getuid?.() && !(mode & sticky) && readdirSync(folder).length === 0)
      chmodSync(folder, mode & ownerOnly.folder);
  } catch {
    // Some file systems have no modes.
  }
}

/** Creates the file with a private mode, where SQLite would use the umask. The -wal and -shm files copy that mode. */
export function makeDatabaseFile(folder: string): void {
  try {
    writeFileSync(join(folder, databaseFile), "", { flag: "wx", mode: ownerOnly.file });
  } catch (error) {
    if (errorCode(error) !== "EEXIST") throw error;
  }
}

const classes = [
  { shift: 0, who: "every user of this machine" },
  { shift: 3, who: "the users of its group" },
];

export function diagnosePrivacy(folder: string): DoctorCheck {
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
