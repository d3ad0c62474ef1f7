// Lexes just enough POSIX sh to tell which kind of quoting surrounds each hole in a command.
import { TaskError } from "../../../util/errors.js";
import { limits } from "../../limits.js";

/** Marks where a value goes. A real command cannot contain this character. */
export const hole = "\0";

type Quoting =
  | "word"
  | "single"
  | "double"
  | "comment"
  | "arithmetic"
  | "backquotes"
  | "here-document"
  | "delimiter"
  /** The name or operator of a `${…}`, or a `$'…'`. */
  | "expansion";

export interface HoleContext {
  readonly quoting: Quoting;
  /** The text just before the hole that would act on the value: a backslash, `$`, or `$` and a name. */
  readonly after: string | undefined;
  /** The word that ends the here-document, if the hole is in one. */
  readonly delimiter?: string;
  /** Whether the here-document expands `$`. It is set only for a hole directly in the document's text. */
  readonly expands?: boolean;
}

interface HereDocument {
  readonly delimiter: string;
  readonly stripsTabs: boolean;
  readonly expands: boolean;
}

const stuckToHole = new RegExp(`(\\\\|\\$(?:[A-Za-z_]\\w*)?)?${hole}`, "y");
const comparesNumbers = /^-(?:eq|ne|lt|le|gt|ge)$/;
const endsWord = /[ \t\n;&|<>()]/;
const leadsToCommand = new Set(["if", "then", "else", "elif", "do", "while", "until", "!", "{"]);

/** Finds the words that bash evaluates as arithmetic even after expanding them, which can run a command. */
class EvaluatedWords {
  private command: string | undefined;
  private previous = { word: "", firstHole: 0 };

  /** Takes each word in turn. Returns the index of the first hole that is evaluated, if any is. */
  from(word: string, startsCommand: boolean, firstHole: number): number | undefined {
    const { previous } = this;
    this.previous = { word, firstHole };
    // Inside `[[ ]]`, `&&` starts no command.
    if (word === "]]") this.command = undefined;
    else if (startsCommand && this.command !== "[[") this.command = word;
    const inTest = this.command === "[[";
    if (inTest && comparesNumbers.test(word)) return previous.firstHole;
    const isSubscript = /^\w+\[([^\]]*)\]\+?=/.exec(word)?.[1]?.includes(hole) && this.command === word;
    return (inTest && comparesNumbers.test(previous.word)) || this.command === "let" || isSubscript
      ? firstHole
      : undefined;
  }
}

function checkDepth(depth: number): void {
  if (depth <= limits.nesting) return;
  throw new TaskError(`the command nests deeper than the limit of ${limits.nesting} levels; move it to a script`);
}

class Lexer {
  readonly contexts: HoleContext[] = [];
  private at = 0;
  private depth = 0;
  private hereDocuments: HereDocument[] = [];
  /** The positions where `((` opened subshells. Trying them again would double the work at every level. */
  private readonly subshells = new Set<number>();

  constructor(private readonly text: string) {}

  /** Reads commands, up to the `)` that closes them if they are `nested`. */
  commands(nested: boolean): void {
    // A `case` pattern ends in a `)` that closes nothing.
    const open: ("(" | "case")[] = [];
    let startsCommand = true;
    const evaluated = new EvaluatedWords();
    while (this.at < this.text.length) {
      const character = this.text[this.at] ?? "";
      // A continued line starts no word, so a `#` after it is still a comment.
      if (this.skip("\\\n")) continue;
      if (character === "#") this.plain(this.endOf("\n"), "comment");
      else if (this.skip("<<<")) startsCommand = false;
      else if (this.skip("<<")) this.hereDocumentOperator();
      else if (this.arithmeticCommand()) startsCommand = false;
      else if (endsWord.test(character)) {
        this.at++;
        if (character === "\n") this.hereDocumentBodies();
        else if (character === "(") open.push("(");
        else if (character === ")" && open.at(-1) !== "case" && !open.pop() && nested) return;
        startsCommand ||= "\n;&|()".includes(character);
      } else {
        const first = this.contexts.length;
        const word = this.word();
        const from = evaluated.from(word, startsCommand, first);
        if (from !== undefined) this.restrict(from, () => true, { quoting: "arithmetic" });
        if (startsCommand && word === "case") open.push("case");
        else if (startsCommand && word === "esac" && open.at(-1) === "case") open.pop();
        startsCommand &&= leadsToCommand.has(word);
      }
    }
  }

  private skip(text: string): boolean {
    if (!this.text.startsWith(text, this.at)) return false;
    this.at += text.length;
    return true;
  }

  private endOf(closer: string): number {
    const found = this.text.indexOf(closer, this.at);
    return found === -1 ? this.text.length : found;
  }

  /** Reads text in which nothing is special. */
  private plain(end: number, quoting: Quoting): void {
    for (; this.at < end; this.at++) {
      if (this.text[this.at] === hole) this.contexts.push({ quoting, after: undefined });
    }
  }

  /** Reads a hole, with any prefix that is stuck to it. */
  private readHole(quoting: Quoting): boolean {
    stuckToHole.lastIndex = this.at;
    const [whole, after] = stuckToHole.exec(this.text) ?? [];
    if (whole === undefined) return false;
    this.at += whole.length;
    this.contexts.push({ quoting, after });
    return true;
  }

