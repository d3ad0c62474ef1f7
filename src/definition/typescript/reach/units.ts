// Divides a TypeScript graph into units (declarations and other statements), and resolves names to their units.

import { isBuiltin } from "node:module";
import type { AnyNode, ImportDeclaration, Program } from "acorn";
import { pushTo } from "../../../util/collections/get-or-create.js";
import { runtimeKey } from "../bundle/bundle.js";
import {
  type BundlePart,
  type CodeSpan,
  childrenOf,
  declaredBy,
  isFunction,
  namesIn,
  spanContains,
  withoutNaming,
} from "../bundle/syntax.js";
import type { BuilderCalls } from "./calls.js";
import { type CodeSummary, summarize } from "./summary.js";

export interface Unit extends CodeSpan, CodeSummary {
  readonly declares: readonly string[];
  /** What it is. A `value` is a primitive, a `package` is bundled, and an `external` is outside the bundle. */
  readonly kind: "function" | "value" | "object" | "statement" | "builtin" | "package" | "external";
  /** The enclosing statement, unless the unit is at the top level. */
  readonly parent?: Unit;
  /** The unit's code, if it is analysed. */
  readonly syntax?: AnyNode;
}

interface Binding {
  readonly unit: Unit;
  readonly scope: CodeSpan;
  /** True for a parameter or a loop variable, which gets its value from the surrounding code. */
  readonly isGiven?: boolean;
}

const everywhere = { start: 0, end: Infinity };
const none = new Set<string>();
const nothing = {
  uses: new Map(),
  changes: none,
  invokes: none,
  calls: none,
  changesResults: none,
  paths: none,
  variables: none,
};
const inert = { changesArguments: false, usesThis: false, executes: false };

function kindOf(node: AnyNode): Unit["kind"] {
  if (node.type === "FunctionDeclaration") return "function";
  if (node.type !== "VariableDeclarator") return node.type === "ClassDeclaration" ? "object" : "statement";
  const value = node.init && withoutNaming(node.init);
  if (isFunction(value)) return "function";
  return /^(Literal|TemplateLiteral|(Binary|Unary)Expression)$/.test(value?.type ?? "") ? "value" : "object";
}

export const outermostOf = (unit: Unit): Unit => (unit.parent ? outermostOf(unit.parent) : unit);

export class Units {
  readonly top: Unit[] = [];
  /** For each top-level unit, the units inside it. */
  private readonly inner = new Map<Unit, Unit[]>();
  private readonly bindings = new Map<string, Binding[]>();

  constructor(
    program: Program,
    private readonly code: string,
    parts: readonly BundlePart[],
    private readonly calls: BuilderCalls,
    hashOfPackage: (path: string) => string,
  ) {
    for (const part of parts) if (part.isPackage) this.addPackage(part, hashOfPackage);
    const ownStart = parts[1]?.start ?? 0;
    for (const statement of program.body) {
      if (statement.type === "ImportDeclaration") this.addImport(statement);
      else if (statement.start < ownStart)
        for (const name of this.namesOf(statement))
          this.addOpaque(statement, name, name.replace(/\d+$/, ""), "builtin");
      else if (statement.type !== "ExportNamedDeclaration") this.top.push(...this.addStatement(statement, everywhere));
    }
  }

  /** Returns the declaration that a name refers to at a position, or undefined for a global. */
  bindingOf(name: string, position: number): Binding | undefined {
    return this.bindings.get(name)?.findLast(({ scope }) => spanContains(scope, position));
  }

  /** Returns the units inside the same top-level statement. */
  siblingsOf(unit: Unit): readonly Unit[] {
    return this.inner.get(outermostOf(unit)) ?? [];
  }

  private namesOf(statement: AnyNode): string[] {
    return statement.type === "VariableDeclaration" ? statement.declarations.flatMap(declaredBy) : [];
  }

