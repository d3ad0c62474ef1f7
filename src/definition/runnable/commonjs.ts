// Named imports from a CommonJS package that stays outside the bundle. Node offers only the names that it can find
// without running the package, so the bundle imports a small module instead, which reads them from `module.exports`.
import type { ImportDeclaration } from "acorn";
import { packageOf } from "../packages.js";
import type { Edit, Nodes } from "./edits.js";

/** The export that holds what `import * as` gives. No package has this name. */
const whole = '"freshet namespace"';

/** Follows `import()`, which may stand in a function that is passed as text, and so names no file beside the bundle. */
const withExports = ".then((found) => Object.setPrototypeOf({ ...found }, Object(found.default)))";

/** A name that Node does find keeps the value that Node gives it. */
function adapter(specifier: string, names: readonly string[]): string {
  const exported = names.map((name, at) => `const v${at} = all[${name}]; export { v${at} as ${name} };\n`);
  return `import * as found from ${JSON.stringify(specifier)};
const all = Object.create(null), exports = Object(found.default);
for (const name of Object.getOwnPropertyNames(exports)) {
  const enumerable = Object.prototype.propertyIsEnumerable.call(exports, name);
  if (!(name in found) && name !== "then") Object.defineProperty(all, name, { get: () => exports[name], enumerable });
}
for (const name of Object.keys(found)) Object.defineProperty(all, name, { get: () => found[name], enumerable: true });
export { all as ${whole} };
${exported.join("")}`;
}

function importedBy({ specifiers }: ImportDeclaration): string[] {
  return specifiers.flatMap((each) => {
    if (each.type !== "ImportSpecifier") return each.type === "ImportDefaultSpecifier" ? '"default"' : [];
    return JSON.stringify(each.imported.type === "Identifier" ? each.imported.name : each.imported.value);
  });
}

export class Adapters {
  /** The text of each module that must lie beside the bundle, by its file's name. */
  readonly modules = new Map<string, string>();

  /** `packages` are the names of those that may be CommonJS. */
  constructor(private readonly packages: readonly string[]) {}

  adapt(nodes: Nodes): Edit[] {
    const edits: Edit[] = [];
    for (const [node] of nodes) {
      if (node.type !== "ImportDeclaration" && node.type !== "ImportExpression") continue;
      const specifier = node.source.type === "Literal" ? String(node.source.value) : "";
      if (!this.packages.includes(packageOf(specifier)) || /\.(json|mjs)$/.test(specifier)) continue;
      if (node.type === "ImportDeclaration") edits.push(...this.redirect(node, specifier));
      else edits.push({ start: node.end - 1, end: node.end, text: `)${withExports}` });
    }
    return edits;
  }

  private redirect(node: ImportDeclaration, specifier: string): Edit[] {
    if (node.specifiers.every(({ type }) => type === "ImportDefaultSpecifier")) return [];
    const file = `import-${this.modules.size}.mjs`;
    this.modules.set(file, adapter(specifier, [...new Set(importedBy(node))]));
    const namespaces = node.specifiers.filter(({ type }) => type === "ImportNamespaceSpecifier");
    return [
      ...namespaces.map(({ start, end, local }) => ({ start, end, text: `{ ${whole} as ${local.name} }` })),
      { start: node.source.start, end: node.source.end, text: `"./${file}"` },
    ];
  }
}
