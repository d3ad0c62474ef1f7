// Checks the imports of the source against the table below. `npm run lint` runs it.
import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { fileURLToPath } from "node:url";
import { parseSync } from "rolldown/utils";

/**
 * What each part of src/ may import, besides itself, util and core. A file belongs to the longest name that its path
 * starts with. `io` stands for Node's modules that reach the machine, which code that runs in the simulation must avoid.
 */
const mayImport = {
  util: "",
  core: "",
  platform: "io better-sqlite3",
  definition: "io platform migration",
  storage: "io platform storage/sqlite storage/nats",
  "storage/sqlite": "io platform storage better-sqlite3",
  "storage/nats": "io platform storage @nats-io",
  "storage/records": "definition storage",
  state: "io platform storage",
  dbt: "io platform definition storage/records state better-sqlite3",
  execution: "io platform definition storage state dbt",
  "engine/worker": "storage storage/records engine dbt",
  "engine/scheduler": "storage storage/records engine",
  engine: "storage storage/records state engine/scheduler engine/worker migration",
  features: "io platform definition storage storage/records state execution engine engine/scheduler migration",
  migration: "io platform definition storage storage/records storage/sqlite storage/nats engine features",
  daemon: "storage storage/records engine engine/scheduler features",
  runtime: "io platform definition storage storage/records state execution engine features daemon migration",
  sdk: "platform definition storage storage/records state dbt execution engine features runtime",
  http: "io storage storage/records engine features",
  cli: "io platform definition storage storage/records state dbt execution engine features daemon runtime http migration",
  web: "http",
};

const parts = Object.keys(mayImport).sort((a, b) => b.length - a.length);
const partOf = (path) => parts.find((part) => path.startsWith(part === "web" ? "web/" : `src/${part}/`));

/** Returns the name under which the table lists an import, or undefined for one that any file may use. */
function targetOf(file, specifier) {
  if (specifier.startsWith(".")) return partOf(posix.join(posix.dirname(file), specifier)) ?? specifier;
  if (specifier.startsWith("node:"))
    return /^node:(crypto|events|path|string_decoder)$/.test(specifier) ? undefined : "io";
  return /^(better-sqlite3|@nats-io)\b/.exec(specifier)?.[0];
}

/** Returns a message for each import of a file that the table does not allow. `file` is a path from the root. */
export function forbiddenImports(file, code) {
  const part = partOf(file);
  if (!part) return [`${file}: add its folder to the table in scripts/check-imports.mjs`];
  const allowed = [undefined, part, "util", ...(part === "util" ? [] : ["core"]), ...mayImport[part].split(" ")];
  const { staticImports, staticExports, dynamicImports } = parseSync(file, code).module;
  const requests = [
    ...[...staticImports, ...staticExports.flatMap(({ entries }) => entries), ...dynamicImports],
  ].flatMap(({ moduleRequest }) => moduleRequest ?? []);
  return requests.flatMap(({ start, end }) => {
    const specifier = code.slice(start + 1, end - 1);
    if (allowed.includes(targetOf(file, specifier))) return [];
    const line = code.slice(0, start).split("\n").length;
    return `${file}:${line}: ${part} may not import ${specifier}; see the table in scripts/check-imports.mjs`;
  });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  process.chdir(fileURLToPath(new URL("..", import.meta.url)));
  const messages = ["src", "web/src"]
    .flatMap((root) => readdirSync(root, { recursive: true }).map((name) => `${root}/${name}`))
    .filter((file) => /\.tsx?$/.test(file))
    .flatMap((file) => forbiddenImports(file, readFileSync(file, "utf8")));
  for (const message of new Set(messages)) console.error(message);
  process.exitCode = messages.length > 0 ? 1 : 0;
}
