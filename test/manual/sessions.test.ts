// The tutorial and the recipes, taken from their pages and typed into a shell.
import { expect, test, vi } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project } from "../support/project.js";
import { blocksIn, textOf } from "./pages.js";

const recipes = textOf("docs/guides/how-do-i.md")
  .split(/^## /m)
  .slice(1)
  .map((text) => [text.split("\n")[0], text]);

/** The lines that are shown must come in their order, with any others between them. */
function patternOf(shown) {
  const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const lines = shown.map((line) => escaped(line.trim()).replace(/ +/g, " +").replaceAll("…", ".*"));
  return new RegExp(lines.map((line) => `^ *${line}$`).join("[^]*"), "m");
}

async function type(project, command, shown) {
  const { exit, stdout } = await project.spawn("sh", ["-c", `exec 2>&1; ${command}`]).ended;
  expect(exit, `${command}\n${stdout}`).toBe(command.endsWith("# exits 1") ? 1 : 0);
  // Of a file, all is shown.
  if (/^(cat|xargs) /.test(command)) expect(stdout.trimEnd(), command).toBe(shown.join("\n"));
  else expect(stdout, command).toMatch(patternOf(shown));
}

function edit(project, file, diff) {
  const [before, after] = [/^-(.*)/m, /^\+(.*)/m].map((side) => side.exec(diff)[1]);
  expect(project.read(file)).toContain(before);
  project.write(file, project.read(file).replace(before, after));
}

test.each([["The tutorial", textOf("docs/learn/tutorial.md")], ...recipes])("%s", async (_, text) => {
  const project = new Project();
  let [lastFile, hasDaemon] = [undefined, false];
  for (const { language, code, file } of blocksIn(text)) {
    lastFile = file ?? lastFile;
    if (file) project.write(file, code);
    else if (language === "diff") edit(project, lastFile, code);
    else expect(language).toBe("console");
    const steps = language === "console" ? code.split(/^\$ /m).slice(1) : [];
    for (const [command, ...shown] of steps.map((step) => step.trimEnd().split("\n"))) {
      if (command === "freshet daemon &") hasDaemon = Boolean(await startDaemon(project));
      // A reader would look again, if the daemon had not got there yet.
      else if (hasDaemon && /^(freshet output|freshet history|xargs < sent)/.test(command))
        await vi.waitFor(() => type(project, command, shown), { timeout: 60_000 });
      else await type(project, command, shown);
    }
  }
});
