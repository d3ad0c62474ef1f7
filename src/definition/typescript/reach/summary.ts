// Summarizes one piece of a TypeScript graph. The hash leaves out variable names, which the bundler changes as other
// code comes and goes. It never lets one variable shadow another, so a name and a position identify a variable.
import type { AnyNode, MemberExpression } from "acorn";
import { digest } from "../../../core/staleness/fingerprint.js";
import { computed, pathsMentionedIn } from "../../../core/staleness/trace.js";
import { childrenOf, declaredBy, isFunction, isPropertyName, walk, withoutNaming } from "../bundle/syntax.js";

export interface CodeSummary {
  readonly hash: string;
  /** The outer names that the code uses, each with the position of one use, in a stable order. */
  readonly uses: ReadonlyMap<string, number>;
  /** The outer variables that the code may change. */
  readonly changes: ReadonlySet<string>;
  /** The outer names that the code calls only for a side effect. */
  readonly invokes: ReadonlySet<string>;
  /** The names in `invokes` that are called directly, and not through a method. */
  readonly calls: ReadonlySet<string>;
  /** The outer functions whose results the code may change, as in `settings().rate = 2`. */
  readonly changesResults: ReadonlySet<string>;
  /** True if the code may change an object that was passed to it. */
  readonly changesArguments: boolean;
  /** True if the code uses `this`, which may come from the surrounding code. */
  readonly usesThis: boolean;
  /** True if the code does something while the script loads, beyond defining functions and constants. */
  readonly executes: boolean;
  /** The strings in the code that look like paths. */
  readonly paths: ReadonlySet<string>;
  /** The environment variables that the code names. */
  readonly variables: ReadonlySet<string>;
}

const mutatingMethod =
  /^(push|pop|shift|unshift|splice|sort|reverse|fill|copyWithin|clear|(set|add|delete|register)([A-Z].*)?)$/;
const mutatingFunction = /^(assign|defineProperty|defineProperties|setPrototypeOf|set)$/;
const executing = /^(Call|New|Assignment|Update|Await|TaggedTemplate|Import)Expression$/;
const fresh = /^(Literal|TemplateLiteral|(Array|Object|New)Expression)$/;
const ignoredFields = new Set(["type", "start", "end", "shorthand", "raw", "name"]);

/** Returns the variable at the start of an expression such as `a.b[c]().d`. */
function rootOf(expression: AnyNode): string | undefined {
  for (let node = expression; ; ) {
    if (node.type === "MemberExpression") node = node.object;
    else if (node.type === "CallExpression") node = node.callee;
    else if (node.type === "ChainExpression") node = node.expression;
    else if (node.type === "AwaitExpression") node = node.argument;
    else return node.type === "Identifier" ? node.name : node.type === "ThisExpression" ? "this" : undefined;
  }
}

const isResult = (node: AnyNode): boolean =>
  node.type === "MemberExpression" ? isResult(node.object) : node.type === "CallExpression";

/** Returns the expressions whose objects a syntax node may change. `isDropped` means that its value is unused. */
function targetsOf(node: AnyNode, isDropped: boolean): AnyNode[] {
  if (node.type === "AssignmentExpression") {
    const { left } = node;
    return /Pattern/.test(left.type)
      ? [...walk(left)].flatMap(([each, parent]) => (isPropertyName(each, parent) ? [] : each))
      : [left];
  }
  if (node.type === "UpdateExpression" || (node.type === "UnaryExpression" && node.operator === "delete"))
    return [node.argument];
  if (node.type !== "CallExpression") return [];
  const { callee, arguments: given } = node;
  if (callee.type !== "MemberExpression") return isDropped ? given : [];
  const [root, method] = [rootOf(callee), callee.property.type === "Identifier" ? callee.property.name : ""];
  if (root === "Object" || root === "Reflect") return mutatingFunction.test(method) ? given.slice(0, 1) : [];
  return mutatingMethod.test(method) ||
    (isDropped && !/^(forEach|then|catch|finally|on|once|write|log|warn|error|info|debug)$/.test(method))
    ? [callee]
    : [];
}

function pathsIn(node: AnyNode): string[] {
  const textOf = (each: AnyNode): string | undefined =>
    each.type === "TemplateLiteral"
      ? each.quasis.map(({ value }) => value.cooked).join(computed)
      : each.type === "Literal" && typeof each.value === "string"
        ? each.value
        : undefined;
  // A path may be given in parts, as in `join(dir, "sql", "orders.sql")`.
  const parts = node.type === "CallExpression" ? node.arguments.flatMap((each) => textOf(each) ?? []) : [];
  const text = parts.length > 1 ? parts.join("/") : textOf(node);
  return text?.includes(".") ? pathsMentionedIn(text) : [];
}

function keyOf(key: AnyNode, isComputed: boolean): string[] {
  if (key.type === "Literal") return [String(key.value)];
  return key.type === "Identifier" && !isComputed ? [key.name] : [];
}

/** Returns the names that are read from `process.env`, or from a variable `env`, which the bundler may have numbered. */
function variablesIn(node: AnyNode): string[] {
  const isEnv = (each: AnyNode | null | undefined): boolean =>
    each?.type === "MemberExpression"
      ? keyOf(each.property, each.computed)[0] === "env"
      : each?.type === "Identifier" && /^env\d*$/.test(each.name);
  const names =
    node.type === "MemberExpression" && isEnv(node.object)
      ? keyOf(node.property, node.computed)
      : node.type === "VariableDeclarator" && node.id.type === "ObjectPattern" && isEnv(node.init)
        ? node.id.properties.flatMap((each) => (each.type === "Property" ? keyOf(each.key, each.computed) : []))
        : [];
  return names.filter((name) => /^[A-Z][A-Z\d_]*$/.test(name));
}

