// Computes format 1's hashes of a TypeScript graph: one of each function's text, and one of all the rest (the
// "helpers"). Old results hold them, so they must not change.
// Code is cut from the helpers only if running the script confirmed which node it belongs to.

import { type AnyNode, type CallExpression, type Program, parse, type Token } from "acorn";
import type { BuiltNode } from "../../core/graph/graph.js";
import { digest } from "../../core/staleness/fingerprint.js";
import { type Bundle, runtimeKey } from "../../definition/typescript/bundle/bundle.js";
import { type CodeSpan, isFunction, partsOf, walk } from "../../definition/typescript/bundle/syntax.js";
import { labelOf, matchesBuilt } from "../../definition/typescript/reach/calls.js";
import { groupBy } from "../../util/collections/get-or-create.js";
import { countBelow } from "../../util/collections/sorted.js";

export interface WholeFileCode {
  readonly helpers: string;
  bodyOf(node: BuiltNode): string;
}

const builderCalls = ["asset", "assets", "task", "check", "source"];

/** Splits a bundle into the script's code and that of packages. Packages are hashed as text, to save parsing them. */
function split(bundle: Bundle): { own: string; packages: string } {
  const sides = { own: "", packages: "" };
  for (const { start, end, isPackage } of partsOf(bundle))
    sides[isPackage ? "packages" : "own"] += bundle.code.slice(start, end);
  return sides;
}

/** Checks whether an expression is a plain literal. The manifest already holds the value of such an option. */
function isLiteral(node: AnyNode | null): boolean {
  if (node?.type === "ArrayExpression") return node.elements.every(isLiteral);
  if (node?.type === "ObjectExpression") return codeIn(node).length === 0;
  if (node?.type === "TemplateLiteral") return node.expressions.length === 0;
  return node?.type === "Literal" || (node?.type === "UnaryExpression" && isLiteral(node.argument));
}

/** Returns the members of an options object that are not literals. */
function codeIn(options: AnyNode): CodeSpan[] {
  if (options.type !== "ObjectExpression") return [options];
  return options.properties.filter(
    (member) => member.type !== "Property" || member.computed || !isLiteral(member.value),
  );
}

const namingCall = (node: AnyNode | null | undefined): CallExpression | undefined =>
  node?.type === "CallExpression" && node.callee.type === "Identifier" && /^__name\d*$/.test(node.callee.name)
    ? node
    : undefined;

/** A function with a name at the top level. */
interface NamedFunction {
  readonly function: CodeSpan;
  /** The function's declaration, and the bundler's call that preserves its name. */
  readonly statements: CodeSpan[];
}

class Analysis {
  private readonly tokens: Token[] = [];
  private readonly starts: readonly number[];
  private readonly program: Program;
  /** The spans that are cut from the helpers, each with the parts of it that stay. */
  private readonly cuts: (CodeSpan & { readonly kept?: readonly CodeSpan[] })[] = [];
  private readonly named = new Map<string, NamedFunction>();
  private readonly references = new Map<string, number>();
  private readonly calls: CallExpression[] = [];
  /** The syntax nodes inside a block or a function, which may use its variables. */
  private readonly nested = new Set<AnyNode>();
  private readonly graphNames = new Set<string>();
  readonly byName = new Map<string, string>();
  readonly byText = new Map<string, string>();

  constructor(
    private readonly code: string,
    built: readonly BuiltNode[],
  ) {
    this.program = parse(code, { ecmaVersion: "latest", sourceType: "module", onToken: this.tokens });
    this.starts = this.tokens.map(({ start }) => start);
    for (const statement of this.program.body) this.recordDeclaration(statement);
    for (const [node, parent] of walk(this.program)) this.recordUse(node, parent);
    this.attribute(built);
  }

  /** Returns the tokens that remain after the cuts. Comments and layout are not among them. */
  helpers(): string {
    const words: string[] = [];
    let at = 0;
    for (const { start, end, kept = [] } of this.cuts.sort((a, b) => a.start - b.start || b.end - a.end)) {
      if (start < at) continue;
      words.push(this.wordsOf([{ start: at, end: start }, ...kept]));
      at = end;
    }
    return [...words, this.wordsOf([{ start: at, end: Infinity }])].join("");
  }

  private wordsOf(spans: readonly CodeSpan[]): string {
    const { tokens, starts } = this;
    let words = "";
    for (const { start, end } of spans)
      for (const token of tokens.slice(countBelow(starts, start), countBelow(starts, end)))
        words += `${this.textOf(token)}\0`;
    return words;
  }

  private recordDeclaration(statement: AnyNode): void {
    const naming = statement.type === "ExpressionStatement" && namingCall(statement.expression)?.arguments[0];
    if (naming && naming.type === "Identifier") this.named.get(naming.name)?.statements.push(statement);
    if (statement.type === "FunctionDeclaration" && statement.id)
      this.named.set(statement.id.name, { function: statement, statements: [statement] });
    const [only, other] = statement.type === "VariableDeclaration" ? statement.declarations : [];
    if (!only?.init || other) return;
    // The bundler adds these helpers as soon as any function needs its name preserved.
    if (only.id.type === "Identifier" && /^__(name|defProp)$/.test(only.id.name)) return void this.cuts.push(statement);
    const value = namingCall(only.init)?.arguments[0] ?? only.init;
    if (only.id.type === "Identifier" && isFunction(value))
      this.named.set(only.id.name, { function: value, statements: [statement] });
    if (
      only.id.type !== "ObjectPattern" ||
      !this.code.startsWith(`globalThis[`, value.start) ||
      !this.textOf(value).includes(runtimeKey)
    )
      return;
    // The list of freshet's exports is cut, since an upgrade may extend it.
    this.cuts.push(statement);
    for (const member of only.id.properties) {
      if (member.type === "Property" && this.textOf(member.key) === "graph")
        this.graphNames.add(this.textOf(member.value));
    }
  }

