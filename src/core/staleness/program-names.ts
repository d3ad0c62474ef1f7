// Finds where a program's text names its inputs, its assets or its node, and spells those names as they were before a
// rename. It knows the usual ways to read inputs in a shell, jq, Python and JavaScript. With any other, the names count
// as data, so a doubt makes a result stale.

import type { Reference, Template } from "../templates/parse.js";
import { hasChanges, isGone, type Spelling } from "./names.js";

/** What an expression holds: the object on the stdin of a `subprocess`, or an object whose keys are names. */
type Value = "task" | Spelling;

export interface ProgramNames {
  readonly inputs: Spelling;
  readonly output: Spelling;
  readonly stdin: Value | undefined;
  readonly isNodeRenamed: boolean;
  readonly isGraphRenamed: boolean;
  /** True if stdout goes to the log. */
  readonly logsStdout: boolean;
}

/** The characters that stand for a template's references in a program's text. These two references hold names. */
const marks = { "run.id": "\u0001", "run.summary": "\u0002" };

export const holdsNames = ({ text }: Reference): boolean => Object.hasOwn(marks, text);

/** Returns a part of a template as it appears in a program's text. */
export const textOfPart = (part: Template[number]): string =>
  typeof part === "string" ? part : holdsNames(part) ? marks[part.text as keyof typeof marks] : "\0";

const quoted = (text: string): string => String.raw`\\?["']${text}\\?["']`;
const pythonVariable = (name: string): string =>
  String.raw`os\.(?:environ\[${quoted(name)}\]|(?:getenv|environ\.get)\(${quoted(name)}\))`;
const shellVariable = (name: string): string => String.raw`"?\$\{?${name}\}?"?`;
const anyOf = (...patterns: string[]): RegExp => new RegExp(patterns.join("|"), "g");
const encoding = `(?:, *${quoted("utf-?8")})?`;

