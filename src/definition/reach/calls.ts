// Finds the calls of the builder in a script, and the code that each node's function comes from.
// A call counts as the builder's only if the running script confirms it, by the node's name or by its function's text.
import type { AnyNode, CallExpression, Program } from "acorn";
import { groupBy, isFunction, walk, withoutNaming } from "./syntax.js";

/** One call of the builder, as the running script made it. */
export interface BuiltNode {
  readonly kind: string;
  readonly name: unknown;
  /** The text of its function. */
  readonly text: string | undefined;
  readonly hasSchema?: boolean | undefined;
}

interface Call {
  readonly call: CallExpression;
  readonly receiver: AnyNode;
  /** Its kind and name, where the name is written out. */
  readonly label: string | undefined;
  readonly options: readonly AnyNode[];
  readonly body: AnyNode;
  /** The text of its body, where that is a function written in place. */
  readonly text: string | undefined;
}

const builderMethods = ["asset", "assets", "task", "check"];

/** The other options are in the definition, as values. */
function schemaIn(options: AnyNode): AnyNode[] {
  if (options.type !== "ObjectExpression") return [options];
  return options.properties.filter(
    (each) => each.type !== "Property" || each.computed || each.key.type !== "Identifier" || each.key.name === "schema",
  );
}

export class BuilderCalls {
  /** By builder call: the parts of it that belong to the statement around it, and not to one node. */
  readonly rests = new Map<AnyNode, AnyNode[]>();
  /** The calls and the nodes' functions, with all the code around them. */
  readonly enclosing = new Set<AnyNode>();
  private readonly functions: ReadonlyMap<string, AnyNode[]>;
  private readonly named = new Map<string | undefined, Call[]>();
  private readonly unnamed: Call[] = [];

  constructor(program: Program, code: string, built: readonly BuiltNode[]) {
    const textOf = ({ start, end }: AnyNode): string => code.slice(start, end);
    const texts = new Set(built.flatMap(({ text }) => text ?? []));
    const lengths = new Set(Array.from(texts, ({ length }) => length));
    const parents = new Map<AnyNode, AnyNode | undefined>();
    const [calls, functions]: [Call[], AnyNode[]] = [[], []];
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

  /** Gives the node's function as it is written, if it is in the script's own code. */
  functionOf({ text = "" }: BuiltNode): AnyNode | undefined {
    return this.functions.get(text)?.[0];
  }

  isNamed({ kind, name }: BuiltNode): boolean {
    return this.named.has(`${kind} ${name}`);
  }

  /** Gives the expressions that a node's function and schema come from, or undefined if they cannot be found. */
  rootsOf(node: BuiltNode): AnyNode[] | undefined {
    const { kind, name, text, hasSchema } = node;
    const named = this.named.get(`${kind} ${name}`);
    const calls = (named ?? this.unnamed).filter((call) => call.text === undefined || call.text === text);
    const schemas = hasSchema ? calls.flatMap(({ options }) => options.flatMap(schemaIn)) : [];
    if (hasSchema && schemas.length === 0) return undefined;
    if (text === undefined) return schemas;
    const bodies = (!named && this.functions.get(text)) || calls.map(({ body }) => body);
    return bodies.length === 0 ? undefined : [...bodies, ...schemas];
  }

  private confirm(calls: readonly Call[], built: readonly BuiltNode[], texts: ReadonlySet<string>): void {
    const builtAs = groupBy(built, ({ kind, name }) => `${kind} ${name}`);
    for (const [label, group] of groupBy(calls, (call) => call.label)) {
      const nodes = builtAs.get(label ?? "") ?? [];
      const isConfirmed =
        nodes.length === group.length &&
        group.every(({ text }) => text === undefined || nodes.some((node) => node.text === text));
      if (isConfirmed) this.named.set(label, group);
      for (const each of group) {
        const { call, receiver, text } = each;
        if (!isConfirmed) this.unnamed.push(each);
        if (isConfirmed || texts.has(text ?? "")) this.rests.set(call, [receiver]);
      }
    }
  }
}
