import type { CommandUnknownOpts, Option } from "commander";

export interface Completions {
  readonly kind: "words" | "files" | "folders";
  readonly words: readonly (readonly [word: string, description: string])[];
}

/** The argument and flag values that complete as paths, by their name in the help. */
const paths: Readonly<Record<string, Completions["kind"]>> = { file: "files", dir: "folders", store: "folders" };

const matching = (words: Completions["words"], typed: string): Completions => ({
  kind: "words",
  words: words.filter(([word]) => word.startsWith(typed)),
});

function valuesOf(name: string, choices: readonly string[] | undefined, typed: string): Completions {
  const kind = paths[name];
  return kind ? { kind, words: [] } : matching(choices?.map((choice) => [choice, ""]) ?? [], typed);
}

const optionValues = ({ flags, argChoices }: Option, typed: string): Completions =>
  valuesOf(/<(.*)>/.exec(flags)?.[1] ?? "", argChoices, typed);

function optionsOf(command: CommandUnknownOpts): Option[] {
  const help = command.createHelp();
  help.showGlobalOptions = true;
  return [...help.visibleOptions(command), ...help.visibleGlobalOptions(command)];
}

/** Completes the last of `words`, from the same declarations that parse the command line. */
export function complete(program: CommandUnknownOpts, words: readonly string[]): Completions {
  const typed = words.at(-1) ?? "";
  let command = program;
  let position = 0;
  let awaited: Option | undefined;
  const withValue = (flag: string | undefined) =>
    optionsOf(command).find(({ long, required }) => required && long === flag);
  for (const word of words.slice(0, -1)) {
    const inner = position === 0 && command.commands.find((each) => each.name() === word);
    if (awaited) awaited = undefined;
    else if (word.startsWith("-")) awaited = withValue(word);
    else if (inner) command = inner;
    else if (word !== "help" || command.commands.length === 0) position++;
  }
  if (awaited) return optionValues(awaited, typed);

  const [, flag, value = ""] = /^(--[^=]+)=(.*)$/.exec(typed) ?? [];
  const joined = withValue(flag);
  if (joined) return optionValues(joined, value);
  if (typed.startsWith("-"))
    return matching(
      optionsOf(command).map(({ long = "", description }) => [long, description]),
      typed,
    );
  if (position === 0 && command.commands.length > 0)
    return matching(
      command
        .createHelp()
        .visibleCommands(command)
        .map((each) => [each.name(), each.summary() || each.description()]),
      typed,
    );

  const last = command.registeredArguments.at(-1);
  const argument = command.registeredArguments[position] ?? (last?.variadic ? last : undefined);
  return valuesOf(argument?.name() ?? "", argument?.argChoices, typed);
}
