// Reads the settings of a dbt call, from its arguments and the environment.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { Vars } from "../../core/graph/vars.js";

export const flagIn = (args: readonly string[], flag: string): string | undefined =>
  args.findLast((_, at) => args[at - 1] === flag) ??
  args.findLast((arg) => arg.startsWith(`${flag}=`))?.slice(flag.length + 1);

export function varsIn(args: readonly string[]): Vars {
  try {
    return { ...JSON.parse(flagIn(args, "--vars") ?? "{}") };
  } catch {
    // A manual call may pass the vars as YAML.
    return {};
  }
}

/** Returns the arguments that point another dbt call at the same project and warehouse. */
export function settingsIn(args: readonly string[]): string[] {
  return ["--vars", "--target", "-t", "--profile", "--profiles-dir"].flatMap((flag) => {
    const value = flagIn(args, flag);
    return value === undefined ? [] : [flag, value];
  });
}

export const profilesFile = "profiles.yml";

export const setting = (name: string): string | undefined =>
  process.env[`DBT_ENGINE_${name}`] || process.env[`DBT_${name}`] || undefined;

export const profilesFolder = (): string | undefined => setting("PROFILES_DIR");

export function profilesPath(dir: string, args: readonly string[] = []): string {
  const usual = existsSync(join(dir, profilesFile)) ? "." : join(homedir(), ".dbt");
  return resolve(dir, flagIn(args, "--profiles-dir") ?? profilesFolder() ?? usual, profilesFile);
}
