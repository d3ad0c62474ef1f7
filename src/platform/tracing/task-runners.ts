// Reads the commands that `make` and `npm run` would run from their files.
import { join, resolve } from "node:path";
import { computed } from "../../core/staleness/trace.js";
import { tryOr } from "../../util/try-or.js";
import { pathKind } from "../folders.js";
import { readScriptText } from "./named-files.js";

export interface Recipe {
  readonly cwd: string;
  /** The recipe's file, if all of that file is code. */
  readonly file?: string;
  readonly commands: readonly string[];
  /** The files that it declares as prerequisites. */
  readonly needs: readonly string[];
}

function makeRecipe(words: readonly string[], from: string): Recipe | undefined {
  const valueAfter = (flag: string): string | undefined => words.find((_, at) => words[at - 1] === flag);
  const cwd = resolve(from, valueAfter("-C") ?? ".");
  const names = valueAfter("-f") ?? ["GNUmakefile", "makefile", "Makefile"];
  const file = [names]
    .flat()
    .map((name) => resolve(cwd, name))
    .find((path) => pathKind(path) === "file");
  if (!file) return undefined;
  const text = readScriptText(file).replaceAll("\r", "").replaceAll("\\\n", " ");
  const assigned = [text, words.join("\n")].flatMap((each) => [...each.matchAll(/^(\w+) *[:?]?= *(.*)/gm)]);
  const variables = new Map(assigned.map(([, name, value = ""]) => [name, value]));
  const expand = (line: string, depth = 0): string =>
    line.replace(/\$\$|\$[({]([^(){}]*)[)}]|\$[@<^*]/g, (all, name) =>
      all === "$$" ? "$" : depth < 4 && variables.has(name) ? expand(variables.get(name) ?? "", depth + 1) : computed,
    );
  const wordsIn = (line = ""): string[] => expand(line).match(/\S+/g) ?? [];
  const rules = Array.from(text.matchAll(/^([^\s#.][^:=\n]*):(?!=)([^#\n]*).*((?:\n(?:\t.*|#.*|$))*)/gm), (rule) => ({
    targets: wordsIn(rule[1]),
    needs: wordsIn(rule[2]),
    commands: Array.from(rule[3]?.matchAll(/^\t[@+-]*(.*)/gm) ?? [], ([, line = ""]) => expand(line)),
  }));
  const asked = words.filter((word, at) => !/^-|=/.test(word) && !/^-[Cfj]$/.test(words[at - 1] ?? ""));
  const needs = new Set(asked.length > 0 ? asked : rules[0]?.targets.slice(0, 1));
  const commands: string[] = [];
  for (const target of needs) {
    for (const rule of rules.filter(({ targets }) => targets.includes(target))) {
      for (const each of rule.needs) needs.add(each);
      commands.push(...rule.commands);
    }
  }
  return {
    cwd,
    file,
    commands,
    needs: [...needs].filter((name) => !rules.some(({ targets }) => targets.includes(name))),
  };
}

function npmRecipe([subcommand, name = subcommand]: readonly string[], cwd: string): Recipe | undefined {
  const script = String(subcommand === "run" ? name : subcommand);
  const command = tryOr(() => JSON.parse(readScriptText(join(cwd, "package.json"))).scripts[script], undefined);
  return typeof command === "string" ? { cwd, commands: [command], needs: [] } : undefined;
}

/** Returns the recipe for a call of make, npm, pnpm or yarn, and undefined for any other program. */
export function recipeOf(program: string, words: readonly string[], cwd: string): Recipe | undefined {
  if (/^g?make$/.test(program)) return makeRecipe(words, cwd);
  const named = words.filter((word) => !word.startsWith("-"));
  return /^(p?npm|yarn)$/.test(program) ? npmRecipe(named, cwd) : undefined;
}
