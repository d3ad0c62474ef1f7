// Fills the gaps in a Python or Node program's trace from its arguments, its imports and the paths in its text.
import { delimiter, dirname, join, resolve } from "node:path";
import { isDatabaseFile, isTableFile } from "../../core/staleness/file-kinds.js";
import { pathsMentionedIn, widerUntraced } from "../../core/staleness/trace.js";
import { realPathOf } from "../folders.js";
import { matchExactly } from "../glob.js";
import { importsIn, pythonModule } from "./imports.js";
import { type NamedFiles, readScriptText } from "./named-files.js";
import type { Language } from "./programs.js";
import type { ShellState } from "./shell-commands.js";

/** One invocation of Python or Node. */
export interface InterpreterCall {
  readonly language: Language;
  readonly script: string | undefined;
  readonly words: readonly string[];
  readonly state: ShellState;
  readonly input: string | undefined;
}

export interface TracerReport {
  readonly languages: ReadonlySet<string>;
  /** The files that the tracers saw run or read. */
  readonly files: ReadonlySet<string>;
  /** Those of the files that ran as code. */
  readonly code?: readonly string[];
  /** True if the program loaded a library that opens files from native code. */
  readonly hasNativeReader: boolean;
}

/** Adds the files in a program's text. `isRun` means that the program has run, and no tracer saw it. */
function readProgram(
  named: NamedFiles,
  { language, script, words, state, input = "" }: InterpreterCall,
  isRun: boolean,
): void {
  const { cwd, variables } = state;
  named.unseen = widerUntraced(named.unseen, isRun ? "all" : "data");
  const searched = (variables.get("PYTHONPATH") ?? "").split(delimiter).filter(Boolean);
  const folders = [
    script ? dirname(script) : cwd,
    ...searched.map((folder) => resolve(cwd, folder)),
    cwd,
    join(cwd, "src"),
  ];
  const module = !script && words.includes("-m") ? words[words.indexOf("-m") + 1] : undefined;
  const files = new Set(script ? [script] : module ? pythonModule(`${module}.__main__`, folders) : []);
  const read = (text: string, file: string): void => {
    for (const path of importsIn(language, text, file, folders)) files.add(path);
    for (const path of pathsMentionedIn(`\n'\n${text}`)) named.addMention("mentioned", path, [cwd, dirname(file)]);
  };
  // Code may add any folder of the project to Python's path.
  const isOpenEnded = script !== undefined && readScriptText(script).includes("sys.path");
  const modules = isOpenEnded
    ? matchExactly(cwd, ["{*,*/*,*/*/*}/*.py"]).filter((file) => !file.includes("site-packages"))
    : [];
  folders.push(...new Set(modules.flatMap((file) => [join(cwd, dirname(file)), join(cwd, dirname(dirname(file)))])));
  if (!script) read([...words, input].join("\n"), join(cwd, "-"));
  for (const file of files) {
    named.addWord("code", file, cwd);
    read(readScriptText(file), file);
  }
}

/** Adds what the tracers missed. `reported` is absent for a program that has not run. */
export function addInterpreted(named: NamedFiles, program: InterpreterCall, reported: TracerReport | undefined): void {
  const { language, script, words, state, input } = program;
  const isReported =
    reported?.languages.has(language) &&
    (!script || [script, realPathOf(script)].some((path) => reported.files.has(path)));
  if (!isReported) readProgram(named, program, reported !== undefined);
  else if (reported?.hasNativeReader) named.addData([...words, input].join("\n"), [state.cwd]);
  else return;
  named.addArguments("named", words, state.cwd);
  for (const value of state.variables.values())
    if (isTableFile(value) || isDatabaseFile(value)) named.addArguments("mentioned", [value], state.cwd);
}
