// Collects the files that the words of commands, and the strings of programs, refer to.
import { dirname, isAbsolute, join, resolve } from "node:path";
import { isCodeFile } from "../../core/staleness/file-kinds.js";
import { computed, type FileAccess, pathsMentionedIn, type Untraced } from "../../core/staleness/trace.js";
import { pathKind, textOrEmpty } from "../folders.js";
import { escapePattern, matchExactly } from "../glob.js";
import { wildcard } from "./shell-words.js";
import { stampAt } from "./stamps.js";

const scriptBytesMax = 2 ** 20;
/** The depths at which to look for a file whose folder is computed. */
const anyFolder = "{,*/,*/*/,*/*/*/}";

/** Returns a script's text, or "" if the file is unreadable or too long to be a script. */
export const readScriptText = (path: string): string =>
  Number.parseInt(stampAt(path), 10) <= scriptBytesMax ? textOrEmpty(path) : "";

export class NamedFiles {
  readonly accesses: FileAccess[] = [];
  unseen: Untraced | undefined;

  /** `isBefore` means that the command has yet to run, so that files can be stamped. */
  constructor(public isBefore: boolean) {}

  /** Adds a path that code mentions. It may be relative to any of the folders, or to one that the code computes. */
  addMention(use: "code" | "mentioned", path: string, folders: readonly string[]): void {
    const word = path.replace(/\*+/g, `${wildcard}$&${wildcard}`);
    const before = this.accesses.length;
    const isPlain = word === path && !path.includes(computed);
    for (const folder of new Set(folders))
      if (!isPlain || pathKind(resolve(folder, path))) this.addWord(use, word, folder);
    const isBare = !path.startsWith(computed) && !isAbsolute(path) && !path.includes("/");
    if (isBare && this.accesses.length === before)
      for (const folder of new Set(folders)) this.addWord(use, `${computed}/${word}`, folder);
  }

  /** Adds the data files that code mentions, for a library that opens them untraced. */
  addData(text: string, folders: readonly string[]): void {
    for (const path of pathsMentionedIn(text)) if (!isCodeFile(path)) this.addMention("mentioned", path, folders);
  }

  /** Adds the data files that a settings file names, with or without quotes. */
  addDataInSettings(text: string, folders: readonly string[]): void {
    for (const word of new Set(text.match(/[^\s"',:=[\]]+\.\w+/g))) this.addData(word, folders);
  }

  /** Adds the files that a query, or a script for another program, includes or names. */
  addIncluded(text: string, cwd: string): void {
    const included = text.matchAll(/^\s*(?:\.read|\.import|\\ir?|source) +(?:-\S+ +)*([^\s'";]+)/gm);
    const paths = [
      ...Array.from(included, ([, path = ""]) => path),
      ...(/["']/.test(text) ? pathsMentionedIn(text) : []),
    ];
    for (const path of paths) this.addMention("mentioned", path, [cwd]);
  }

  addArguments(use: FileAccess["use"], words: readonly string[], cwd: string): void {
    for (const word of words) {
      // Find the path in `--config=a.yml`, `if=a.csv` and `@body.json`.
      const value = /^(?:-*[\w.-]+=@?|@)(.+)$/s.exec(word)?.[1];
      for (const each of [word.startsWith("-") ? "" : word, value ?? ""])
        if (each.length < 1024 && /^[^\n]+$/.test(each) && !each.includes("://")) this.addWord(use, each, cwd);
    }
  }

  /** Adds the files that a word refers to, and returns them. A glob adds a listing, and a computed path a guess. */
  addWord(use: FileAccess["use"], word: string, cwd: string): string[] {
    const whole = word.startsWith(computed) ? join(cwd, word) : resolve(cwd, word);
    // biome-ignore lint/suspicious/noControlCharactersInRegex: these two mark a word's open parts.
    const open = whole.search(/[\0\u0001]/);
    if (open === -1) return this.addFiles(use, [whole]);
    const path = dirname(`${whole.slice(0, open)}x`);
    const rest = whole.slice(path.length).replace(/^\//, "");
    const pieces = rest.split(wildcard).map((piece, at) => (at % 2 === 1 ? piece : escapePattern(piece)));
    // A computed folder may be several, and a bare name in code may lie in any.
    const pattern = pieces.join("").replace(/^\0\//, anyFolder).replace(/\0+/g, "*");
    const isVague = rest.startsWith(computed) && !rest.includes("/") && use !== "read" && use !== "named";
    const isComputed = rest.includes(computed);
    if (use === "write") return [];
    // Without a known ending, or from the root, such a word could be any file.
    if (path === "/" || (isComputed && !/\.\w+$/.test(rest))) {
      this.unseen = "all";
      return [];
    }
    if (isComputed && use !== "code" && !isCodeFile(rest)) {
      this.unseen ??= "data";
      this.accesses.push({ use: "guess", path, pattern: isVague ? anyFolder + pattern : pattern });
      return [];
    }
    if (!isComputed) this.accesses.push({ use: "list", path, pattern });
    const paths = matchExactly(path, [isVague ? anyFolder + pattern : pattern]).map((file) => join(path, file));
    return use === "list" ? [] : this.addFiles(use, paths);
  }

  private addFiles(use: FileAccess["use"], paths: string[]): string[] {
    // A program that reads a folder, as `grep -r` does, reads what it holds.
    const useOf = (path: string): FileAccess["use"] => (use === "read" && pathKind(path) === "folder" ? "named" : use);
    for (const path of paths)
      this.accesses.push({ use: useOf(path), path, stamp: this.isBefore ? stampAt(path) : undefined });
    return paths;
  }
}
