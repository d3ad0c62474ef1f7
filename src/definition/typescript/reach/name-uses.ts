// Finds where a function's code names its inputs and assets, so that it can be hashed as it read under their ids. It
// follows the function's argument through variables and helpers. Wherever it loses track, the names count as data.

import type { AnyNode, CallExpression, Function as FunctionNode } from "acorn";
import type { NameUse } from "../../../core/graph/graph.js";
import { isDataFile } from "../../../core/staleness/file-kinds.js";
import { hasChanges, isGone, type Spelling, textOfSpelling } from "../../../core/staleness/names.js";
import { getOrCreate } from "../../../util/collections/get-or-create.js";
import { childrenOf, isFunction, isPropertyName, walk, withoutNaming } from "../bundle/syntax.js";

/** The names that one node's function sees. */
export interface FunctionNames {
  readonly inputs: Spelling;
  readonly output: Spelling;
  /** The names of the node and its graph, if either differs from its id. */
  readonly own: string | undefined;
}

/** The code that one function can reach. */
export interface ReachedCode {
  textOf(node: AnyNode): string;
  parentOf(node: AnyNode): AnyNode | undefined;
  /** Returns the function or the literal that an outer variable always holds. */
  constantOf(variable: AnyNode): AnyNode | undefined;
  isOuter(variable: AnyNode): boolean;
  /** Checks whether a variable's value comes from a loop or a call around the function. */
  isCaptured(variable: AnyNode): boolean;
  /** Returns the identifiers with a name, except declarations. For a captured variable, its loop or call is left out. */
  identifiers(name: string, isCaptured?: boolean): AnyNode[];
}

/** What an expression holds: the function's argument, its `taskId`, or an object whose keys are names. */
type Value = "context" | "taskId" | Spelling;

const insideMessage = /^(TemplateLiteral|Property|SpreadElement|(Binary|Object|Array)Expression)$/;

export class NameUses {
  /** The identifiers and strings to hash with another name. */
  readonly spelled = new Map<AnyNode, string>();
  /** The names that the result may depend on, as texts to add to its hash. */
  readonly asData = new Set<string>();
  /** The captured variables that select an input. `isOnlyKey` is false if the code has another use for one. */
  readonly capturedKeys = new Map<string, { readonly spelling: Spelling; readonly isOnlyKey: boolean }>();
  /** The uses of outer variables that pass a value to a helper or select a key, by variable and then by purpose. */
  private readonly outerUses = new Map<string, Map<Value, Map<number | "key", Set<AnyNode>>>>();
  /** The functions that were given to a wrapper, by the wrapper's only call of each. */
  private readonly wrapped = new Map<AnyNode, AnyNode>();

  /** `entries` are the node's function, and `roots` the expressions that it comes from. */
  constructor(
    private readonly code: ReachedCode,
    private readonly names: FunctionNames,
    entries: readonly AnyNode[],
    roots: readonly AnyNode[],
  ) {
    for (const root of roots) {
      if (root.type === "CallExpression") this.findWrapped(root);
      else if (root.type === "Identifier") this.addOuterUse(root, "context", 0);
    }
    for (const entry of entries) {
      const body = (entry.type === "Property" ? entry.value : entry) as FunctionNode;
      this.enter(body, 0, "context");
      if (hasChanges(names.output)) for (const result of resultsOf(body)) this.output(result);
    }
    if (entries.length === 0) for (const value of ["context", names.output] as const) this.lose(value);
    this.checkOuterUses();
  }

  get use(): NameUse | undefined {
    return [...this.spelled.values()].some(isGone) ? "old" : this.asData.size > 0 ? "data" : undefined;
  }

  /** Returns a captured variable's value as it would be if everything were named by its id. */
  respellCaptured(variable: string, value: unknown): unknown {
    const { spelling, isOnlyKey } = this.capturedKeys.get(variable) ?? {};
    const spelled = spelling?.keys.get(String(value));
    return spelled === undefined ? value : isOnlyKey ? spelled : [value, spelled];
  }