  /** Reads one character, escape or expansion. */
  private step(quoting: Quoting, isInQuotes = quoting !== "word"): void {
    if (this.readHole(quoting) || this.skip("$$")) return;
    checkDepth(++this.depth);
    if (this.skip("\\")) this.at++;
    else if (this.skip("`")) this.escapedUntil("`", "backquotes");
    else if (this.skip("$((")) this.arithmetic("(", ")", 2);
    else if (this.skip("$[")) this.arithmetic("[", "]", 1);
    else if (this.skip("$(")) this.commands(true);
    else if (this.skip("${")) this.parameter(quoting, isInQuotes);
    else this.at++;
    this.depth--;
  }

  private stepOrQuote(quoting: Quoting): void {
    if (this.skip("$'")) this.escapedUntil("'", "expansion");
    else if (this.skip('"')) this.doubleQuotes();
    else if (this.skip("'")) this.plain(this.endOf("'") + 1, "single");
    else this.step(quoting);
  }

  private word(): string {
    const start = this.at;
    while (this.at < this.text.length && !endsWord.test(this.text[this.at] ?? "")) this.stepOrQuote("word");
    return this.text.slice(start, this.at);
  }

  private doubleQuotes(): void {
    while (this.at < this.text.length && !this.skip('"')) this.step("double");
  }

  private escapedUntil(closer: string, quoting: Quoting): void {
    while (this.at < this.text.length && !this.skip(closer)) {
      if (!this.readHole(quoting)) this.at += this.text[this.at] === "\\" ? 2 : 1;
    }
  }

  /** Reads `(( … ))`, unless the brackets turn out to open two subshells. */
  private arithmeticCommand(): boolean {
    const [start, first] = [this.at, this.contexts.length];
    if (this.subshells.has(start) || !this.skip("((")) return false;
    this.arithmetic("(", ")", 1);
    if (this.skip(")")) return true;
    this.subshells.add(start);
    this.at = start;
    this.contexts.length = first;
    return false;
  }

  private arithmetic(opener: string, closer: string, open: number): void {
    const first = this.contexts.length;
    for (let depth = open; depth > 0 && this.at < this.text.length; ) {
      if (this.skip(opener)) checkDepth(++depth);
      else if (this.skip(closer)) depth--;
      else this.step("arithmetic");
    }
    // The result of an expansion in here is evaluated too, but the words of a command are not.
    this.restrict(first, ({ quoting }) => quoting === "expansion", { quoting: "arithmetic" });
  }

  private parameter(outer: Quoting, isInQuotes: boolean): void {
    const head = /[\w@*#?$!]+(:?[-=?+]|##?|%%?)/y;
    head.lastIndex = this.at;
    const operator = head.exec(this.text)?.[1];
    const hasWord = operator !== undefined && outer !== "arithmetic";
    // Within double quotes a single quote is a plain character, except in a pattern.
    const takesSingleQuotes = !isInQuotes || /[#%]/.test(operator ?? "");
    const first = this.contexts.length;
    while (this.at < this.text.length && !this.skip("}")) {
      if (takesSingleQuotes || this.text[this.at] === '"') this.stepOrQuote("word");
      else this.step("word", true);
    }
    if (!hasWord) this.restrict(first, () => true, { quoting: "expansion" });
  }

  /** Applies `to` to the matching holes from index `first` on, once an enclosing construct is known. */
  private restrict(first: number, applies: (context: HoleContext) => boolean, to: Partial<HoleContext>): void {
    for (const [offset, context] of this.contexts.slice(first).entries()) {
      if (applies(context)) this.contexts[first + offset] = { ...context, ...to };
    }
  }

  private hereDocumentOperator(): void {
    const stripsTabs = this.skip("-");
    while (this.skip(" ") || this.skip("\t"));
    const first = this.contexts.length;
    const written = this.word();
    this.restrict(first, () => true, { quoting: "delimiter" });
    const delimiter = written.replace(/'([^']*)'|"([^"]*)"|\\(.)/gs, "$1$2$3");
    this.hereDocuments.push({ delimiter, stripsTabs, expands: delimiter === written });
  }

  private hereDocumentBodies(): void {
    const documents = this.hereDocuments;
    this.hereDocuments = [];
    for (const { delimiter, stripsTabs, expands } of documents) {
      const first = this.contexts.length;
      while (this.at < this.text.length) {
        const line = this.text.slice(this.at, this.endOf("\n"));
        if ((stripsTabs ? line.replace(/^\t+/, "") : line) === delimiter) {
          this.at += line.length + 1;
          break;
        }
        if (!expands) this.plain(this.endOf("\n") + 1, "here-document");
        else while (this.at < this.text.length && !this.skip("\n")) this.step("here-document");
      }
      this.restrict(first, ({ quoting, delimiter }) => quoting === "here-document" && !delimiter, { expands });
      this.restrict(first, ({ quoting }) => quoting !== "arithmetic", { quoting: "here-document", delimiter });
    }
  }
}

/** Returns the context of each hole, in order. @throws TaskError */
export function holeContexts(command: string): HoleContext[] {
  const lexer = new Lexer(command);
  lexer.commands(false);
  return lexer.contexts;
}