  private recordUse(node: AnyNode, parent: AnyNode | undefined): void {
    if (parent && (this.nested.has(parent) || isFunction(parent) || parent.type === "BlockStatement"))
      this.nested.add(node);
    if (node.type === "CallExpression") this.calls.push(node);
    if (node.type !== "Identifier" || !this.named.has(node.name)) return;
    const isKey =
      (parent?.type === "MemberExpression" && parent.property === node && !parent.computed) ||
      (parent?.type === "Property" && parent.value !== node && !parent.computed);
    const isOwn = this.named
      .get(node.name)
      ?.statements.some(({ start, end }) => node.start >= start && node.end <= end);
    if (!isKey && !isOwn) this.references.set(node.name, (this.references.get(node.name) ?? 0) + 1);
  }

  private textOf = ({ start, end }: CodeSpan): string => this.code.slice(start, end);

  /** Moves each confirmed builder call and node function from the helpers to its node's own hash. */
  private attribute(built: readonly BuiltNode[]): void {
    const texts = new Set(built.map(({ text }) => text));
    const builtAs = groupBy(built, labelOf);
    const sites = this.calls.flatMap((call) => {
      const {
        callee,
        arguments: [name, ...rest],
      } = call;
      if (callee.type === "Identifier" && this.graphNames.has(callee.name) && name)
        this.cuts.push({ start: name.start, end: name.end, kept: codeIn(name) });
      const kind = callee.type === "MemberExpression" && !callee.computed && this.textOf(callee.property);
      if (!kind || !builderCalls.includes(kind) || !name) return [];
      const body = kind === "source" ? undefined : rest.pop();
      const named = body?.type === "Identifier" ? this.named.get(body.name) : undefined;
      const text = named ? this.textOf(named.function) : body && isFunction(body) ? this.textOf(body) : undefined;
      const label = name.type === "Literal" ? `${kind} ${name.value}` : "";
      return { call, receiver: callee.object, label, options: rest, body, named, text };
    });
    const passedAsBody = groupBy(
      sites.filter(({ text }) => texts.has(text)),
      ({ named }) => named,
    );
    for (const [name, named] of this.named) {
      // A function that other code also calls stays among the helpers.
      if (passedAsBody.get(named)?.length === this.references.get(name) && passedAsBody.has(named))
        this.cuts.push(...named.statements);
    }
    const cutCalls = new Set<AnyNode>();
    for (const [label, group] of groupBy(sites, (site) => site.label)) {
      const isConfirmed = matchesBuilt(group, builtAs.get(label));
      for (const { call, receiver, options, body, named, text } of group) {
        const own = named?.function ?? body;
        if (own && text !== undefined && texts.has(text)) this.byText.set(text, digest(this.wordsOf([own])));
        if (isConfirmed) {
          cutCalls.add(call);
          // A nested call's name stays, so that moving it to other variables of the same names is noticed.
          this.cuts.push({
            start: receiver.end,
            end: call.end,
            kept: this.nested.has(call) ? call.arguments.slice(0, 1) : [],
          });
          // A function is identified by its text, so that nodes of the same name in two graphs stay apart.
          const rest = [...options.flatMap(codeIn), ...(body && text === undefined ? [body] : [])];
          this.byName.set(label, (this.byName.get(label) ?? "") + this.wordsOf(rest));
        } else if (body && text !== undefined && texts.has(text)) {
          for (const each of options) this.cuts.push({ start: each.start, end: each.end, kept: codeIn(each) });
          if (!named) this.cuts.push(body);
        }
      }
    }
    for (const statement of this.program.body) if (isOnly(cutCalls, statement)) this.cuts.push(statement);
  }
}

/** Checks whether a statement is only a chain of `calls`, like `g.asset(…).task(…);`, which would leave `g;` behind. */
function isOnly(calls: ReadonlySet<AnyNode>, statement: AnyNode): boolean {
  if (statement.type !== "ExpressionStatement" || !calls.has(statement.expression)) return false;
  let node: AnyNode = statement.expression;
  while (calls.has(node) && node.type === "CallExpression" && node.callee.type === "MemberExpression")
    node = node.callee.object;
  return node.type === "Identifier";
}

export function format1Hashes(bundle: Bundle, built: readonly BuiltNode[]): WholeFileCode {
  const { own, packages } = split(bundle);
  let analysis: Analysis;
  try {
    analysis = new Analysis(own, built);
  } catch (error) {
    if (!(error instanceof SyntaxError || error instanceof RangeError)) throw error;
    return { helpers: digest(bundle.code), bodyOf: ({ text = "" }) => digest(text) };
  }
  const { byName, byText } = analysis;
  const bodyOf = ({ kind, name, text = "" }: BuiltNode): string => {
    if (!byText.has(text)) byText.set(text, digest(text));
    const [body = "", rest] = [byText.get(text), byName.get(`${kind} ${name}`)];
    return rest ? digest(body + rest) : body;
  };
  return { helpers: digest(`${analysis.helpers()}\n${packages}`), bodyOf };
}