  /** Adds a name whose code is not analysed. */
  private addOpaque({ start, end }: CodeSpan, name: string | undefined, hash: string, kind: Unit["kind"]): Unit {
    const declares = name === undefined ? [] : [name];
    const unit = { ...nothing, ...inert, start, end, hash, kind, declares };
    if (name !== undefined) pushTo(this.bindings, name, { unit, scope: everywhere });
    return unit;
  }

  /** Adds a package's names without a parse, which is slow. The bundler starts each declaration on a new line. */
  private addPackage(part: BundlePart, hashOfPackage: (path: string) => string): void {
    const path = part.path as string;
    const text = this.code.slice(part.start, part.end);
    // The hash is lazy, since the script names only a few of a package's files.
    const unit = Object.defineProperty(this.addOpaque(part, undefined, "", "package"), "hash", {
      get: () => hashOfPackage(path),
    });
    for (const [, names = ""] of text.matchAll(/^(?:var|let|const|class|(?:async )?function\*?) ([^=(]*)/gm)) {
      for (const [name] of names.replace(/ (extends .*|\{\n.*)/s, "").matchAll(/[\p{ID_Continue}$]+(?!:)/gu))
        if (!this.bindings.has(name)) pushTo(this.bindings, name, { unit, scope: everywhere });
    }
  }

  private addImport(statement: ImportDeclaration): void {
    const source = String(statement.source.value);
    const kind = isBuiltin(source) && source !== "node:sqlite" ? "builtin" : "external";
    if (statement.specifiers.length === 0 && kind === "external")
      this.top.push(this.addOpaque(statement, undefined, source, kind));
    for (const each of statement.specifiers) {
      const imported = each.type === "ImportSpecifier" ? this.textOf(each.imported) : each.type;
      this.addOpaque(each, each.local.name, `${source} ${imported}`, kind);
    }
  }

  private textOf = ({ start, end }: CodeSpan): string => this.code.slice(start, end);

  private addStatement(statement: AnyNode, scope: CodeSpan, parent?: Unit): Unit[] {
    if (statement.type === "ExpressionStatement" && withoutNaming(statement.expression) !== statement.expression)
      return [];
    return (statement.type === "VariableDeclaration" ? statement.declarations : [statement]).flatMap((node) => {
      const isFreshetImport =
        node.type === "VariableDeclarator" &&
        this.textOf(node.init ?? node).startsWith(`globalThis[`) &&
        this.textOf(node).includes(runtimeKey);
      if (isFreshetImport && node.id.type === "ObjectPattern") {
        // An upgrade may extend freshet's exports, so each name is a unit of its own.
        for (const each of node.id.properties)
          if (each.type === "Property")
            this.addOpaque(each, this.textOf(each.value), `freshet ${this.textOf(each.key)}`, "builtin");
        return [];
      }
      const declares = "id" in node ? namesIn(node.id) : [];
      const { start, end } = node;
      const summary = summarize(node, this.calls.rests, declares);
      const unit = { ...summary, start, end, declares, kind: kindOf(node), parent, syntax: node };
      for (const name of declares) pushTo(this.bindings, name, { unit, scope });
      if (parent) pushTo(this.inner, outermostOf(parent), unit);
      if (this.calls.enclosing.has(node)) this.addInner(node, unit);
      return unit;
    });
  }

  /** Adds the variables that a node's function can capture from the blocks and functions around it. */
  private addInner(root: AnyNode, unit: Unit): void {
    const given = (names: readonly string[], scope: CodeSpan): void => {
      for (const name of names)
        if (!unit.declares.includes(name)) pushTo(this.bindings, name, { unit, scope, isGiven: true });
    };
    for (const stack = [root]; stack.length > 0; ) {
      const node = stack.pop() as AnyNode;
      given(declaredBy(node), node);
      if (node.type === "BlockStatement") {
        for (const statement of node.body) this.addStatement(statement, node, unit);
        continue;
      }
      for (const child of childrenOf(node)) {
        if (this.calls.enclosing.has(child)) stack.push(child);
        given(child.type === "FunctionDeclaration" ? namesIn(child.id) : this.namesOf(child), root);
      }
    }
  }
}
