// Expands the words of a shell script. Control characters mark the parts that are not known yet.
import { dirname } from "node:path";
import type { ParameterExpansionPart, SyntaxNode, Word, WordPart } from "unbash";
import { computed } from "../../core/staleness/trace.js";

/** Surrounds each part of a word that is matched against files. */
export const wildcard = "\u0001";
/** Separates the items of a list. */
export const separator = "\u0002";
/** Replaces `computed` while the text is parsed. */
export const computedPlaceholder = "\ufffe";

interface Values {
  readonly cwd: string;
  readonly variables: ReadonlyMap<string, string>;
}

/** Returns the value of a variable that one branch of the script sets to `a`, and another to `b`. */
export function eitherOf(a: string, b: string): string {
  const choices = [a, b].map((each) => (each.at(0) === wildcard && each.at(-2) === "}" ? each.slice(2, -2) : each));
  if (choices.some((each) => !/^[\w@=+,-][\w@=+,./-]*$/.test(each))) return computed;
  return `${wildcard}{${choices}}${wildcard}`;
}

/** Expands an unquoted value: it is split at spaces, and its stars match files. */
const unquoted = (value: string): string =>
  (value.includes(wildcard) ? value : value.replace(/[*?]+/g, `${wildcard}$&${wildcard}`)).replace(/\s+/g, separator);

export class ShellWords {
  /** `printedBy` reads the commands within a word, and returns what they print. `expanded` hears of each variable. */
  constructor(
    private readonly values: () => Values,
    private readonly printedBy: (node: SyntaxNode) => string,
    private readonly expanded: (name: string, value: string | undefined) => void,
  ) {}

  /** Returns the arguments that a word becomes. */
  readonly split = (word: Word): string[] => this.expand(word, true).split(separator).filter(Boolean);

  textOf(word: Word): string {
    return this.expand(word, false).replaceAll(separator, " ");
  }

  join(parts: readonly WordPart[], splits = false): string {
    const texts = parts.map((part) =>
      splits && /^(Simple|Parameter|Command)Expansion$/.test(part.type)
        ? unquoted(this.partOf(part))
        : this.partOf(part),
    );
    return texts.join("").replaceAll(computedPlaceholder, computed);
  }

  private expand(word: Word, splits: boolean): string {
    const text = word.parts ? this.join(word.parts, splits) : word.value.replaceAll(computedPlaceholder, computed);
    return word.text.startsWith("~/") ? this.variable("HOME") + text.slice(1) : text;
  }

  private variable(name: string): string {
    const { variables, cwd } = this.values();
    if (name === "PWD") return cwd;
    this.expanded(name, variables.get(name));
    const given = variables.get("@") ?? computed;
    if (/^[1-9]\d*$/.test(name))
      return given === computed ? computed : given.split(separator)[Number(name) - 1] || computed;
    return variables.get({ BASH_SOURCE: "0", "*": "@" }[name] ?? name) ?? computed;
  }

  private parameter({ parameter, prefix, index, operation }: ParameterExpansionPart): string {
    const whole = this.variable(parameter);
    const value =
      !index || /^[@*]$/.test(index.text) ? whole : (whole.split(separator)[Number(index.text)] ?? computed);
    if (!operation) return prefix ? computed : value;
    if (operation.type === "Remove" && operation.operand.text === "/*") return dirname(value);
    if (operation.type !== "Default" || operation.operator.endsWith("+")) return computed;
    return value === computed && !operation.operator.endsWith("?") ? this.textOf(operation.operand) : value;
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
        return this.variable(part.text.slice(1));
      case "ParameterExpansion":
        return this.parameter(part);
      default:
        return this.printedBy(part.type === "CommandExpansion" && part.script ? part.script : part);
    }
  }
}