const isNameOf = (node: AnyNode, { object, property }: MemberExpression): boolean =>
  object === node && property.type === "Identifier" && property.name === "name";

/** Returns a function that lists a syntax node's children, without the bundler's naming and the nodes' own code. */
export function childrenWithin(rests: ReadonlyMap<AnyNode, AnyNode[]>): (node: AnyNode) => AnyNode[] {
  const inner = (node: AnyNode): AnyNode[] => {
    const value = withoutNaming(node);
    return rests.get(node) ?? (value === node ? childrenOf(node) : [value]);
  };
  const isNaming = (node: AnyNode): boolean =>
    node.type === "ExpressionStatement" && withoutNaming(node.expression) !== node.expression;
  const isBuilding = (node: AnyNode): boolean => node.type === "ExpressionStatement" && rests.has(node.expression);
  return (node) => inner(node).filter((each) => !isNaming(each) && !isBuilding(each));
}

/**
 * Summarizes the code at `root`. `rests` holds the parts of each builder call to keep, `outer` the names that this code
 * declares for other code, and `spelled` the property names and strings to hash as other names.
 */
export function summarize(
  root: AnyNode,
  rests: ReadonlyMap<AnyNode, AnyNode[]>,
  outer: readonly string[] = [],
  spelled?: ReadonlyMap<AnyNode, string>,
): CodeSummary {
  const children = childrenWithin(rests);
  const nodes = [...walk(root, children)].filter(([node]) => !rests.has(node) && withoutNaming(node) === node);

  /** For each local variable, whether it only ever holds an object that was created in place. */
  const locals = new Map<string, boolean>();
  for (const [node] of nodes) {
    const isFresh = node.type === "VariableDeclarator" && fresh.test(node.init?.type ?? "");
    for (const name of declaredBy(node))
      if (!outer.includes(name)) locals.set(name, isFresh && locals.get(name) !== false);
  }
  const [uses, numbers] = [new Map<string, number>(), new Map<string, number>()];
  const [changes, invokes, paths] = [new Set<string>(), new Set<string>(), new Set<string>()];
  const [calls, changesResults, variables] = [new Set<string>(), new Set<string>(), new Set<string>()];
  const [dropped, deferred] = [new Set<AnyNode>(), new Set<AnyNode>()];
  let [text, changesArguments, executes] = ["", false, false];
  for (const [node, parent] of nodes) {
    const other = spelled?.get(node);
    text += `\n${node.type} ${other && node.type === "Literal" ? JSON.stringify(other) : shapeOf(node, children)}`;
    if (node.type === "PrivateIdentifier" || (node.type === "Identifier" && isPropertyName(node, parent)))
      text += other ?? node.name;
    else if (node.type === "Identifier") {
      if (!numbers.has(node.name)) numbers.set(node.name, numbers.size);
      if (!locals.has(node.name)) uses.set(node.name, node.start);
      text += `${locals.has(node.name) ? "local" : "outer"} ${numbers.get(node.name)}`;
    }
    // In `f.name` the variable's name is also a value, so it goes into the hash.
    if (
      parent?.type === "MemberExpression" &&
      node.type === "Identifier" &&
      isNameOf(node, parent) &&
      !locals.has(node.name)
    )
      text += node.name.replace(/\d+$/, "");
    if (isFunction(node) || node.type === "StaticBlock" || (parent && deferred.has(parent))) deferred.add(node);
    executes ||= executing.test(node.type) && !deferred.has(node);
    const passesValue = /^(Await|Chain|Sequence|Logical|Conditional)Expression$/.test(parent?.type ?? "");
    if (parent?.type === "ExpressionStatement" || (passesValue && dropped.has(parent as AnyNode))) dropped.add(node);
    const callee = node.type === "CallExpression" && dropped.has(node) ? rootOf(node) : undefined;
    if (callee && callee !== "this" && !locals.has(callee)) invokes.add(callee);
    if (callee && invokes.has(callee) && node.type === "CallExpression" && node.callee.type === "Identifier")
      calls.add(callee);
    for (const target of targetsOf(node, dropped.has(node))) {
      const name = rootOf(target);
      if (name === undefined) continue;
      if (!locals.has(name) && isResult(target)) changesResults.add(name);
      if (name !== "this" && !locals.has(name)) changes.add(name);
      else if (!locals.get(name) && (target.type === "MemberExpression" || node.type === "CallExpression"))
        changesArguments = true;
    }
    for (const path of pathsIn(node)) paths.add(path);
    for (const name of variablesIn(node)) variables.add(name);
  }
  const usesThis = nodes.some(([node]) => node.type === "ThisExpression" || node.type === "Super");
  const hash = digest(text);
  return {
    hash,
    uses,
    changes,
    invokes,
    calls,
    changesResults,
    changesArguments,
    usesThis,
    executes,
    paths,
    variables,
  };
}

/** Returns a syntax node's operators and values, and which children it has. Its name is left out. */
function shapeOf(node: AnyNode, children: (node: AnyNode) => AnyNode[]): string {
  if (node.type === "Literal") return node.raw ?? "";
  if (node.type === "TemplateElement") return JSON.stringify(node.value.raw);
  if (node.type === "BlockStatement") return String(children(node).length);
  const shapeOfField = (value: unknown): unknown =>
    Array.isArray(value)
      ? value.map((each) => (each ? 1 : 0)).join("")
      : typeof value === "object"
        ? Boolean(value)
        : value;
  return Object.entries(node)
    .flatMap(([field, value]) => (ignoredFields.has(field) ? [] : String(shapeOfField(value))))
    .join();
}
