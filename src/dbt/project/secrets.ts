// Finds the secrets in dbt's profiles. dbt quotes them in some errors, and the worker masks only the environment's.

import { existsSync, readFileSync } from "node:fs";
import { parseYaml, yamlText } from "../../core/dbt/yaml.js";
import { Secrets } from "../../core/secrets/secrets.js";
import { decodeText } from "../../util/encoding.js";
import { profilesPath } from "./arguments.js";
import { renderJinja } from "./packages.js";

export interface ProfileSecrets {
  readonly secrets: Secrets;
  /** A message to replace dbt's error if the file is invalid, since dbt would quote lines that cannot be masked. */
  readonly unreadable: string | undefined;
}

function pairsIn(value: unknown, key: string): [string, string | undefined][] {
  if (typeof value !== "object" || value === null) return [[key, renderJinja(yamlText(value), {})]];
  return Object.entries(value).flatMap(([inner, each]) => pairsIn(each, Array.isArray(value) ? key : inner));
}

function textIn(file: string): string {
  try {
    return existsSync(file) ? decodeText(readFileSync(file)) : "";
  } catch {
    // dbt cannot read it either.
    return "";
  }
}

/** Returns the secrets of the profiles file and of `DBT_ENV_SECRET*`, added to `base`. */
export function profileSecrets(dir: string, args: readonly string[], base = Secrets.of({}, [])): ProfileSecrets {
  const file = profilesPath(dir, args);
  const document = parseYaml(textIn(file));
  const own = Object.entries(process.env).filter(([name]) => name.startsWith("DBT_ENV_SECRET"));
  return {
    secrets: base.with([...pairsIn(document ?? {}, ""), ...own]),
    unreadable: document
      ? undefined
      : `${file} is not valid YAML; "dbt parse" says where, in a message that may show its passwords`,
  };
}

/** Returns the secrets of both the profiles and the environment, for text that no worker masks. */
export const allSecrets = (dir: string): Secrets => profileSecrets(dir, [], Secrets.of(process.env, [])).secrets;
