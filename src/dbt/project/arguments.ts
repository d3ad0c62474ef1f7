// Reads values out of the arguments that a task passes to dbt.
import type { Vars } from "./packages.js";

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
