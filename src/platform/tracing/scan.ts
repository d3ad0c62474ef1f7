// Finds the files that a command uses by reading the command and the scripts that it runs.
import { closeSync, openSync, readSync } from "node:fs";
import { basename, delimiter, resolve } from "node:path";
import type { Environment } from "../../core/platform.js";
import { affectingResults } from "../../core/staleness/environment.js";
import { computed, type FileAccess, type Scannable, type Trace, widerUntraced } from "../../core/staleness/trace.js";
import { pathKind } from "../folders.js";
import { addInterpreted, type InterpreterCall, type TracerReport } from "./interpreted.js";
import { NamedFiles, readScriptText } from "./named-files.js";
import { variablesNamedIn, variablesNamedInFile } from "./named-variables.js";
import * as programs from "./programs.js";
import { type ShellListener, ShellReader, type ShellState } from "./shell-commands.js";
import { separator, wildcard } from "./shell-words.js";
import { type Recipe, recipeOf } from "./task-runners.js";

const depthMax = 16;
/** The most commands to follow through nested loops and recursive scripts. The rest counts as untraced. */
const stepsMax = 20_000;

/** Returns the words of a script's `#!` line, none for a script without one, and undefined for a compiled program. */
function interpreterOf(path: string): string[] | undefined {
  const start = Buffer.alloc(256);
  try {
    const descriptor = openSync(path, "r");
    const head = start.subarray(0, readSync(descriptor, start));
    closeSync(descriptor);
    return head.includes(0) ? undefined : (/^#!(.*)/.exec(head.toString())?.[1]?.trim().split(/\s+/) ?? []);
  } catch {
    return undefined;
  }
}

export class CommandScan implements ShellListener {
  readonly files: NamedFiles;
  private readonly interpreted: InterpreterCall[] = [];
  /** The working directories of the programs that could not be followed. */
  private readonly folders = new Set<string>();
  /** The variables that the code names. `envs` are those of `start`. */
  private readonly named = new Set<string>();
  private envs: readonly Environment[] = [];
  private depth = 0;
  private steps = 0;

  constructor(isBefore: boolean) {
    this.files = new NamedFiles(isBefore);
  }

  /** Reads a command. The variables in each of `envs` replace those in the ones before it. */
  start(argv: readonly string[], cwd: string, ...envs: Environment[]): void {
    const variables = new Map<string, string>();
    this.envs = envs;
    for (const env of envs) {
      for (const name in env) {
        const value = env[name];
        if (value) variables.set(name, value);
        else variables.delete(name);
      }
    }
    this.command(argv, { cwd, variables, functions: new Map() }, undefined);
  }

  /** Reads the programs that no tracer has seen, and returns the whole trace. */
  finish(reported?: TracerReport): Trace {
    const { files } = this;
    for (const program of this.interpreted) addInterpreted(files, program, reported);
    // An unknown program may read any query in the trace. The list grows as queries include others.
    const queries = new Set<string>();
    for (const { path } of this.folders.size > 0 ? files.accesses : []) {
      if (!/\.sql$/i.test(path) || queries.has(path) || reported?.files.has(path)) continue;
      queries.add(path);
      for (const cwd of this.folders) files.addIncluded(readScriptText(path), cwd);
    }
    return {
      accesses: files.accesses,
      unseen: widerUntraced(files.unseen, reported?.hasNativeReader ? "data" : undefined),
      variables: this.namedVariables(reported),
    };
  }

  /** Returns the variables that the command and its code take from the process that runs the task. */
  private namedVariables(reported: TracerReport | undefined): string[] {
    const inline = this.interpreted.flatMap(({ words, input = "" }) => variablesNamedIn([...words, input].join("\n")));
    const scripts = this.files.accesses.flatMap(({ use, path }) => (use === "code" ? path : []));
    const code = this.interpreted.length > 0 ? new Set([...scripts, ...(reported?.code ?? [])]) : [];
    const names = new Set([...this.named, ...inline, ...[...code].flatMap(variablesNamedInFile)]);
    const own = this.envs.slice(1);
    return affectingResults(names).filter((name) => !own.some((env) => Object.hasOwn(env, name)));
  }

  /** True if Node runs under its permission model, in which it refuses to load a tracer. */
  get restrictsNode(): boolean {
    return this.interpreted.some(({ words }) => words.some((word) => /^--(experimental-)?permission$/.test(word)));
  }

  takeStep(): boolean {
    if (++this.steps > stepsMax) this.markUntraced();
    return this.steps <= stepsMax;
  }

  variable(name: string, value: string | undefined): void {
    // The script has assigned any other value, and its own variables are mostly in lower case.
    const isInherited = value === (this.envs[0]?.[name] || undefined);
    if (isInherited && (value !== undefined || /^[A-Z][A-Z\d_]+$/.test(name))) this.named.add(name);
  }

  markUntraced(): void {
    this.files.unseen = "all";
  }

  file(use: FileAccess["use"], word: string, { cwd }: ShellState): void {
    this.files.addWord(use, word, cwd);
  }

  command(argv: readonly string[], state: ShellState, input: string | undefined): void {
    if (++this.depth > depthMax) this.markUntraced();
    else if (argv.length > 0) this.dispatch(argv, state, input);
    this.depth--;
  }

  private dispatch([name = "", ...rest]: readonly string[], state: ShellState, input: string | undefined): void {
    const program = basename(name);
    const language = programs.languageOf(program);
    const isOwn = name.includes("/") && !/^(\/usr|\/usr\/local)?\/s?bin\//.test(name);
    const wrapped = isOwn ? undefined : programs.wrappedIn(program, rest);
    const recipe = isOwn ? undefined : recipeOf(program, rest, state.cwd);
    // The arguments that these pass to a command cannot be seen.
    if (program === "xargs" || (program === "find" && rest.some((word) => word.startsWith("-exec"))))
      this.markUntraced();
    if (language) this.interpret(language, rest, state, input);
    else if (recipe) this.runRecipe(recipe, state);
    else if (wrapped) this.command(wrapped, state, input);
    else if (programs.shells.has(program)) this.runShell(rest, state, input);
    else if (name === "." || name === "source") this.readScripts(rest[0] ?? "", state, () => state);
    else if (name === "eval") this.readShell(rest.join(" "), state);
    else if (isOwn || !this.isKnown(program, rest, state)) this.runFile(name, rest, state, input);
  }

  /** Adds the files that a common program uses. Returns false for any other program. */
  private isKnown(program: string, rest: readonly string[], state: ShellState): boolean {
    const operands = rest.filter((word) => !word.startsWith("-"));
    if (programs.readsArguments.has(program)) this.files.addArguments("read", rest, state.cwd);
    else if (programs.writesArguments.has(program)) this.files.addArguments("write", operands, state.cwd);
    else if (programs.usesArguments.has(program)) this.files.addArguments("named", rest, state.cwd);
    else if (program === "ls") for (const word of operands) this.addListing(word, "*", state);
    else if (program === "find") {
      const name = rest.find(
        (_, at) => rest[at - 1] === "-name" && !rest.includes("-o") && !/^(!|-not)$/.test(rest[at - 2] ?? ""),
      );
      const end = rest.findIndex((word) => /^[-(!]/.test(word));
      for (const word of rest.slice(0, end === -1 ? undefined : end))
        this.addListing(word, `**/${name?.replaceAll(wildcard, "") ?? "*"}`, state, "dotfiles");
    } else if (programs.testsFiles.has(program)) {
      // Only a file's arrival can change the result of a test for it.
      const tested = rest.filter((_, at) => /^-[efrs]$/.test(rest[at - 1] ?? ""));
      this.files.addArguments(
        "read",
        tested.filter((word) => !pathKind(resolve(state.cwd, word))),
        state.cwd,
      );
    } else return programs.readsNothing.has(program);
    return true;
  }

  private addListing(word: string, pattern: string, { cwd }: ShellState, reach?: "dotfiles"): void {
    if (word.includes(wildcard)) this.files.addWord("list", word, cwd);
    else if (pathKind(resolve(cwd, word)) === "folder")
      this.files.accesses.push({ use: "list", path: resolve(cwd, word), pattern, reach });
  }

  private runFile(name: string, rest: readonly string[], state: ShellState, input: string | undefined): void {
    const onPath = (state.variables.get("PATH") ?? "")
      .split(delimiter)
      .map((folder) => resolve(state.cwd, folder, name));
    const files =
      name.includes("/") || name.includes(computed)
        ? this.files.addWord("code", name, state.cwd)
        : onPath.filter((path) => pathKind(path) === "file").slice(0, 1);
    let isRead = files.length > 0;
    for (const file of files) {
      const interpreter = interpreterOf(file);
      // A program installed on PATH is not the project's, though its tracer may report what it reads.
      const isInstalled = !name.includes("/") && !file.startsWith(`${state.cwd}/`);
      if (!interpreter || isInstalled) isRead = false;
      else this.command([...(interpreter.length > 0 ? interpreter : ["sh"]), file, ...rest], state, input);
      if (!isInstalled) this.files.addWord("code", file, state.cwd);
    }
    if (isRead) return;
    this.files.unseen = "all";
    this.folders.add(state.cwd);
    this.files.addArguments("named", rest, state.cwd);
    for (const text of [...rest, input ?? ""]) this.files.addIncluded(text, state.cwd);
    // The program may be a wrapper that we do not know, such as `flock`.
    const at = rest.findIndex(
      (word) => programs.isRunnable(word) && (!word.includes(".") || pathKind(resolve(state.cwd, word))),
    );
    const [script = "", ...given] = rest.slice(at);
    if (at !== -1) this.command([...(script.endsWith(".sh") ? ["sh"] : []), script, ...given], state, input);
  }

  private runRecipe({ cwd, file, commands, needs }: Recipe, state: ShellState): void {
    this.markUntraced();
    if (file) this.files.addWord("code", file, cwd);
    this.files.addArguments("named", needs, cwd);
    for (const text of commands)
      this.readShell(text, { cwd, variables: new Map(state.variables), functions: new Map() });
  }

  private runShell(rest: readonly string[], state: ShellState, input: string | undefined): void {
    const at = rest.findIndex((word, position) => !/^[-+]/.test(word) && !/^[-+]\w*o$/.test(rest[position - 1] ?? ""));
    const [first, ...given] = at === -1 ? [] : rest.slice(at);
    const inner = ([name = "sh", ...words]: readonly string[]): ShellState => {
      const variables = new Map([...state.variables, ["0", name], ["@", words.join(separator)]]);
      return { cwd: state.cwd, variables, functions: new Map() };
    };
    // However a script parses its arguments, it is likely to use the files among them.
    const existing = given.filter((word) => pathKind(resolve(state.cwd, word.replace(/^-[\w-]+=/, ""))) === "file");
    this.files.addArguments("named", existing, state.cwd);
    if (first === undefined) this.readShell(input ?? computed, inner([]));
    else if (rest.slice(0, at).some((flag) => /^-\w*c/.test(flag))) this.readShell(first, inner(given));
    else this.readScripts(first, state, (file) => inner([file, ...given]));
  }

  private readScripts(word: string, state: ShellState, stateFor: (file: string) => ShellState): void {
    const files = this.files.addWord("code", word, state.cwd).filter((file) => pathKind(file) === "file");
    if (files.length === 0) this.files.unseen = "all";
    for (const file of files) this.readShell(readScriptText(file), stateFor(file));
  }

  private readShell(text: string, state: ShellState): void {
    try {
      new ShellReader(this, state).read(text);
    } catch {
      // The shell may well run what the parser rejects.
      this.markUntraced();
    }
  }

  private interpret(language: programs.Language, words: readonly string[], state: ShellState, input?: string): void {
    const end = words.findIndex((word) => /^(-[a-zA-Z]*[cmep]|--eval|--print|-)$/.test(word));
    const script = words
      .slice(0, end === -1 ? undefined : end)
      .map((word) => resolve(state.cwd, word))
      .find((path) => pathKind(path) === "file");
    if (script) this.files.addWord("code", script, state.cwd);
    this.interpreted.push({ language, script, words, input, state: { ...state, variables: new Map(state.variables) } });
  }
}

export function scan(subject: Scannable): Trace {
  const found = new CommandScan(false);
  if ("argv" in subject) found.start(subject.argv, subject.cwd, subject.env);
  else for (const path of subject.paths) found.files.addMention(subject.use, path, subject.folders);
  return found.finish();
}