  /** Records that a value goes where it cannot be followed. */
  private lose(value: Value): void {
    const { names, asData } = this;
    if (value === "context") {
      this.lose(names.inputs);
      if (this.code.identifiers("taskId").length > 0) this.lose("taskId");
    } else if (value === "taskId") {
      if (names.own) asData.add(names.own);
    } else if (hasChanges(value)) asData.add(textOfSpelling(value));
  }

  private enter(body: FunctionNode, position: number, value: Value): void {
    const parameters = body.params.slice(0, position + 1);
    const isIndirect =
      parameters.some(({ type }) => type === "RestElement") || referencesIn(body as AnyNode, "arguments").length > 0;
    const parameter = parameters[position];
    if (isIndirect) this.lose(value);
    else if (parameter) this.bind(parameter, value, body as AnyNode);
  }

  private bind(pattern: AnyNode, value: Value, scope: AnyNode): void {
    if (pattern.type === "Identifier") {
      for (const each of referencesIn(scope, pattern.name)) if (each !== pattern) this.follow(each, value);
    } else if (pattern.type === "AssignmentPattern") this.bind(pattern.left, value, scope);
    else if (pattern.type !== "ObjectPattern") this.lose(value);
    else {
      for (const each of pattern.properties) {
        const inner = each.type === "Property" ? this.select(value, each.key, each.computed) : value;
        if (inner) this.bind(each.type === "Property" ? each.value : each.argument, inner, scope);
      }
    }
  }

  /** Respells a key, and returns the value at it if that holds names too. */
  private select(value: Value, key: AnyNode, isComputed: boolean): Value | undefined {
    const name = key.type === "Literal" ? key.value : key.type === "Identifier" && !isComputed ? key.name : undefined;
    if (typeof value === "object" && isComputed && this.code.isOuter(key) && value.inner.size === 0)
      return void this.addOuterUse(key, value, "key");
    if (typeof name !== "string" || value === "taskId") return void this.lose(value);
    if (value === "context") return name === "inputs" ? this.names.inputs : name === "taskId" ? name : undefined;
    const spelled = value.keys.get(name);
    if (spelled !== undefined) this.spelled.set(key, spelled);
    return value.inner.get(name);
  }

  /** Follows a value from an expression to whatever uses it. */
  private follow(expression: AnyNode, value: Value): void {
    const { code } = this;
    const parent = code.parentOf(expression);
    if (parent?.type === "ChainExpression") this.follow(parent, value);
    else if (parent?.type === "MemberExpression" && parent.object === expression) {
      const around = code.parentOf(parent);
      if (value !== "context" && around?.type === "CallExpression" && around.callee === parent) this.lose(value);
      const inner = this.select(value, parent.property, parent.computed);
      if (inner) this.follow(parent, inner);
    } else if (parent?.type === "VariableDeclarator" && parent.init === expression) {
      const declaration = code.parentOf(parent);
      const scope =
        declaration?.type === "VariableDeclaration" && declaration.kind !== "var" && code.parentOf(declaration);
      if (scope) this.bind(parent.id, value, scope);
      else this.lose(value);
    } else if (parent?.type === "BinaryExpression" && parent.operator === "in" && parent.right === expression)
      this.select(value, parent.left, true);
    else if (this.isLogged(expression, value)) return;
    else if (parent?.type === "CallExpression") this.pass(parent, expression, value);
    else this.lose(value);
  }

  private pass(call: CallExpression, argument: AnyNode, value: Value): void {
    const { callee, arguments: given } = call;
    const isInOrder = typeof value === "object" && value.keepsOrder && value.inner.size === 0;
    if (isInOrder && this.code.textOf(callee) === "Object.values") return;
    const position = (given as AnyNode[]).indexOf(argument);
    const helper = this.wrapped.get(callee) ?? this.code.constantOf(callee);
    if (!isFunction(helper) || position === -1 || given.some(({ type }) => type === "SpreadElement")) this.lose(value);
    else if (this.wrapped.has(callee) || this.addOuterUse(callee, value, position))
      this.enter(helper as FunctionNode, position, value);
  }

