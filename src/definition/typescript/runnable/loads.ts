// Lets a function that is passed as text load modules. The bundler turns `require` and `import()` into calls of the
// bundle's own variables, so each call gets a fallback that loads the module's file where those are not defined.
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { AnyNode } from "acorn";
import { isFunction, spanContains } from "../bundle/syntax.js";
import type { Edit, SyntaxNodes } from "./edits.js";

/** Matches the start of a module that runs on first use. */
const lazyModule =
  /^var ((?:require|init)_[\w$]+) = __(?:commonJS|esm)\d*\(\{\n {2}(?:async )?("(?:[^"\\\n]|\\.)*")\(/gm;
/** Matches the user's own `const require = createRequire(…)`, which the bundler renames. */
const ownRequire = /^var (require\d+) = createRequire/gm;

const dynamicImport =
  /^(?:Promise\.resolve\(\)\.then\(\(\) => (?:__toESM\d*)?\(((?:require|init)_[\w$]+)\(\)(?:, [\w$]+)?\)\)|(init_[\w$]+)\(\)\.then\(\(\) => [\w$]+\))$/;
const plainRequire = /^(?:(require_[\w$]+)\(\)|\((init_[\w$]+)\(\), __toCommonJS\d*\([\w$]+\)\))$/;
const longestLoad = 400;

export class Loads {
  /** The file of each module, by the variable that loads it. */
  private readonly files = new Map<string, string>();
  private readonly requires: readonly string[];

  /** `dir` is the folder that the bundle's paths are relative to. */
  constructor(bundleCode: string, dir: string) {
    for (const [, name = "", path = ""] of bundleCode.matchAll(lazyModule))
      this.files.set(name, resolve(dir, JSON.parse(path)));
    this.requires = Array.from(bundleCode.matchAll(ownRequire), ([, name = ""]) => name);
  }

  /** The words to search for. Code that has none of them needs no edit. */
  get words(): string[] {
    return [...(this.files.size > 0 ? ["require_", "init_"] : []), ...this.requires];
  }

  addFallbacks(nodes: SyntaxNodes, code: string): Edit[] {
    const edits: Edit[] = [];
    const inner = new Set<AnyNode | undefined>();
    for (const [node, parent] of nodes) {
      const last = edits.at(-1);
      const isInLast = last !== undefined && spanContains(last, node.start);
      if (isInLast || !(isFunction(node) || inner.has(parent))) continue;
      const isCallee = parent?.type === "CallExpression" && parent.callee === node;
      const found = node.type === "Identifier" && !isCallee ? undefined : this.fallbackFor(node, code);
      if (found) {
        const [variable, fallback] = found;
        const written = code.slice(node.start, node.end);
        const text = `(typeof ${variable} === "function" ? (${written}) : ${fallback})`;
        edits.push({ start: node.start, end: node.end, text });
      } else inner.add(node);
    }
    return edits;
  }

  private fallbackFor(node: AnyNode, code: string): [variable: string, fallback: string] | undefined {
    if (node.type === "Identifier") return this.requires.includes(node.name) ? [node.name, "require"] : undefined;
    const isLoad = node.type === "CallExpression" || node.type === "SequenceExpression";
    if (!isLoad || node.end - node.start > longestLoad) return undefined;
    const written = code.slice(node.start, node.end);
    const imported = dynamicImport.exec(written);
    const match = imported ?? plainRequire.exec(node.type === "SequenceExpression" ? `(${written})` : written);
    const variable = match?.[1] ?? match?.[2] ?? "";
    const file = this.files.get(variable);
    if (!file) return undefined;
    const fallback = imported ? `import(${JSON.stringify(pathToFileURL(file))})` : `require(${JSON.stringify(file)})`;
    return [variable, fallback];
  }
}
