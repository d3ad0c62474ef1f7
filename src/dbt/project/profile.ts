// Resolves the profile and target that dbt uses in a project's folder, and so the warehouse that it writes to.

import { realpathSync } from "node:fs";
import { entryName } from "../../core/dbt/entry-paths.js";
import { destinationOf, outputsOf } from "../../core/dbt/profile.js";
import { projectFile, type YamlTable, yamlText } from "../../core/dbt/yaml.js";
import { isSecretName } from "../../core/secrets/names.js";
import { withoutPasswords } from "../../core/secrets/passwords.js";
import { hashEnv } from "../../core/staleness/environment.js";
import { digest } from "../../core/staleness/fingerprint.js";
import { realPathOf } from "../../platform/folders.js";
import { flagIn, profilesPath, setting, varsIn } from "./arguments.js";
import { variablesIn } from "./environment.js";
import { mentionsIn } from "./jinja.js";
import { readYaml, renderJinja } from "./packages.js";

export interface Profile {
  readonly file: string;
  /** The name of the YAML entry that is in use. */
  readonly entry: string;
  /** The environment variables that affect which warehouse is used. */
  readonly variables: readonly string[];
  /** A hash that identifies the warehouse. */
  readonly warehouse: string;
  /** The files that DuckDB or SQLite writes, as the profile spells them. */
  readonly databases: readonly string[];
  readonly externalRoot: string;
}

/** Checks that a database path names a file, and not `:memory:`, MotherDuck's `md:name` or a URL. */
export const isFilePath = (path: string): boolean => path !== "" && !/^\w*:/.test(path);

function databasesOf(output: YamlTable, text: (value: unknown) => string | undefined): string[] {
  if (!["duckdb", "sqlite"].includes(text(output.type) ?? "")) return [];
  const attached = (Array.isArray(output.attach) ? output.attach : []).filter(
    (each) => !/^(true|yes|on)$/i.test(text(each?.read_only ?? each?.options?.read_only) ?? ""),
  );
  const files = attached.filter((each) => /^(duckdb|sqlite|)$/i.test(text(each?.type ?? each?.options?.type) ?? ""));
  const paths = [output.path, ...files.map((each) => each?.path), ...Object.values(output.schemas_and_paths ?? {})];
  return paths.map((path) => text(path) ?? "").filter(isFilePath);
}

/** Reads the working folder's profile for dbt's `args`. Returns undefined if there is none, which dbt reports. */
export function readProfile(args: readonly string[]): Profile | undefined {
  const [file, vars] = [profilesPath(".", args), varsIn(args)];
  const document = readYaml(file);
  if (!document) return undefined;
  const text = (value: unknown): string | undefined => renderJinja(yamlText(value), vars);
  const name = flagIn(args, "--profile") ?? setting("PROFILE") ?? text(readYaml(projectFile)?.profile);
  const profile = (name === undefined ? undefined : (document[name] as YamlTable | null | undefined)) ?? {};
  const given = flagIn(args, "--target") ?? flagIn(args, "-t") ?? setting("TARGET");
  const target = given ?? text(profile.target ?? "default");
  // Where only dbt can compute a name, every profile or target that it could pick is included.
  const parts = name === undefined ? [] : target === undefined ? [name] : [name, target, ...(given ? [] : ["default"])];
  const output =
    (parts.length > 1 ? (outputsOf(profile)[target ?? ""] as YamlTable | null | undefined) : undefined) ?? {};
  const candidates = (name === undefined ? Object.values(document) : [profile]).flatMap((each) =>
    Object.values(outputsOf(each)),
  );
  const destinations = (parts.length > 1 ? [output] : candidates).map(destinationOf);
  const variables = variablesIn([mentionsIn([given ? "" : profile.target, destinations])]);
  const databases = databasesOf(output, text);

  // Two profiles that write the same location differently should share its table records.
  const open = Object.fromEntries(Object.entries(process.env).filter(([each]) => !isSecretName(each)));
  const place = JSON.stringify(destinations, (key, value) => {
    if (typeof value !== "string") return value;
    const plain = renderJinja(value, vars, open);
    if (plain === undefined) return value + JSON.stringify(hashEnv(variablesIn([mentionsIn(value)]), open));
    // This is hashed, and the native call would also change the case of letters on macOS.
    return key === "path" && databases.includes(plain) ? realPathOf(plain, realpathSync) : withoutPasswords(plain);
  });
  return {
    file,
    entry: entryName("profiles", ...parts),
    variables: [...variables, "DBT_PROFILES_DIR", "DBT_ENGINE_PROFILES_DIR"],
    warehouse: digest(parts.length > 1 ? place : `${given} ${place}`),
    databases,
    externalRoot: text(output.external_root ?? ".") ?? "",
  };
}
