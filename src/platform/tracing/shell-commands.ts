// Lists the commands in a shell script, with their words expanded as far as is possible without running it.
import { dirname, resolve } from "node:path";
import { type Assignment, type Command, parse, type SyntaxNode } from "unbash";
import { computed } from "../../core/staleness/trace.js";
import { computedPlaceholder, eitherOf, ShellWords, separator, wildcard } from "./shell-words.js";

export interface ShellState {
  cwd: string;
  /** The shell's variables, with the arguments under `@` and the script under `0`. */
  readonly variables: Map<string, string>;
  readonly functions: Map<string, SyntaxNode>;
}

export interface ShellListener {
  /** Receives a command. `input` is the text of its here-document. */
  command(argv: readonly string[], state: ShellState, input: string | undefined): void;
  file(use: "read" | "write" | "named", word: string, state: ShellState): void;
  /** Receives a variable that the script expands, with its value at that point. */
  variable(name: string, value: string | undefined): void;
  /** Reports that some of the script could not be followed. */
  markUntraced(): void;
  /** Counts one command, and returns false once there have been too many. */
  takeStep(): boolean;
}

const loopWordsMax = 200;
const callsMax = 8;

export class ShellReader {
  private readonly words = new ShellWords(
    () => this.state,
    (node) => this.printedBy(node),
    (name, value) => this.listener.variable(name, value),
  );
  /** The depth of enclosing conditionals, and of function calls. */
  private conditions = 0;
  private calls = 0;

  constructor(
    private readonly listener: ShellListener,
    private state: ShellState,
  ) {}

  read(text: string): void {
    const script = parse(text.replaceAll(computed, computedPlaceholder));
    this.visit(script);
    if (script.errors?.length) this.listener.markUntraced();
  }

  private visit(node: SyntaxNode): void {
    const { state, listener, words } = this;
    switch (node.type) {
      case "Statement":
        return void (listener.takeStep() && this.visit(node.command));
      case "Command":
        return void this.run(node);
      case "Word":
        return void words.textOf(node);
      case "Assignment":
        return void this.assign(node);
      case "Redirect":
        if (node.target && !/[<>]&/.test(node.operator))
          listener.file(node.operator === "<" ? "read" : "write", words.textOf(node.target), state);
        return;
      case "For":
        return void this.loop(node.name.value, node.wordlist?.flatMap(words.split) ?? this.arguments(), node.body);
      case "Subshell":
        return void this.inSubshell(() => this.visit(node.body));
      case "Function":
        return void state.functions.set(node.name.value, node.body);
      default: {
        const isConditional = Number(["If", "Case", "While", "AndOr"].includes(node.type));
        this.conditions += isConditional;
        // The parser creates some fields lazily, and `toJSON` lists them all.
        for (const value of Object.values((node as { toJSON?: () => object }).toJSON?.() ?? node))
          for (const child of [value].flat()) if (typeof child?.type === "string") this.visit(child);
        this.conditions -= isConditional;
      }
    }
  }

  private arguments = (): string[] => (this.state.variables.get("@") ?? computed).split(separator);

  private set(name: string, value: string): void {
    const known = this.conditions > 0 ? this.state.variables.get(name) : undefined;
    this.state.variables.set(name, known && known !== value ? eitherOf(known, value) : value);
  }

  private assign({ name, value, append }: Assignment): void {
    const { words, state } = this;
    const text = value.type === "Word" ? words.textOf(value) : value.elements.flatMap(words.split).join(separator);
    const known = append ? state.variables.get(name) : undefined;
    if (known === undefined) this.set(name, text);
    else state.variables.set(name, known + (value.type === "Word" ? "" : separator) + text);
  }

  /** Reads a loop's body once for each word. A glob stays one word. */
  private loop(name: string, items: readonly string[], body: SyntaxNode): void {
    if (items.length > loopWordsMax) this.listener.markUntraced();
    for (const item of items.slice(0, loopWordsMax)) {
      if (item.includes(wildcard)) this.listener.file("named", item, this.state);
      this.state.variables.set(name, item);
      this.visit(body);
    }
  }

  /** Runs `action`, and then undoes its changes to the shell's state. */
  private inSubshell<T>(action: () => T): T {
    const { state } = this;
    this.state = { ...state, variables: new Map(state.variables) };
    const result = action();
    this.state = state;
    return result;
  }

  private printedBy(node: SyntaxNode): string {
    if (node.type !== "Script") this.visit(node);
    if (node.type !== "Script") return computed;
    return this.inSubshell(() => {
      let printed = computed;
      for (const { command } of node.commands) {
        for (const each of command.type === "AndOr" ? command.commands : [command]) {
          if (each.type !== "Command") this.visit(each);
          printed = each.type === "Command" ? this.run(each) : computed;
        }
      }
      return printed;
    });
  }

  /** Reads a command, and returns what it prints if that is known. */
  private run(command: Command): string {
    const { state, words } = this;
    const argv = command.name ? words.split(command.name) : [];
    let input: string | undefined;
    for (const each of [...command.prefix, ...command.suffix]) {
      if (each.type === "HereDoc") input = each.body.parts ? words.join(each.body.parts) : each.body.text;
      else if (each.type === "Word") argv.push(...words.split(each));
      else this.visit(each);
    }
    const [name, ...rest] = argv;
    if (name === undefined) return computed;
    const body = state.functions.get(name);
    if (body) this.call(body, rest);
    else if (!this.changesState(name, rest)) this.listener.command(argv, state, input);
    return body ? computed : printOf(name, rest, state.cwd);
  }

  private call(body: SyntaxNode, given: readonly string[]): void {
    const { variables } = this.state;
    const outer = variables.get("@") ?? computed;
    variables.set("@", given.join(separator));
    if (++this.calls > callsMax) this.listener.markUntraced();
    else this.visit(body);
    this.calls--;
    variables.set("@", outer);
  }

  private changesState(name: string, rest: readonly string[]): boolean {
    const { state } = this;
    const { variables, cwd } = state;
    if (name === "cd" || name === "pushd" || name === "popd") {
      const isBack = name === "popd" || rest.at(-1) === "-";
      state.cwd = resolve(cwd, (isBack ? variables.get("OLDPWD") : rest.at(-1)) ?? computed);
      variables.set("OLDPWD", cwd);
    } else if (name === "shift") {
      const left = this.arguments().slice(Number(rest[0] ?? 1));
      variables.set("@", this.conditions > 0 ? computed : left.join(separator));
    } else if (name === "set" && rest[0] === "--") variables.set("@", rest.slice(1).join(separator));
    else if (name === "read" || name === "getopts")
      for (const each of [...rest, "OPTARG"]) variables.set(each, computed);
    else return ["pwd", "dirname", "realpath", "readlink"].includes(name);
    return true;
  }
}

function printOf(name: string, rest: readonly string[], cwd: string): string {
  const last = rest.at(-1) ?? computed;
  if (name === "pwd") return cwd;
  if (name === "dirname") return last.includes(computed) ? computed : dirname(last);
  if (name === "realpath" || name === "readlink") return resolve(cwd, last);
  if (name === "echo" || (name === "ls" && last.includes(wildcard)))
    return rest.filter((word) => !word.startsWith("-")).join(" ");
  // The fixed part of a date's format may be part of a path.
  const format = name === "date" ? rest.find((word) => word.startsWith("+")) : undefined;
  return format ? format.slice(1).replace(/%[-_0^]?\w/g, computed) : computed;
}
