// Makes named imports work for a CommonJS package outside the bundle. Node offers only the names that it can find
// without running the package, so the bundle imports a small adapter instead, which reads them from `module.exports`.
import type { ImportDeclaration } from "acorn";
import { packageOf } from "../bundle/packages.js";
import type { Edit, SyntaxNodes } from "./edits.js";

/** The adapter's export that holds the result of `import * as`. No package exports this name. */
const whole = '"freshet namespace"';

/** The code appended to `import()`. It uses no adapter file, since its function may be passed elsewhere as text. */
const withExports = ".then((found) => Object.setPrototypeOf({ ...found }, Object(found.default)))";

/** Returns the code of an adapter module. A name that Node does find keeps the value that Node gives it. */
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
  /** The code of each adapter that must be written beside the bundle, by file name. */
  readonly modules = new Map<string, string>();

  /** `packages` names the packages that may be CommonJS. */
  constructor(private readonly packages: readonly string[]) {}

  adapt(nodes: SyntaxNodes): Edit[] {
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
