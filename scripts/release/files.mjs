// A set of files is a Map from each path to `{ bytes, isProgram }`.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const textFile = (text) => ({ bytes: Buffer.from(text), isProgram: false });

export const fileAt = (path) => ({ bytes: readFileSync(path), isProgram: (statSync(path).mode & 0o100) !== 0 });

export const under = (folder, files) => [...files].map(([path, file]) => [`${folder}/${path}`, file]);

export const inOrder = (files) => [...files].sort(([a], [b]) => (a < b ? -1 : 1));

export function inScratchFolder(work) {
  const folder = mkdtempSync(join(tmpdir(), "freshet-dist-"));
  try {
    return work(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Returns the files of a .tar.gz without its top folder: all of them, or else those that are named. */
export const unpack = (tarball, ...names) =>
  inScratchFolder((folder) => {
    execFileSync("tar", ["-xzf", tarball, "-C", folder, "--strip-components=1", ...names]);
    const paths = readdirSync(folder, { recursive: true }).filter((path) => statSync(join(folder, path)).isFile());
    return new Map(paths.map((path) => [path, fileAt(join(folder, path))]));
  });
