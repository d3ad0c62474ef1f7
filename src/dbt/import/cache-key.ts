import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { projectFile } from "../../core/dbt/yaml.js";
import { isSpelledIn } from "../project/environment.js";
import { filesBelow, type Package, pathFrom } from "../project/packages.js";

const settingsFiles = ["profiles", "packages", "dependencies", "package-lock", "selectors", "vars", "catalogs"];

function contentOf(file: string): string {
  try {
    return readFileSync(file, "latin1");
  } catch {
    return "";
  }
}

/** Returns the cache key of a parsed project: a hash of everything that affects how dbt parses it. */
export function parseCacheKey(dir: string, packages: readonly Package[], flags: readonly string[]): string {
  const { env } = process;
  const profiles = [env.DBT_ENGINE_PROFILES_DIR, env.DBT_PROFILES_DIR, resolve(homedir(), ".dbt")];
  const files = [
    ...settingsFiles.map((name) => `${name}.yml`),
    ...profiles.flatMap((folder) => (folder ? resolve(dir, folder, "profiles.yml") : [])),
    ...packages.flatMap((each) => [
      ...[projectFile, ".dbtignore"].map((file) => pathFrom(each.dir, file)),
      ...each.folders().flatMap((folder) => filesBelow(dir, folder)),
    ]),
  ];
  const hash = createHash("sha256").update(JSON.stringify(flags));
  const words = new Set(flags.flatMap((flag) => flag.match(/\w+/g) ?? []));
  for (const file of files) {
    // A seed's rows do not affect the graph.
    const content = /\.(sql|ya?ml|py|md|jinja2?|j2|dbtignore)$/i.test(file) ? contentOf(resolve(dir, file)) : "";
    hash.update(`${file}\0${content}\0`);
    for (const word of content.match(/\w+/g) ?? []) words.add(word);
  }
  const named = Object.keys(env).filter(
    (name) => name.startsWith("DBT_") || (name !== "_" && isSpelledIn(words, name)),
  );
  return hash
    .update(JSON.stringify(named.sort().map((name) => [name, env[name]])))
    .digest("hex")
    .slice(0, 24);
}
