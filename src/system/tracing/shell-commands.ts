// The commands in a shell script, with their words filled in as far as that can be done without running it.
import { dirname, resolve } from "node:path";
import { type Command, parse, type SyntaxNode, type Word, type WordPart } from "unbash";
import { computed } from "../../model/trace.js";

/** Stands before each part of a word that the shell matches against files. */
export const wildcard = "\u0001";

export interface ShellState {
  cwd: string;
  /** It has `0`, `1` and so on too. */
  readonly variables: Map<string, string>;
  /** The functions that the script defines. */
  readonly functions: Set<string>;
}

export interface ShellListener {
  /** `input` is the text of a here-document. */
  command(argv: readonly string[], state: ShellState, input: string | undefined): void;
  file(use: "read" | "write" | "named", word: string, state: ShellState): void;
  /** Some of the script could not be parsed. */
  garbled(): void;
  /** Is asked before each command, and says no once there have been too many. */
  goesOn(): boolean;
}

export class ShellReader {
  constructor(
    private readonly listener: ShellListener,
    private state: ShellState,
  ) {}

  read(text: string): void {
    // The parser would take this character for the end of the text.
    const script = parse(text.replaceAll(computed, "\ufffe"));
    this.visit(script);
    if (script.errors?.length) this.listener.garbled();
  }

  private visit(node: SyntaxNode): void {
    const { state, listener } = this;
    if (node.type === "Statement" && !listener.goesOn()) return;
    switch (node.type) {
      case "Command":
        return void this.run(node);
      case "Word":
        return void this.textOf(node);
      case "Assignment":
        if (node.value.type === "Word") state.variables.set(node.name, this.textOf(node.value));
        else this.visitChildren(node);
        return;
      case "Redirect":
        if (node.target && !/[<>]&/.test(node.operator))
          listener.file(node.operator === "<" ? "read" : "write", this.textOf(node.target), state);
        return;
      case "For":
        // The body is read once for each word, and a pattern stays one word.
        for (const word of node.wordlist?.slice(0, 50) ?? []) {
          const text = this.textOf(word);
          if (text.includes(wildcard)) listener.file("named", text, state);
          state.variables.set(node.name.value, text);
          this.visit(node.body);
        }
        if (!node.wordlist?.length) this.visit(node.body);
        return;
      case "Subshell":
        return void this.apart(() => this.visit(node.body));
      case "Function":
        state.functions.add(node.name.value);
        return void this.apart(() => this.visit(node.body), /^\d|@/);
      default:
        this.visitChildren(node);
    }
  }

  private visitChildren(node: SyntaxNode): void {
    // The parser makes some fields only when they are asked for, and lists them all for JSON.
    for (const value of Object.values((node as { toJSON?: () => object }).toJSON?.() ?? node))
      for (const child of [value].flat()) if (typeof child?.type === "string") this.visit(child);
  }

  /** What `action` changes does not outlast it. `unknown` matches the variables that it is not to see. */
  private apart<T>(action: () => T, unknown?: RegExp): T {
    const { state } = this;
    this.state = { ...state, variables: new Map([...state.variables].filter(([name]) => !unknown?.test(name))) };
    const result = action();
    this.state = state;
    return result;
  }

  /** Gives what the command prints, where that is known. */
  private run(command: Command): string {
    const { state } = this;
    const argv = command.name ? [this.textOf(command.name)] : [];
    let input: string | undefined;
    for (const each of [...command.prefix, ...command.suffix]) {
      if (each.type === "HereDoc") input = each.body.parts ? this.join(each.body.parts) : each.body.text;
      else if (each.type !== "Word") this.visit(each);
      else if (/^"?\$\{?[@*]\}?"?$/.test(each.text)) argv.push(...(state.variables.get("@") ?? computed).split("\n"));
      else argv.push(this.textOf(each));
    }
    const [name, ...rest] = argv;
    const last = rest.at(-1) ?? computed;
    if (name === "cd") state.cwd = resolve(state.cwd, last);
    else if (name === "read") for (const variable of rest) state.variables.set(variable, computed);
    else if (name === "pwd") return state.cwd;
    else if (name === "dirname") return last.includes(computed) ? computed : dirname(last);
    else if (name === "realpath" || name === "readlink") return resolve(state.cwd, last);
    else if (name !== undefined && !state.functions.has(name)) this.listener.command(argv, state, input);
    else for (const word of rest) this.listener.file("named", word, state);
    return computed;
  }

  private textOf(word: Word): string {
    const text = word.parts ? this.join(word.parts) : word.value.replaceAll("\ufffe", computed);
    return word.text.startsWith("~/") ? this.valueOf("HOME") + text.slice(1) : text;
  }

  private join(parts: readonly WordPart[]): string {
    return parts
      .map((part) => this.partOf(part))
      .join("")
      .replaceAll("\ufffe", computed);
  }

  private valueOf(name: string): string {
    const { variables, cwd } = this.state;
    return name === "PWD" ? cwd : (variables.get(name === "BASH_SOURCE" ? "0" : name) ?? computed);
  }

  private partOf(part: WordPart): string {
    switch (part.type) {
      case "Literal":
      case "SingleQuoted":
      case "AnsiCQuoted":
        return part.value;
      case "Glob":
      case "BraceExpansion":
        return `${wildcard}${part.text}${wildcard}`;
      case "DoubleQuoted":
        return this.join(part.parts);
      case "SimpleExpansion":
        return this.valueOf(part.text.slice(1));
      case "ParameterExpansion": {
        const [value, { operation }] = [this.valueOf(part.parameter), part];
        if (!operation) return part.prefix ? computed : value;
        if (operation.type === "Remove" && operation.operand.text === "/*") return dirname(value);
        if (operation.type !== "Default" || operation.operator.endsWith("+")) return computed;
        return value === computed && !operation.operator.endsWith("?") ? this.textOf(operation.operand) : value;
      }
      case "CommandExpansion":
        return this.apart(() => {
          let printed = computed;
          for (const { command } of part.script?.commands ?? []) {
            for (const each of command.type === "AndOr" ? command.commands : [command])
              if (each.type === "Command") printed = this.run(each);
              else this.visit(each);
          }
          return printed;
        });
      default:
        this.visitChildren(part);
        return computed;
    }
  }
}
