// This machine's copies of shipped files. Each keeps its path across restarts, since outputs may name it.
import { randomUUID } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { sha256 } from "../../core/runs/ids.js";
import { unpackFiles } from "../../definition/archive.js";
import { makePrivateFolder } from "../../platform/folders.js";
import { messageOf, UserError } from "../../util/errors.js";
import { tryOr } from "../../util/try-or.js";

const listingSuffix = ".list";

const hashOfFile = (path: string): string | undefined => tryOr(() => sha256(readFileSync(path)), undefined);

function replaceFile(path: string, bytes: Uint8Array | string, mode: number): void {
  // Workers on several machines may share the folder.
  const temporary = `${path}.${randomUUID()}.tmp`;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(temporary, bytes, { mode });
  renameSync(temporary, path);
}

function removeEmptyFolders(folder: string): void {
  try {
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      if (entry.isDirectory()) removeEmptyFolders(join(folder, entry.name));
    }
    rmdirSync(folder);
  } catch {
    // The folder has other files, or is already gone.
  }
}

export class ShippedCopies {
  private readonly checked = new Map<string, Promise<void>>();

  constructor(
    private readonly root: string,
    private readonly read: (hash: string) => Promise<Uint8Array>,
  ) {}

  readonly folderOf = (hash: string): string => join(this.root, hash.slice(0, 24));

  /** Returns the folder of a copy. Each process verifies a copy once, which repairs one that a power cut truncated. */
  readonly unpack = async (hash: string): Promise<string> => {
    const folder = this.folderOf(hash);
    await this.checked.get(hash)?.catch(() => {});
    if (!existsSync(folder)) this.checked.delete(hash);
    const checking = this.checked.get(hash) ?? this.write(hash);
    this.checked.set(hash, checking);
    await checking.catch((error) => {
      this.checked.delete(hash);
      throw error instanceof UserError
        ? error
        : new UserError(`cannot copy the shipped files to ${folder}: ${messageOf(error)}`);
    });
    return folder;
  };

  /** Removes all other copies, except for the files that a task wrote or changed in them. */
  readonly keepOnly = (hashes: readonly string[]): void => {
    const kept = new Set(hashes.map(this.folderOf));
    for (const hash of this.checked.keys()) if (!hashes.includes(hash)) this.checked.delete(hash);
    try {
      for (const name of existsSync(this.root) ? readdirSync(this.root) : []) {
        const folder = join(this.root, name.slice(0, -listingSuffix.length));
        if (name.endsWith(listingSuffix) && !kept.has(folder)) this.remove(folder);
      }
    } catch (error) {
      throw new UserError(`cannot remove old shipped files in ${this.root}: ${messageOf(error)}`);
    }
  };

  private async write(hash: string): Promise<void> {
    const folder = this.folderOf(hash);
    const files = unpackFiles(await this.read(hash)).map((file) => ({ ...file, hash: sha256(file.bytes) }));
    makePrivateFolder(this.root);
    mkdirSync(folder, { recursive: true });
    const lines = files.map((file) => `${JSON.stringify([file.path, file.hash])}\n`);
    replaceFile(folder + listingSuffix, lines.join(""), 0o644);
    for (const { path, bytes, isExecutable, hash: expected } of files) {
      if (hashOfFile(join(folder, path)) !== expected)
        replaceFile(join(folder, path), bytes, isExecutable ? 0o555 : 0o444);
    }
  }

  private remove(folder: string): void {
    // Read whole lines only, in case a power cut truncated the listing.
    for (const line of readFileSync(folder + listingSuffix, "utf8").match(/^\[.*"\]$/gm) ?? []) {
      const [path, hash] = JSON.parse(line) as [string, string];
      if (hashOfFile(join(folder, path)) === hash) rmSync(join(folder, path));
    }
    removeEmptyFolders(folder);
    rmSync(folder + listingSuffix);
  }
}
