// Finds the environment variables that dbt code reads with `env_var`.
import { UserError } from "../../util/errors.js";
import type { Mentions } from "./jinja.js";
import { ancestorsOf, isEphemeral, type Manifest, type Resource } from "./manifest.js";

/** Returns both names of a variable that selects the warehouse. dbt accepts either. */
const bothNames = (setting: string): string[] => [`DBT_${setting}`, `DBT_ENGINE_${setting}`];

export const warehouseVariables = (hasTarget: boolean): string[] => [
  ...bothNames("PROFILE"),
  ...(hasTarget ? [] : bothNames("TARGET")),
];

/** Checks whether `words` has a variable's name, or a prefix (`SHOP_`) or suffix (`_URL`) of it. */
export function isSpelledIn(words: ReadonlySet<string>, name: string): boolean {
  const cuts = Array.from(name.matchAll(/(?<=.)_(?=.)/g), ({ index }) => [name.slice(0, index + 1), name.slice(index)]);
  return [name, ...cuts.flat()].some((part) => words.has(part) || words.has(part.toLowerCase()));
}

/** Guesses the names that code may compute from its string literals, including names that are not set yet. */
function guessComputedNames(mentions: readonly Mentions[], named: readonly string[]): string[] {
  const words = new Set(mentions.flatMap(({ strings }) => [...strings]).filter((word) => /^\w+$/.test(word)));
  for (const name of named) words.delete(name);
  const whole = [...words].filter((word) => /^[A-Z][A-Z\d_]*[A-Z\d]$/.test(word));
  const starts = [...words].filter((word) => /^[A-Z][A-Z\d_]*_$/.test(word));
  return [
    ...whole,
    ...starts.flatMap((start) => whole.map((end) => start + end)),
    ...Object.keys(process.env).filter((name) => name !== "_" && isSpelledIn(words, name)),
  ];
}

/** Returns the variables that some code reads. dbt's secrets are left out, since rotating one changes no data. */
export function variablesIn(mentions: readonly Mentions[]): string[] {
  const named = mentions.flatMap(({ calls }) => [...calls.env_var.literal]);
  const computed = mentions.some(({ calls }) => calls.env_var.isComputed) ? guessComputedNames(mentions, named) : [];
  return [...named, ...computed].filter((name) => /^[^\s=\0${}]+$/.test(name) && !name.startsWith("DBT_ENV_SECRET"));
}

/** Returns the variables that some resources or their ephemeral models list in `meta.freshet.ignore_env`. */
export function ignoredVariables(manifest: Manifest, code: readonly Resource[]): string[] {
  const inlined = code.flatMap((resource) => ancestorsOf(manifest, resource, isEphemeral).filter(isEphemeral));
  return [...code, ...inlined].flatMap(({ config, unique_id }) => {
    const names = [config?.meta?.freshet?.ignore_env ?? []].flat();
    if (names.every((name) => typeof name === "string")) return names;
    throw new UserError(`${unique_id}: meta.freshet.ignore_env must list names, as in [RUN_ID]`);
  });
}
