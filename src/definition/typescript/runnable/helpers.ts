// Takes the bundler's helpers out of functions, so that a function's text can run where they are not defined, as in a
// Worker or a browser. Bundling without `keepNames` would do that too, but it would rename classes and functions that
// share a name, and change every hash of stored code.
import type { AnyNode, CallExpression, StaticBlock } from "acorn";
import { type CodeSpan, childrenOf, isFunction, isPropertyName, walk } from "../bundle/syntax.js";
import { blank, type Edit, type SyntaxNodes } from "./edits.js";

/** The names of a bundle's `__name` and `__require` helpers, if it has them. */
export interface HelperNames {
  readonly naming: string | undefined;
  readonly requiring: string | undefined;
}

type Class = Extract<AnyNode, { type: "ClassDeclaration" | "ClassExpression" }>;

const pure = "/* @__PURE__ */ ";

const isClass = (node: AnyNode): node is Class => node.type === "ClassDeclaration" || node.type === "ClassExpression";

function nameIn(node: AnyNode | null | undefined): unknown {
  if (node?.type === "PrivateIdentifier") return `#${node.name}`;
  return node?.type === "Identifier" ? node.name : node?.type === "Literal" ? node.value : undefined;
}

/** Returns the name that JavaScript gives to an anonymous function or class in this position. */
function impliedName(parent: AnyNode | undefined): unknown {
  if (parent?.type === "VariableDeclarator") return nameIn(parent.id);
  if (parent?.type === "AssignmentExpression" || parent?.type === "AssignmentPattern") return nameIn(parent.left);
  const isMember = parent?.type === "Property" || parent?.type === "PropertyDefinition";
  return isMember && !parent.computed ? nameIn(parent.key) : undefined;
}

class Removal {
  readonly edits: Edit[] = [];
  /** The names of the functions that each block declares. */
  private readonly declared = new Map<AnyNode, Set<unknown>>();

  constructor(
    nodes: SyntaxNodes,
    private readonly code: string,
    private readonly names: HelperNames,
  ) {
    const blocks = new Map<AnyNode | undefined, AnyNode | undefined>();
    const inner = new Set<AnyNode | undefined>();
    for (const [node, parent] of nodes) {
      if (!isFunction(node) && !isClass(node) && !inner.has(parent)) continue;
      inner.add(node);
      if (node.type === "ExpressionStatement") blocks.set(node, parent);
      else if (isClass(node)) this.nameClass(node, parent);
      else if (node.type === "Identifier" && node.name === names.requiring && !isPropertyName(node, parent))
        this.replace(node, "require".padStart(node.name.length));
      else if (this.isNaming(node) && node.arguments[0]?.type !== "ThisExpression")
        this.nameFunction(node, parent, blocks.get(parent));
    }
  }

  private isNaming(node: AnyNode): node is CallExpression {
    return (
      node.type === "CallExpression" && node.callee.type === "Identifier" && node.callee.name === this.names.naming
    );
  }

  private replace({ start, end }: CodeSpan, text = blank(this.code.slice(start, end))): void {
    this.edits.push({ start, end, text });
  }

  /** Returns the span of the helper's name, including the comment that the bundler puts before it. */
  private calleeOf({ callee: { start, end } }: CallExpression): CodeSpan {
    return { start: this.code.startsWith(pure, start - pure.length) ? start - pure.length : start, end };
  }

  /** Inlines the helper, for a function whose variable the bundler has renamed. */
  private inline(call: CallExpression): void {
    const [callee, name] = [this.calleeOf(call), call.arguments[1] as AnyNode];
    this.replace(callee, "Object.defineProperty".padStart(callee.end - callee.start));
    this.replace(name, `"name", { value: ${this.code.slice(name.start, name.end)}, configurable: true }`);
  }

  private declares(block: AnyNode, name: unknown): boolean {
    const names =
      this.declared.get(block) ??
      new Set(childrenOf(block).map((each) => each.type === "FunctionDeclaration" && nameIn(each.id)));
    this.declared.set(block, names);
    return names.has(name);
  }

  private nameFunction(call: CallExpression, parent: AnyNode | undefined, block: AnyNode | undefined): void {
    const [value, written] = call.arguments as [AnyNode, AnyNode];
    const name = nameIn(written);
    if (parent?.type === "ExpressionStatement" && nameIn(value) === name && block && this.declares(block, name))
      this.replace(parent);
    else if (isFunction(value) && (("id" in value && nameIn(value.id)) || impliedName(parent)) === name) {
      this.replace(this.calleeOf(call));
      this.replace({ start: this.code.lastIndexOf(",", written.start), end: written.end });
    } else this.inline(call);
  }

  private nameClass(node: Class, parent: AnyNode | undefined): void {
    const callIn = ({ body: [only] }: StaticBlock): CallExpression | undefined =>
      only?.type === "ExpressionStatement" && this.isNaming(only.expression) ? only.expression : undefined;
    const block = node.body.body.find((each): each is StaticBlock => each.type === "StaticBlock" && !!callIn(each));
    const call = block && callIn(block);
    if (!call) return;
    const name = nameIn(call.arguments[1]);
    const isDeclared = parent?.type === "VariableDeclarator" && nameIn(parent.id) === name;
    const isNamed =
      (isDeclared && this.restoreId(node, String(name))) || (nameIn(node.id) ?? impliedName(parent)) === name;
    if (isNamed) this.replace(block);
    else this.inline(call);
  }

  /** Restores a class's name. The bundler turns `class A {}` into `var A = class {}` or `var A = class _A {}`. */
  private restoreId(node: Class, name: string): boolean {
    const mentions = (each: CodeSpan): boolean => this.code.slice(each.start, each.end).includes(name);
    const variables = [...walk(node, (each) => childrenOf(each).filter(mentions))].flatMap(([each, parent]) =>
      each.type === "Identifier" && !isPropertyName(each, parent) ? each : [],
    );
    if (variables.some((each) => each.name === name) || (node.id && node.id.name !== `_${name}`)) return false;
    if (!node.id) this.replace({ start: node.start, end: node.start + "class".length }, `class ${name}`);
    for (const each of variables) if (each.name === node.id?.name) this.replace(each, ` ${name}`);
    return true;
  }
}

/** Finds the helpers' names in `prelude`, the bundler's own code at the start of a bundle. */
export const helperNamesIn = (prelude: string): HelperNames => ({
  naming: /^var (__name\d*) =/m.exec(prelude)?.[1],
  requiring: /^var (__require\d*) =/m.exec(prelude)?.[1],
});

export const removeHelpers = (nodes: SyntaxNodes, code: string, names: HelperNames): Edit[] =>
  new Removal(nodes, code, names).edits;
