// Finds out which files git tracks. Those are a project's code and settings, whatever their names.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { promisify } from "node:util";
import { stampAt } from "./tracing/stamps.js";

const listings = new Map<string, { readonly stamp: string; readonly paths: Promise<ReadonlySet<string>> }>();
/** How long to cache the listing of a linked work tree, whose index lies elsewhere and cannot be stamped. */
const keptMs = 2000;

function repositoryOf(path: string): string | undefined {
  for (let folder = dirname(path); ; folder = dirname(folder)) {
    if (existsSync(join(folder, ".git"))) return folder;
    if (dirname(folder) === folder) return undefined;
  }
}

async function list(cwd: string): Promise<ReadonlySet<string>> {
  // A repository's own settings must start no program, and a daemon's user often does not own the checkout.
  const words = ["-c", "core.fsmonitor=false", "-c", "safe.directory=*", "ls-files", "-z"];
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("GIT_")));
  const listed = await promisify(execFile)("git", words, { cwd, env, maxBuffer: 2 ** 30 }).catch(() => undefined);
  return new Set(listed?.stdout.split("\0"));
}

export async function isTracked(path: string): Promise<boolean> {
  const repository = repositoryOf(path);
  if (repository === undefined) return false;
  const stamp = stampAt(join(repository, ".git", "index")) || String(Math.floor(Date.now() / keptMs));
  const known = listings.get(repository);
  const paths = known?.stamp === stamp ? known.paths : list(repository);
  listings.set(repository, { stamp, paths });
  return (await paths).has(relative(repository, path));
}
