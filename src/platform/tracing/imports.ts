// Reads a Python or Node program's imports from its text, for when no tracer has seen the program run.
import { dirname, join, resolve } from "node:path";
import { pathKind } from "../folders.js";
import type { Language } from "./programs.js";

const isFile = (path: string): boolean => pathKind(path) === "file";

/** Returns the files that importing `a.b.c` runs, from the first of the folders that has the module. */
export function pythonModule(module: string, folders: readonly string[]): string[] {
  const names = module.split(".").filter(Boolean);
  for (const folder of folders) {
    const steps = names.map((_, at) => join(folder, ...names.slice(0, at + 1)));
    const files = steps.flatMap((step) => [`${step}.py`, join(step, "__init__.py")]).filter(isFile);
    if (files.length > 0) return files;
  }
  return [];
}

function pythonImports(text: string, file: string, folders: readonly string[]): string[] {
  const namesIn = (list: string): string[] =>
    list
      .replace(/#.*/g, "")
      .split(",")
      .flatMap((each) => /[\w.]+/.exec(each)?.[0] ?? []);
  const statement = /(?:^|[;:])[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*\)|(?:[^\n;\\]|\\\r?\n)*)/gm;
  // A module that is named in a string is imported all the same.
  const named = text.replace(/\b(?:import_module|__import__)\(\s*["']([\w.]+)["']/g, "\nimport $1\n");
  return [...named.matchAll(statement)].flatMap(([, dots, from, list = ""]) => {
    const roots = dots ? [resolve(dirname(file), "../".repeat(dots.length - 1))] : folders;
    // A name that is imported from a package may be a module of its own.
    const modules = from === undefined ? namesIn(list) : [from, ...namesIn(list).map((name) => `${from}.${name}`)];
    return modules.flatMap((module) => pythonModule(module, roots));
  });
}

const nodeSuffixes = ["", ".js", ".ts", ".mjs", ".cjs", ".json", "/index.js", "/index.ts"];

function nodeImports(text: string, file: string): string[] {
  const specifiers = text.matchAll(/\b(?:from|import|require)\s*\(?\s*["'](\.\.?\/[^"'\n]*)["']/g);
  return [...specifiers].flatMap(([, specifier = ""]) => {
    const path = resolve(dirname(file), specifier);
    return [...nodeSuffixes.map((suffix) => path + suffix), path.replace(/js$/, "ts")].find(isFile) ?? [];
  });
}

/** Returns the files that a program imports. `folders` is Python's module search path. */
export const importsIn = (language: Language, text: string, file: string, folders: readonly string[]): string[] =>
  language === "python" ? pythonImports(text, file, folders) : nodeImports(text, file);
