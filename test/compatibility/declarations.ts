// The declarations that the package's entry points lead to, read from the built `.d.ts` files. `tsc` starts each
// statement in the first column. Comments and file names are left out, so that neither changes the report.
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";

const declared = /^(?:export )?(?:declare )?(?:abstract )?(?:interface|type|class|function|const|enum) (\w+)/;
const borrowed = /^(?:import|export) (?:type )?\{(.*)\} from "(.*)";$/;

/** Returns a file's own statements by name, and where its other names come from. */
function parse(file) {
  const text = readFileSync(file, "utf8")
    .replace(/^ *\/\*\*.*?\*\/\n/gms, "")
    .replace(/^export \* from "(.*)\.js";$/gm, (_, from) => {
      const names = [...parse(join(dirname(file), `${from}.d.ts`)).exported];
      return `export { ${names.map((name) => name.replace(/^value /, "")).join(", ")} } from "${from}.js";`;
    });
  const [own, links, exported] = [new Map(), new Map(), new Set()];
  for (const statement of text.trimEnd().split(/\n(?=[a-z])/)) {
    const [, name] = declared.exec(statement) ?? [];
    const [, list, from] = borrowed.exec(statement) ?? [];
    if (name) own.set(name, [...(own.get(name) ?? []), statement.replace(/^(export )?(declare )?/, "")]);
    else if (!list && statement !== "export {};" && !statement.startsWith("/// <reference"))
      throw new Error(`the report cannot read this in ${file}: ${statement}`);
    const items = name ? [name] : (list?.split(",").map((item) => item.trim()) ?? []);
    for (const item of items.filter(Boolean)) {
      const [original, local = original] = item.replace(/^type /, "").split(" as ");
      if (from) links.set(local, { from, original });
      const isType = /^export (type|interface) /.test(statement) || item.startsWith("type ");
      if (statement.startsWith("export")) exported.add(`${isType ? "type" : "value"} ${local}`);
    }
  }
  return { own, links, exported };
}

/** Describes the public types. `entries` maps what a program imports to its `.d.ts` file. */
export function describeTypes(entries) {
  const [files, visited, found] = [new Map(), new Set(), []];
  const read = (file) => files.get(file) ?? files.set(file, parse(file)).get(file);
  function follow(file, from, name) {
    if (from.startsWith(".")) visit(join(dirname(file), from.replace(/\.js$/, ".d.ts")), name);
    else found.push([name, `import { ${name} } from "${from}";`]);
  }
  function visit(file, name) {
    if (visited.has(`${file} ${name}`)) return;
    visited.add(`${file} ${name}`);
    const { own, links } = read(file);
    if (links.has(name)) follow(file, links.get(name).from, links.get(name).original);
    const text = own.get(name)?.join("\n");
    if (!text) return;
    found.push([name, text.replace(/import\("\.[^"]*"\)\./g, "")]);
    for (const [word, from, inner] of text.matchAll(/import\("([^"]+)"\)\.(\w+)|\w+/g))
      from ? follow(file, from, inner) : visit(file, word);
  }
  const exports = Object.entries(entries).flatMap(([specifier, file]) =>
    [...read(file).exported].sort().map((each) => {
      visit(file, each.split(" ")[1]);
      return `${specifier}: ${each}`;
    }),
  );
  const sorted = found.map((pair) => pair.join("\0")).sort();
  return { exports, types: [...new Set(sorted)].map((pair) => pair.split("\0")[1]) };
}
