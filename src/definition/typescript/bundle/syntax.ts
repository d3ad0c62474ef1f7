import type { AnyNode } from "acorn";
import type { Bundle } from "./bundle.js";
import { isInstalled } from "./packages.js";

export interface CodeSpan {
  readonly start: number;
  readonly end: number;
}

export const spanContains = ({ start, end }: CodeSpan, position: number): boolean =>
  position >= start && position < end;

/** The code that one source file contributed to a bundle. */
export interface BundlePart extends CodeSpan {
  /** The file's path. It is absent for the bundler's own code, which comes first. */
  readonly path: string | undefined;
  readonly isPackage: boolean;
}

/** Splits a bundle at the comments that the bundler puts before each file's code. */
export function partsOf({ code, sourceMap }: Pick<Bundle, "code" | "sourceMap">): BundlePart[] {
  const paths = new Set<string>(JSON.parse(sourceMap).sources);
  const parts: BundlePart[] = [];
  let [start, path]: [number, string | undefined] = [0, undefined];
  const close = (end: number): void => void parts.push({ start, end, path, isPackage: isInstalled(`/${path}`) });
  for (const { 0: line, 1: named = "", index } of code.matchAll(/^\/\/ (.*)\n/gm)) {
    if (!paths.has(named)) continue;
    close(index);
    [start, path] = [index + line.length, named];
  }
  close(code.length);
  return parts;
}

export function childrenOf(node: AnyNode): AnyNode[] {
  const children: AnyNode[] = [];
  for (const value of Object.values(node)) {
    for (const child of Array.isArray(value) ? value : [value])
      if (typeof child?.type === "string") children.push(child);
  }
  return children;
}

/** Yields every syntax node with its parent. It does not recurse, since a long chain of calls is a deep tree. */
export function* walk(
  root: AnyNode,
  children: (node: AnyNode) => AnyNode[] = childrenOf,
): Generator<[AnyNode, AnyNode | undefined]> {
  const stack: [AnyNode, AnyNode | undefined][] = [[root, undefined]];
  for (let next = stack.pop(); next; next = stack.pop()) {
    yield next;
    for (const child of children(next[0])) stack.push([child, next[0]]);
  }
}

export const isFunction = (node: AnyNode | null | undefined): boolean => /Function/.test(node?.type ?? "");

/** Unwraps the `__name(value, …)` call by which the bundler preserves a function's name. Other nodes are unchanged. */
export function withoutNaming(node: AnyNode): AnyNode {
  const isNaming =
    node.type === "CallExpression" && node.callee.type === "Identifier" && /^__name\d*$/.test(node.callee.name);
  const [value] = isNaming ? node.arguments : [];
  // A class names itself through `this`, and code may read that name.
  return value && value.type !== "ThisExpression" ? value : node;
}

/** Checks whether an identifier is the name of a property, and so refers to no variable. */
export function isPropertyName(node: AnyNode, parent: AnyNode | undefined): boolean {
  if (parent?.type === "MemberExpression") return parent.property === node && !parent.computed;
  if (parent && "key" in parent) return parent.key === node && !("computed" in parent && parent.computed);
  return parent?.type === "MetaProperty";
}

/** Returns the names that a pattern such as `{ a, b: [c] }` declares. */
export function namesIn(pattern: AnyNode | null | undefined): string[] {
  switch (pattern?.type) {
    case "Identifier":
      return [pattern.name];
    case "ObjectPattern":
      return pattern.properties.flatMap((each) => namesIn(each.type === "Property" ? each.value : each));
    case "ArrayPattern":
      return pattern.elements.flatMap(namesIn);
    case "AssignmentPattern":
      return namesIn(pattern.left);
    case "RestElement":
      return namesIn(pattern.argument);
    default:
      return [];
  }
}

/** Returns the names that one syntax node declares, for itself or for the code inside it. */
export function declaredBy(node: AnyNode): string[] {
  if (node.type === "CatchClause") return namesIn(node.param);
  return [...("id" in node ? namesIn(node.id) : []), ...("params" in node ? node.params.flatMap(namesIn) : [])];
}
