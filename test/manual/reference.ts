// The page of commands and flags, from the declarations that --help prints.

const head = `# Command reference

This page lists every command with its flags, as \`--help\` prints them. [Commands](commands.md) describes their output, JSON and exit status.

<!-- Generated from src/cli/commands by "npm run renew". -->
`;

/** Most commands have these, so they are listed once. */
const common = ["--store", "--json"];

const cell = (text) => text.replace(/[|<*]/g, "\\$&");
const code = (text) => `\`${text.replaceAll("|", "\\|")}\``;
const table = (rows) =>
  ["| | |", "|---|---|", ...rows.map(([term, text]) => `| ${code(term)} | ${cell(text)} |`)].join("\n");

const wordsOf = (command) => (command.parent ? [...wordsOf(command.parent), command.name()] : []);

export const leavesOf = (command) => (command.commands.length > 0 ? command.commands.flatMap(leavesOf) : [command]);

export function examplesOf(command) {
  let help = "";
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  return help.split("\nExample:\n")[1]?.trim().split(/\n +/) ?? [];
}

function optionRows(command, isWanted) {
  const help = command.createHelp();
  return command.options.filter(isWanted).map((option) => [option.flags, help.optionDescription(option)]);
}

function sectionOf(command) {
  const help = command.createHelp();
  const rows = [
    ...help.visibleArguments(command).map((each) => [each.name(), help.argumentDescription(each)]),
    ...optionRows(command, ({ hidden, long }) => !hidden && !common.includes(long)),
  ];
  const lacking = common.filter((flag) => !command.options.some(({ long }) => long === flag));
  return [
    `### ${wordsOf(command).join(" ")}`,
    `${code(help.commandUsage(command)).replaceAll("\\|", "|")}`,
    `${command.description()}${lacking.length > 0 ? ` It has no ${lacking.map(code).join(" or ")}.` : ""}`,
    ...(rows.length > 0 ? [table(rows)] : []),
    `\`\`\`sh\n${examplesOf(command).join("\n")}\n\`\`\``,
  ].join("\n\n");
}

export function referenceOf(program) {
  const run = program.commands.find((command) => command.name() === "run");
  const shared = [
    ...optionRows(run, ({ long }) => common.includes(long)),
    ...optionRows(program, ({ long }) => long === "--env-file"),
  ];
  const groups = [...new Set(program.commands.map((command) => command.helpGroup()))];
  const parts = groups.flatMap((group) => [
    `## ${group.replace(":", "")}`,
    ...program.commands
      .filter((command) => command.helpGroup() === group)
      .flatMap(leavesOf)
      .map(sectionOf),
  ]);
  return `${[head, `Every command accepts these flags, unless its section says otherwise:\n\n${table(shared)}\n`, parts.join("\n\n")].join("\n")}\n`;
}
