// Chooses the interpreter that runs a graph's Python functions.
import { realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Environment } from "../../core/platform.js";
import { tryOr } from "../../util/try-or.js";
import { pathKind } from "../folders.js";

const inEnvironment = (folder: string): string => join(folder, "bin", "python");

function nearestVenv(dir: string): string | undefined {
  for (let folder = dir; ; folder = dirname(folder)) {
    if (pathKind(join(folder, ".venv")) === "folder") return join(folder, ".venv");
    if (folder === dirname(folder)) return undefined;
  }
}

/** Returns the environment into which freshet's wheel was installed, which need not be active. */
function ownEnvironment(): string | undefined {
  // Not execPath, which may be in uv's cache. The path may have ".." after a link, which only the system resolves rightly.
  const given = /^(\/.*)\/lib\/freshet\/node$/.exec(process.argv0)?.[1];
  const folder = given && tryOr(() => realpathSync.native(given), undefined);
  return folder && pathKind(inEnvironment(folder)) ? folder : undefined;
}

/** Reads the option `python` from a file's text, since the file's imports may work under no other interpreter. */
export function interpreterIn(source: string): string | undefined {
  const calls = source.replace(/("""|''')[\s\S]*?\1|^[ \t]*#.*/gm, "").split(/\bGraph\(/)[1];
  return /^[^#\n]*?\bpython\s*=\s*(["'])([^"'\n{]+)\1\s*[,)]/m.exec(calls ?? "")?.[2];
}

/** Returns a program's path, or a command to find on PATH. `given` is the graph's option, and `dir` its folder. */
export function chooseInterpreter(given: string | undefined, dir: string, env: Environment): string {
  if (given !== undefined) {
    const path = resolve(dir, given);
    const isEnvironment = pathKind(path) === "folder" && (given.includes("/") || pathKind(join(path, "bin")));
    return isEnvironment ? inEnvironment(path) : given.includes("/") || given.startsWith(".") ? path : given;
  }
  // conda activates its base environment in every shell, which is nobody's choice for a project.
  const conda = env.CONDA_DEFAULT_ENV === "base" ? undefined : env.CONDA_PREFIX;
  const folder = env.VIRTUAL_ENV || conda || nearestVenv(dir) || ownEnvironment();
  return folder ? inEnvironment(folder) : "python3";
}