const parsesStdin = anyOf(
  String.raw`json\.load\(sys\.stdin\)`,
  String.raw`json\.loads\(sys\.stdin\.read\(\)\)`,
  String.raw`JSON\.parse\((?:[\w.]|require\([^()]*\))*readFileSync\((?:0|${quoted("/dev/stdin")}|process\.stdin\.fd)${encoding}\)(?:\.toString\(\))?\)`,
  String.raw`await json\(process\.stdin\)`,
  String.raw`JSON\.parse\((?:STDIN|\$stdin)\.read\)`,
);
const parsesVariable = anyOf(
  String.raw`json\.loads\(${pythonVariable("SWALE_INPUTS")}\)`,
  String.raw`json\.load\(open\(${pythonVariable("FRESHET_INPUTS_FILE")}\)\)`,
  String.raw`JSON\.parse\(process\.env\.SWALE_INPUTS\)`,
);
const pipesInputs = String.raw`(?:echo|printf +["']?%s(?:\\n)?["']?) +${shellVariable("SWALE_INPUTS")} *\| *`;
const jqCall = new RegExp(
  String.raw`(?<piped>${pipesInputs})?\bjq(?: +-[rcejM]+)* +(?:'(?<single>[^']*)'|"(?<double>[^"$\\\x60]*)"|(?<bare>\.[\w.]*))` +
    String.raw`(?<given> +(?:<<< *${shellVariable("SWALE_INPUTS")}|<? *${shellVariable("FRESHET_INPUTS_FILE")}))?(?= *(?:[)\n;|&>\x60]|$))`,
  "dg",
);
const jqToken = /\.(?:[A-Za-z_]\w*|"\w+"|\["\w+"\])|\["\w+"\]|"(?:[^"\\]|\\.)*"|\$?\w+|[|=!<>]=|\S/g;
/** The tokens that end a term of jq. A path that follows one continues it, even after a space. */
const jqTerm = /^(?:[.["$].|[\])}?])/;
const jqKeyword = /^(?:if|then|elif|else|end|and|or|null|true|false|\d\w*)$/;
const access = new RegExp(
  String.raw`(?:\?\.)?\[ *${quoted("(\\w+)")} *\]|\.get\(${quoted("(\\w+)")}(?:\)|(?=,))|\??\.(\w+)\b(?! *\()`,
  "dy",
);
/** Checks whether a word of a shell names a log. Any other file may be a result, or be read back. */
const isLog = (word: string): boolean =>
  /^["']?(?:.*\.log|\/dev\/(?:stderr|null)|\$\{?(?:\w+_)?log(?:_?file)?\}?)["']?$/i.test(word);
const ownKeys = { node: "isNodeRenamed", graph: "isGraphRenamed" } as const;

/** Checks whether a shell command gives its inputs, and nothing else, to the stdin of one script. */
export const pipesInputsToScript = (command: string): boolean =>
  new RegExp(String.raw`^\s*${pipesInputs}(?:python3?|node|ruby) (?:'[^']*'|[^|<;&\n'])*\s*$`).test(command);

/** The names in one text of a program: a command, an argument or a script. */
export class TextNames {
  /** True if the text reads an input by a name that no longer exists. */
  readsOldName = false;
  /** True if the text uses a changed name as data, or uses its inputs in an unknown way. */
  usesAsData = false;
  /** True if the text may read its stdin in an unknown way. That matters if any text mentions `inputs`. */
  readsStdin = false;
  readonly mentionsInputs: boolean;
  /** The renamed assets that the text has as keys of an object, once for each place. */
  readonly outputKeys: string[] = [];
  private readonly edits = new Map<number, readonly [name: string, spelled: string]>();
  private readonly known: (readonly [start: number, end: number])[] = [];
  private readonly variables = new Set<string>();

  /** With `isFilter`, the text is a filter that jq applies to stdin. */
  constructor(
    private readonly text: string,
    private readonly names: ProgramNames,
    isFilter = false,
  ) {
    this.mentionsInputs = /\binputs\b/.test(text);
    if (isFilter && names.stdin) this.filter(0, text.length, names.stdin);
    else this.findReads();
    this.findMentions();
    for (const [name, spelled] of names.output.keys) {
      for (const { index } of isGone(spelled)
        ? []
        : this.matches(new RegExp(String.raw`(?<![\w.$])${name}(?=(?:\\?["'])? *:)`, "g"))) {
        this.outputKeys.push(name);
        this.edits.set(index, [name, spelled]);
      }
    }
  }

  get isRespelled(): boolean {
    return this.edits.size > 0;
  }

  /** Returns the text, or a part of it, with the earlier names. */
  respelled(start = 0, end = this.text.length): string {
    let [result, from] = ["", start];
    for (const [at, [name, spelled]] of [...this.edits].sort(([a], [b]) => a - b))
      if (at >= start && at < end) [result, from] = [result + this.text.slice(from, at) + spelled, at + name.length];
    return result + this.text.slice(from, end);
  }

  private lineBefore(at: number): string {
    const near = this.text.slice(Math.max(0, at - 500), at);
    return near.slice(near.lastIndexOf("\n") + 1);
  }

  private lineAfter(at: number): string {
    return this.text.slice(at, at + 500).split("\n", 1)[0] ?? "";
  }

  /** Returns a pattern's matches, except on lines that are comments. */
  private matches(pattern: RegExp): RegExpExecArray[] {
    return [...this.text.matchAll(pattern)].filter(({ index }) => !/^\s*(?:#|\/\/)/.test(this.lineBefore(index)));
  }

  private findReads(): void {
    const { inputs, stdin } = this.names;
    for (const [pattern, value] of [
      [parsesVariable, inputs],
      [parsesStdin, stdin],
    ] as const) {
      for (const { index, 0: found } of value ? this.matches(pattern) : []) {
        this.known.push([index, index + found.length]);
        if (value) this.follow(index, index + found.length, value);
      }
    }
    for (const { index, 0: found, groups = {}, indices } of this.matches(jqCall)) {
      const isPiped = /\| *$/.test(this.lineBefore(index));
      const value = groups.piped || groups.given ? inputs : isPiped ? undefined : stdin;
      const { single, double, bare } = indices?.groups ?? {};
      const span = single ?? double ?? bare;
      if (!value || !span) continue;
      this.known.push([index, index + found.length]);
      this.filter(...span, value);
    }
  }

  /** Judges the mentions of freshet's variables and of stdin that are part of no known way to read inputs. */
  private findMentions(): void {
    const { inputs, stdin, isNodeRenamed, isGraphRenamed } = this.names;
    const has = (pattern: RegExp): boolean =>
      this.matches(pattern).some(
        ({ index }) => !this.known.some(([start, end]) => index >= start && index < end) && !this.isLogged(index),
      );
    const isPiped = stdin === inputs && pipesInputsToScript(this.text);
    if (has(/\b(?:SWALE_INPUTS|FRESHET_INPUTS_FILE)\b/g) && !isPiped) this.lose(inputs);
    if (has(new RegExp(marks["run.summary"], "g"))) this.lose(inputs);
    this.readsStdin = stdin !== undefined && has(/\bstdin\b|\bjq\b|readFileSync\(0\b|\$\(cat\)|\binput\(\)/gi);
    if (this.readsStdin && stdin === inputs) this.lose(inputs);
    const ownKey = (key: string): boolean =>
      this.readsStdin && has(new RegExp(String.raw`\[${quoted(key)}\]|\.${key}\b`, "g"));
    const usesId =
      has(new RegExp(String.raw`\b(?:FRESHET_TASK_ID|SWALE_RUN_ID)\b|[${Object.values(marks).join("")}]`, "g")) ||
      ownKey("run_id");
    if (isNodeRenamed && (usesId || has(/\b(?:FRESHET|SWALE)_NODE\b/g) || ownKey("node"))) this.usesAsData = true;
    if (isGraphRenamed && (usesId || has(/\b(?:FRESHET|SWALE)_GRAPH\b/g) || ownKey("graph"))) this.usesAsData = true;
  }

  /** Checks whether a position is in a statement that only writes a line to a log, which is no part of a result. */
  private isLogged(at: number): boolean {
    const before =
      this.lineBefore(at)
        .split(/;|&&|\|\|/)
        .at(-1) ?? "";
    const [after = ""] = this.lineAfter(at).split(/;|&&|\|\|/);
    const { logsStdout } = this.names;
    if (/^\s*(?:echo|printf) [^>|(`]*$/.test(before)) {
      const [, target] = /^[^>|`]*>> *(\S+)\s*$/.exec(after) ?? [];
      if (target !== undefined) return isLog(target);
      return /^[^>|`]*>&2\s*$/.test(after) || (logsStdout && !/[>|)`]/.test(after));
    }
    if (/^\s*print\(/.test(before))
      return /\bfile *= *sys\.stderr\b/.test(after) || (logsStdout && /\)\s*$/.test(after) && !/\bfile *=/.test(after));
    if (/^\s*console\.(?:log|info)\(/.test(before)) return logsStdout;
    return /^\s*(?:console\.(?:error|warn)|log(?:ger|ging)?\.\w+|(?:sys|process)\.stderr\.write)\(/.test(before);
  }

  /** Records that a value goes where it cannot be followed. */
  private lose(value: Value): void {
    if (value === "task") this.readsStdin = true;
    this.usesAsData ||= hasChanges(value === "task" ? this.names.inputs : value);
  }

  /** Respells the key at a position, and returns the value at that key if it holds names too. */
  private select(value: Value, key: string, at: number): Value | undefined {
    const { names } = this;
    if (value === "task") {
      const isRenamed = Object.entries(ownKeys).some(
        ([own, field]) => names[field] && (key === own || key === "run_id"),
      );
      if (isRenamed && !this.isLogged(at)) this.usesAsData = true;
      return key === "inputs" ? names.inputs : undefined;
    }
    const spelled = value.keys.get(key);
    if (spelled !== undefined) this.edits.set(at, [key, spelled]);
    this.readsOldName ||= spelled !== undefined && isGone(spelled);
    return value.inner.get(key);
  }

  /** Follows a value from an expression of Python or JavaScript to whatever uses it. */
  private follow(start: number, end: number, value: Value): void {
    access.lastIndex = end;
    const found = access.exec(this.text);
    const [, span] = found?.indices?.filter(Boolean) ?? [];
    if (found && span) {
      const inner = this.select(value, this.text.slice(...span), span[0]);
      if (inner) this.follow(start, end + found[0].length, inner);
      return;
    }
    const [before, after] = [this.lineBefore(start), this.lineAfter(end)];
    const isInOrder = value !== "task" && value.keepsOrder && value.inner.size === 0;
    if (isInOrder && (after.startsWith(".values()") || (before.endsWith("Object.values(") && after[0] === ")"))) return;
    const target = /(?:^|;) *(?:(?:const|let|var) +)?(\w+|\{[\w :,]*\}) *= *$/d.exec(before)?.indices?.[1];
    if (target && /^ *(?:[;#]|\/\/|\r?$)/.test(after))
      this.bind(start - before.length + target[0], before.slice(...target), value);
    else if (!this.isLogged(start)) this.lose(value);
  }

  /** Follows a value into a variable, or into the variables of a pattern such as `{ a, b: c }`. */
  private bind(at: number, target: string, value: Value): void {
    if (target.startsWith("{")) {
      for (const { index, 0: whole, 1: key = "", 2: variable = key } of target.matchAll(/(\w+)(?: *: *(\w+))?/g)) {
        const inner = this.select(value, key, at + index);
        if (inner) this.bind(at + index + whole.length - variable.length, variable, inner);
      }
    } else if (this.variables.has(target)) this.lose(value);
    else {
      this.variables.add(target);
      // Any other assignment or declaration of the name is an unknown use.
      for (const { index } of this.matches(
        new RegExp(String.raw`(?<![\w$])(?<![^.]\.)${target}\b(?!\\?["']\s*[\]),])`, "g"),
      ))
        if (index !== at) this.follow(index, index + target.length, value);
    }
  }

  /** Follows the value that a filter of jq starts from. After a `|`, paths start from something else. */
  private filter(start: number, end: number, root: Value): void {
    const tokens = [...this.text.slice(start, end).matchAll(jqToken)];
    const open: { readonly isObject: boolean; readonly wasAtRoot: boolean }[] = [];
    let isAtRoot = true;
    /** The value of the path that is being read, while it holds names. */
    let value: Value | undefined;
    for (const [at, { 0: token, index }] of tokens.entries()) {
      const continues = jqTerm.test(tokens[at - 1]?.[0] ?? "");
      const [key] = ((token[0] === "." || (token[0] === "[" && continues)) && /\w+/.exec(token)) || [];
      if (key !== undefined) {
        if (value && !continues) this.lose(value);
        const from: Value | undefined = continues ? value : isAtRoot ? root : undefined;
        value = from && this.select(from, key, start + index + token.indexOf(key));
        continue;
      }
      if (value) this.lose(value);
      value = undefined;
      const isKey = open.at(-1)?.isObject && /^[{,]$/.test(tokens[at - 1]?.[0] ?? "");
      if ("([{".includes(token)) open.push({ isObject: token === "{", wasAtRoot: isAtRoot });
      else if (")]}".includes(token)) isAtRoot = open.pop()?.wasAtRoot ?? true;
      else if (token === "|") isAtRoot = false;
      else if (token === "," && open.at(-1)?.isObject) isAtRoot = open.at(-1)?.wasAtRoot ?? true;
      else if (isKey ? isAtRoot && tokens[at + 1]?.[0] !== ":" : isAtRoot && usesWholeInput(token)) this.lose(root);
      // A `|` between `if` and `end` would hide the root from the rest of the filter.
      else if (token === "end" && !isAtRoot && (open.at(-1)?.wasAtRoot ?? true)) this.lose(root);
    }
    if (value) this.lose(value);
  }
}

/** Checks whether a token of jq may pass on its whole input: a function, `.`, an assignment or an interpolation. */
const usesWholeInput = (token: string): boolean =>
  /^(?:\.|\|?=|@|".*\\\(.*)$/s.test(token) || (/^\w/.test(token) && !jqKeyword.test(token));