  /** Finds the inline functions in a call such as `timed(({ inputs }) => …)`. */
  private findWrapped({ callee, arguments: given }: CallExpression): void {
    const wrapper = this.code.constantOf(callee);
    for (const [at, parameter] of isFunction(wrapper) ? (wrapper as FunctionNode).params.entries() : []) {
      const inner = given[at] && withoutNaming(given[at]);
      if (!wrapper || !inner || !isFunction(inner) || parameter.type !== "Identifier") continue;
      const [only, other] = referencesIn(wrapper, parameter.name).filter((each) => each !== parameter);
      if (only && !other) this.wrapped.set(only, inner);
    }
  }

  /** Checks whether an expression only goes into a line of a log, which is no part of a result. */
  private isLogged(expression: AnyNode, value: Value): boolean {
    const { code } = this;
    let [part, call] = [expression, code.parentOf(expression)];
    const isJson = (node: AnyNode): boolean =>
      node.type === "CallExpression" && code.textOf(node.callee) === "JSON.stringify";
    while (call && (insideMessage.test(call.type) || isJson(call))) [part, call] = [call, code.parentOf(call)];
    if (call?.type !== "CallExpression") return false;
    const [callee, [file]] = [code.textOf(call.callee), call.arguments];
    if (value === "taskId" && /\bappendFile(Sync)?\d*$/.test(callee))
      return file !== undefined && file !== part && !isDataFile(code.textOf(file).replace(/\W+$/, ""));
    let root: AnyNode = call.callee;
    while (root.type === "MemberExpression") root = root.object;
    return /^(console\.\w+|(\w+\.)?log\d*(\.(debug|info|warn|error))?)$/.test(callee) && !code.isOuter(root);
  }

  /** Returns true for the first use of a variable with this value and purpose. */
  private addOuterUse(variable: AnyNode, value: Value, purpose: number | "key"): boolean {
    const byValue = getOrCreate(this.outerUses, this.code.textOf(variable), () => new Map());
    const byPurpose = getOrCreate(byValue, value, () => new Map());
    return getOrCreate(byPurpose, purpose, () => new Set()).add(variable).size === 1;
  }

  /** Checks that no other code gives the helpers other values, or uses as data a variable that holds a key. */
  private checkOuterUses(): void {
    const { code } = this;
    for (const [name, byValue] of this.outerUses) {
      for (const [value, byPurpose] of byValue) {
        for (const [purpose, uses] of byPurpose) {
          const isCaptured = [...uses].every(code.isCaptured);
          const isOnlyUse = code.identifiers(name, isCaptured).every((each) => uses.has(each));
          const [constant, other] = new Set([...uses].map(code.constantOf));
          if (purpose !== "key" || typeof value !== "object") {
            if (!isOnlyUse) this.lose(value);
          } else if (isCaptured) this.capturedKeys.set(name, { spelling: value, isOnlyKey: isOnlyUse });
          else if (constant?.type !== "Literal" || other) this.lose(value);
          else if (isOnlyUse) this.select(value, constant, true);
          else if (value.keys.has(String(constant.value))) this.lose(value);
        }
      }
    }
  }

  /** Respells the keys of the object that a function with several assets returns. */
  private output(result: AnyNode): void {
    const { output } = this.names;
    if (result.type === "ConditionalExpression")
      for (const each of [result.consequent, result.alternate]) this.output(each);
    else if (result.type === "ObjectExpression") {
      for (const each of result.properties)
        if (each.type === "Property" && !each.computed) this.select(output, each.key, false);
        else this.lose(output);
    } else if (result.type !== "CallExpression" || !/^(\w+\.)?skip\d*$/.test(this.code.textOf(result.callee)))
      this.lose(output);
  }
}

/** Returns the uses of a variable. The bundler never lets one variable shadow another, so its name is enough. */
function referencesIn(scope: AnyNode, name: string): AnyNode[] {
  return [...walk(scope)].flatMap(([node, parent]) =>
    node.type === "Identifier" && node.name === name && !isPropertyName(node, parent) ? node : [],
  );
}

/** Returns the expressions that a function returns. */
function resultsOf({ body }: FunctionNode): AnyNode[] {
  if (body.type !== "BlockStatement") return [body];
  const own = [...walk(body, (node) => (isFunction(node) ? [] : childrenOf(node)))];
  return own.flatMap(([node]) => (node.type === "ReturnStatement" && node.argument) || []);
}
