import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { buildProgram } from "../../src/cli/program.js";
import { pages, textOf } from "./pages.js";
import { examplesOf, leavesOf, referenceOf } from "./reference.js";

test("the command reference is what the declarations say", async () => {
  await expect(referenceOf(await buildProgram())).toMatchFileSnapshot(
    "../../docs/reference/cli.md",
    'run "npm run renew"',
  );
});

test("each command has an example, which is of that command", async () => {
  for (const declared of leavesOf(await buildProgram())) {
    expect(examplesOf(declared), declared.name()).not.toEqual([]);
    for (const example of examplesOf(declared)) {
      const words = /freshet ([^>)]*)/.exec(example)[1];
      const args = execFileSync("sh", ["-fc", `printf '%s\\n' ${words}`], { encoding: "utf8" });
      const program = await buildProgram();
      const reached = [];
      for (const command of leavesOf(program)) command.action(() => void reached.push(command.name()));
      await program.parseAsync(args.trimEnd().split("\n"), { from: "user" });
      expect(reached, example).toEqual([declared.name()]);
    }
  }
});

test.each(pages)("the flags that %s gives a command are that command's", async (page) => {
  const program = await buildProgram();
  const unknown = Array.from(textOf(page).matchAll(/`(?:freshet )?([a-z]+ [^`\n]*)`/g)).flatMap(([, line]) => {
    const words = line.split(" ");
    const inner = (command, word) => command?.commands.find((each) => each.name() === word);
    const outer = inner(program, words[0]);
    // `dbt` is another program too.
    if (!outer || words[0] === "dbt") return [];
    const flags = [program, inner(outer, words[1]) ?? outer].flatMap(({ options }) => options.map(({ long }) => long));
    return words.filter((word) => /^--[a-z-]+$/.test(word) && ![...flags, "--help"].includes(word)).map(() => line);
  });
  expect(unknown).toEqual([]);
});
