// Finds the files that a command uses by reading it, and the scripts that it runs.
import { closeSync, openSync, readFileSync, readSync, realpathSync } from "node:fs";
import { basename, delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import { decodeText } from "../../model/encoding.js";
import {
  type Access,
  computed,
  isCodeFile,
  pathsMentionedIn,
  type Scannable,
  type Trace,
  type Unseen,
  widerOf,
} from "../../model/trace.js";
import { kindOf } from "../folders.js";
import { escapePattern, matchFiles } from "../patterns.js";
import { importsIn, pythonModule } from "./imports.js";
import * as programs from "./programs.js";
import { type ShellListener, ShellReader, type ShellState, wildcard } from "./shell-commands.js";
import { stampAt } from "./stamps.js";

/** A start of Python or Node, whose tracer tells what it reads. */
interface Interpreted {
  readonly language: programs.Language;
  readonly script: string | undefined;
  readonly words: readonly string[];
  readonly state: ShellState;
  readonly input: string | undefined;
}

/** What the tracers of a task have said. */
export interface Heard {
  readonly languages: ReadonlySet<string>;
  /** The files that they saw run or read. */
  readonly files: ReadonlySet<string>;
  /** A library was loaded that opens files by itself. */
  readonly hasNativeReader: boolean;
}

/** For a program that has not run. Its text then stands for its code. */
const nothingHeard: Heard = { languages: new Set(), files: new Set(), hasNativeReader: false };

const depthMax = 16;
const scriptBytesMax = 2 ** 20;
/** How far below a folder a file is looked for whose own folder is computed. */
const anyFolder = "{,*/,*/*/,*/*/*/}";

function textAt(path: string): string {
  try {
    return Number.parseInt(stampAt(path), 10) <= scriptBytesMax ? decodeText(readFileSync(path)) : "";
  } catch {
    return "";
  }
}

/** Gives the words of a script's `#!` line, none for a script without one, and undefined for a compiled program. */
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

function realOf(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

export class Scan implements ShellListener {
  private readonly accesses: Access[] = [];
  private readonly interpreted: Interpreted[] = [];
  private unseen: Unseen | undefined;
  private depth = 0;

  /** `isBefore` says that the command has yet to run, so that files can be stamped. */
  constructor(public isBefore: boolean) {}

  start(argv: readonly string[], cwd: string, env: Readonly<Record<string, string | undefined>>): void {
    const variables = new Map(Object.entries(env).flatMap(([name, value]) => (value ? [[name, value] as const] : [])));
    this.command(argv, { cwd, variables, functions: new Set() }, undefined);
  }

  /** Reads the programs that no tracer has seen, and gives all that was found. */
  finish(heard: Heard): Trace {
    this.isBefore = false;
    for (const each of this.interpreted.splice(0)) {
      const { language, script, words, state } = each;
      const isHeard =
        heard.languages.has(language) && (!script || [script, realOf(script)].some((path) => heard.files.has(path)));
      if (!isHeard) this.readProgram(each, heard !== nothingHeard);
      if (!isHeard || heard.hasNativeReader) this.addArguments("named", words, state);
      if (isHeard && heard.hasNativeReader) this.addData(`${words.join("\n")}\n${each.input}`, [state.cwd]);
    }
    return { accesses: this.accesses, unseen: widerOf(this.unseen, heard.hasNativeReader ? "data" : undefined) };
  }

  /** Adds the data that a file of code mentions, for a library that opens it unseen. */
  addDataOf(file: string, cwd: string): void {
    this.addData(textAt(file), [cwd, dirname(file)]);
  }

  /** Adds a path that code mentions. It may start from any of the folders, or from one that the code computes. */
  addMention(use: "code" | "mentioned", path: string, folders: readonly string[]): void {
    const word = path.replace(/\*+/g, `${wildcard}$&${wildcard}`);
    const before = this.accesses.length;
    const isPlain = word === path && !path.includes(computed);
    for (const folder of new Set(folders))
      if (!isPlain || kindOf(resolve(folder, path))) this.addWord(use, word, folder);
    const isBare = !path.startsWith(computed) && !isAbsolute(path) && !path.includes("/");
    if (isBare && this.accesses.length === before)
      for (const folder of new Set(folders)) this.addWord(use, `${computed}/${word}`, folder);
  }

  garbled(): void {
    this.unseen = "all";
  }

  file(use: Access["use"], word: string, { cwd }: ShellState): void {
    this.addWord(use, word, cwd);
  }

  command(argv: readonly string[], state: ShellState, input: string | undefined): void {
    if (++this.depth <= depthMax && argv.length > 0) this.dispatch(argv, state, input);
    this.depth--;
  }

  private dispatch([name = "", ...rest]: readonly string[], state: ShellState, input: string | undefined): void {
    const program = basename(name);
    const language = programs.languageOf(program);
    const isOwn = name.includes("/") && !/^(\/usr|\/usr\/local)?\/s?bin\//.test(name);
    const wrapped = isOwn ? undefined : programs.wrappedIn(program, rest);
    if (language) this.interpret(language, rest, state, input);
    else if (wrapped) this.command(wrapped, state, input);
    else if (programs.shells.has(program)) this.runShell(rest, state, input);
    else if (name === "." || name === "source") this.readScripts(rest[0] ?? "", state, () => state);
    else if (name === "eval") this.readShell(rest.join(" "), state);
    else if (isOwn || !this.isKnown(program, rest, state)) this.runFile(name, rest, state, input);
  }

  private isKnown(program: string, rest: readonly string[], state: ShellState): boolean {
    const operands = rest.filter((word) => !word.startsWith("-"));
    if (programs.readsArguments.has(program)) this.addArguments("read", rest, state);
    else if (programs.writesArguments.has(program)) this.addArguments("write", operands, state);
    else if (programs.usesArguments.has(program)) this.addArguments("named", rest, state);
    else if (programs.listsFolders.has(program)) for (const word of operands) this.addListing(word, program, state);
    else if (programs.testsFiles.has(program)) {
      // Only a file's arrival can change what a test of it gives.
      const tested = rest.filter((_, at) => /^-[efrs]$/.test(rest[at - 1] ?? ""));
      this.addArguments(
        "read",
        tested.filter((word) => !kindOf(resolve(state.cwd, word))),
        state,
      );
    } else return programs.readsNothing.has(program);
    return true;
  }

  private addListing(word: string, program: string, { cwd }: ShellState): void {
    if (word.includes(wildcard)) this.addWord("list", word, cwd);
    else if (kindOf(resolve(cwd, word)) === "folder")
      this.accesses.push({ use: "list", path: resolve(cwd, word), pattern: program === "find" ? "**" : "*" });
  }

  private runFile(name: string, rest: readonly string[], state: ShellState, input: string | undefined): void {
    const onPath = (state.variables.get("PATH") ?? "")
      .split(delimiter)
      .map((folder) => resolve(state.cwd, folder, name));
    const files = /[/\0]/.test(name)
      ? this.addWord("code", name, state.cwd)
      : onPath.filter((path) => kindOf(path) === "file").slice(0, 1);
    let isRead = files.length > 0;
    for (const file of files) {
      const interpreter = interpreterOf(file);
      // What is installed on PATH is not the project's, though its tracer may tell what it reads.
      const isInstalled = !name.includes("/") && !file.startsWith(`${state.cwd}/`);
      if (!interpreter || isInstalled) isRead = false;
      else this.command([...(interpreter.length > 0 ? interpreter : ["sh"]), file, ...rest], state, input);
      if (!isInstalled) this.addWord("code", file, state.cwd);
    }
    if (isRead) return;
    this.unseen = "all";
    const before = this.accesses.length;
    this.addArguments("named", rest, state);
    const texts = [...rest, input ?? ""];
    // A query or a script may name further files, as `.read` and `read_csv` do.
    for (const { path } of this.accesses.slice(before)) if (isCodeFile(path)) texts.push(textAt(path));
    for (const text of texts) {
      const included = Array.from(
        text.matchAll(/^\s*(?:\.read|\.import|\\ir?|source) +(?:-\S+ +)*([^\s'";]+)/gm),
        ([, path = ""]) => path,
      );
      for (const path of [...included, ...(/["']/.test(text) ? pathsMentionedIn(text) : [])])
        this.addMention("mentioned", path, [state.cwd]);
    }
  }

  private runShell(rest: readonly string[], state: ShellState, input: string | undefined): void {
    const at = rest.findIndex((word, position) => !/^[-+]/.test(word) && !/^[-+]\w*o$/.test(rest[position - 1] ?? ""));
    const [first, ...given] = at === -1 ? [] : rest.slice(at);
    const inner = (words: readonly string[]): ShellState => {
      const inherited = [...state.variables].filter(([name]) => !/^\d|@/.test(name));
      const numbered = words.map((word, position) => [String(position), word] as const);
      const variables = new Map([...inherited, ...numbered, ["@", words.slice(1).join("\n")]]);
      return { cwd: state.cwd, variables, functions: new Set() };
    };
    if (first === undefined) this.readShell(input ?? computed, inner([]));
    else if (rest.slice(0, at).some((flag) => /^-\w*c/.test(flag))) this.readShell(first, inner(given));
    else this.readScripts(first, state, (file) => inner([file, ...given]));
  }

  private readScripts(word: string, state: ShellState, stateFor: (file: string) => ShellState): void {
    const files = this.addWord("code", word, state.cwd).filter((file) => kindOf(file) === "file");
    if (files.length === 0) this.unseen = "all";
    for (const file of files) this.readShell(textAt(file), stateFor(file));
  }

  private readShell(text: string, state: ShellState): void {
    try {
      new ShellReader(this, state).read(text);
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      this.garbled();
    }
  }

  private interpret(language: programs.Language, words: readonly string[], state: ShellState, input?: string): void {
    const end = words.findIndex((word) => /^(-[a-zA-Z]*[cmep]|--eval|--print|-)$/.test(word));
    const script = words
      .slice(0, end === -1 ? undefined : end)
      .map((word) => resolve(state.cwd, word))
      .find((path) => kindOf(path) === "file");
    if (script) this.addWord("code", script, state.cwd);
    this.interpreted.push({ language, script, words, input, state: { ...state, variables: new Map(state.variables) } });
  }

  private readProgram({ language, script, words, state, input = "" }: Interpreted, isRun: boolean): void {
    const { cwd, variables } = state;
    this.unseen = widerOf(this.unseen, isRun ? "all" : "data");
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
      for (const path of pathsMentionedIn(`\n'\n${text}`)) this.addMention("mentioned", path, [cwd, dirname(file)]);
    };
    if (!script) read([...words, input].join("\n"), join(cwd, "-"));
    for (const file of files) {
      this.addWord("code", file, cwd);
      read(textAt(file), file);
    }
  }

  private addData(text: string, folders: readonly string[]): void {
    for (const path of pathsMentionedIn(text)) if (!isCodeFile(path)) this.addMention("mentioned", path, folders);
  }

  private addArguments(use: Access["use"], words: readonly string[], { cwd }: ShellState): void {
    for (const word of words) {
      // As in `--config=a.yml`, `if=a.csv` and `@body.json`.
      const value = /^(?:-*[\w.-]+=@?|@)(.+)$/s.exec(word)?.[1];
      for (const each of [word.startsWith("-") ? "" : word, value ?? ""])
        if (each.length < 1024 && /^[^\n]+$/.test(each) && !each.includes("://")) this.addWord(use, each, cwd);
    }
  }

  /** Gives the files that the word stands for. */
  private addWord(use: Access["use"], word: string, cwd: string): string[] {
    const whole = word.startsWith(computed) ? join(cwd, word) : resolve(cwd, word);
    // biome-ignore lint/suspicious/noControlCharactersInRegex: these two mark a word's open parts.
    const open = whole.search(/[\0\u0001]/);
    if (open === -1) return this.addFiles(use, [whole]);
    const path = dirname(`${whole.slice(0, open)}x`);
    const rest = whole.slice(path.length).replace(/^\//, "");
    const pieces = rest.split(wildcard).map((piece, at) => (at % 2 === 1 ? piece : escapePattern(piece)));
    const pattern = pieces.join("").replace(/^\0\//, anyFolder).replace(/\0+/g, "*");
    const isComputed = rest.includes(computed);
    if (use === "write") return [];
    // Without a known ending, or from the root, such a word could be any file.
    if (path === "/" || (isComputed && !/\.\w+$/.test(rest))) {
      this.unseen = "all";
      return [];
    }
    const isNamed = !basename(rest).includes(computed) && /^[^\0]*$/.test(rest.replace(/^\0\//, ""));
    if (isComputed && !isNamed && use !== "code" && !isCodeFile(rest)) {
      this.unseen ??= "data";
      this.accesses.push({ use: "guess", path, pattern: rest.includes("/") ? pattern : anyFolder + pattern });
      return [];
    }
    if (!isComputed) this.accesses.push({ use: "list", path, pattern });
    const files = matchFiles(path, [pattern], { expandDirectories: false, ignore: ["**/node_modules/**"] });
    return use === "list"
      ? []
      : this.addFiles(
          use,
          files.map((file) => join(path, file)),
        );
  }

  private addFiles(use: Access["use"], paths: string[]): string[] {
    for (const path of paths) this.accesses.push({ use, path, stamp: this.isBefore ? stampAt(path) : undefined });
    return paths;
  }
}

export function scan(subject: Scannable): Trace {
  const found = new Scan(false);
  if ("argv" in subject) found.start(subject.argv, subject.cwd, subject.env);
  else for (const path of subject.paths) found.addMention(subject.use, path, subject.folders);
  return found.finish(nothingHeard);
}
