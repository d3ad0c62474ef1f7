// Finds a TypeScript graph's builder calls, and the code that each node's function comes from. A call counts only if
// running the script confirmed it, by the node's name or by its function's text.

import type { AnyNode, CallExpression, Program } from "acorn";
import type { BuiltNode } from "../../../core/graph/graph.js";
import { groupBy } from "../../../util/collections/get-or-create.js";
import { isFunction, walk, withoutNaming } from "../bundle/syntax.js";

interface BuilderCall {
  readonly call: CallExpression;
  readonly receiver: AnyNode;
  /** The node's kind and name, if the name is a literal. */
  readonly label: string | undefined;
  readonly options: readonly AnyNode[];
  readonly body: AnyNode;
  /** The text of the body, if that is an inline function. */
  readonly text: string | undefined;
}

const builderMethods = ["asset", "assets", "task", "check"];

/** Returns the options that may be a schema. The definition already has the values of the others. */
function schemaIn(options: AnyNode): AnyNode[] {
  if (options.type !== "ObjectExpression") return [options];
  return options.properties.filter(
    (each) => each.type !== "Property" || each.computed || each.key.type !== "Identifier" || each.key.name === "schema",
  );
}

export const labelOf = ({ kind, name }: BuiltNode): string => `${kind} ${name}`;

/** Checks that the calls with one label in the code account for the nodes that the running script built with it. */
export const matchesBuilt = (calls: readonly Pick<BuiltNode, "text">[], nodes: readonly BuiltNode[] = []): boolean =>
  nodes.length === calls.length &&
  calls.every(({ text }) => text === undefined || nodes.some((node) => node.text === text));

export class BuilderCalls {
  /** For each builder call, the parts that belong to the surrounding statement and not to one node. */
  readonly rests = new Map<AnyNode, AnyNode[]>();
  /** The syntax nodes that enclose a builder call or a node's function. */
  readonly enclosing = new Set<AnyNode>();
  readonly parents = new Map<AnyNode, AnyNode | undefined>();
  private readonly functions: ReadonlyMap<string, AnyNode[]>;
  private readonly named = new Map<string | undefined, BuilderCall[]>();
  private readonly unnamed: BuilderCall[] = [];

  constructor(program: Program, code: string, built: readonly BuiltNode[]) {
    const textOf = ({ start, end }: AnyNode): string => code.slice(start, end);
    const texts = new Set(built.map(({ text }) => text).filter((text) => text !== undefined));
    const lengths = new Set(Array.from(texts, ({ length }) => length));
    const { parents } = this;
    const [calls, functions]: [BuilderCall[], AnyNode[]] = [[], []];
    for (const [node, parent] of walk(program)) {
      parents.set(node, parent);
      // A method's text begins at its name.
      const isMethod = node.type === "Property" && node.method;
      if ((isMethod || isFunction(node)) && lengths.has(node.end - node.start) && texts.has(textOf(node)))
        functions.push(node);
      if (node.type !== "CallExpression" || node.callee.type !== "MemberExpression") continue;
      const [kind, [name, ...options]] = [textOf(node.callee.property), node.arguments];
      const last = options.pop();
      if (!builderMethods.includes(kind) || !last) continue;
      const body = withoutNaming(last);
      const label = name?.type === "Literal" ? `${kind} ${name.value}` : undefined;
      const text = isFunction(body) ? textOf(body) : undefined;
      calls.push({ call: node, receiver: node.callee.object, label, options, body, text });
    }
    this.functions = groupBy(functions.reverse(), textOf);
    this.confirm(calls.reverse(), built, texts);
    for (const start of [...this.rests.keys(), ...functions]) {
      for (let node = parents.get(start); node && !this.enclosing.has(node); node = parents.get(node))
        this.enclosing.add(node);
    }
  }

  /** Returns the functions in the script's own code that have the text of a node's function. */
  functionsOf({ text = "" }: BuiltNode): readonly AnyNode[] {
    return this.functions.get(text) ?? [];
  }

  isNamed(node: BuiltNode): boolean {
    return this.named.has(labelOf(node));
  }

  /** Returns the expressions that a node's function and schema come from, or undefined if they cannot be found. */
  rootsOf(node: BuiltNode): AnyNode[] | undefined {
    const { text, hasSchema } = node;
    const named = this.named.get(labelOf(node));
    const calls = (named ?? this.unnamed).filter((call) => call.text === undefined || call.text === text);
    const schemas = hasSchema ? calls.flatMap(({ options }) => options.flatMap(schemaIn)) : [];
    if (hasSchema && schemas.length === 0) return undefined;
    if (text === undefined) return schemas;
    const bodies = (!named && this.functions.get(text)) || calls.map(({ body }) => body);
    return bodies.length === 0 ? undefined : [...bodies, ...schemas];
  }

  private confirm(calls: readonly BuilderCall[], built: readonly BuiltNode[], texts: ReadonlySet<string>): void {
    const groups = groupBy(calls, (call) => call.label);
    // A loop may have built thousands of nodes that no call names.
    const builtAs = groupBy(
      built.filter((node) => groups.has(labelOf(node))),
      labelOf,
    );
    for (const [label, group] of groups) {
      const isConfirmed = matchesBuilt(group, builtAs.get(label ?? ""));
      if (isConfirmed) this.named.set(label, group);
      for (const each of group) {
        const { call, receiver, text } = each;
        if (!isConfirmed) this.unnamed.push(each);
        if (isConfirmed || texts.has(text ?? "")) this.rests.set(call, [receiver]);
      }
    }
  }
}
