// The recipes of docs/how-do-i.md, taken from their page and typed into a shell.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { startDaemon } from "./support/daemon.js";
import { Project, repository } from "./support/project.js";

const recipes = readFileSync(join(repository, "docs/how-do-i.md"), "utf8")
  .split(/^## /m)
  .slice(1)
  .map((text) => [text.split("\n")[0], text]);

/** The lines that are shown must come in their order, with any others between them. */
function patternOf(shown) {
  const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const lines = shown.map((line) => escaped(line.trim()).replace(/ +/g, " +").replaceAll("…", ".*"));
  return new RegExp(lines.map((line) => `^ *${line}$`).join("[^]*"), "m");
}

test.each(recipes)("%s", async (_, text) => {
  const project = new Project();
  for (const [, code, file] of text.matchAll(/^```toml\n(# (\S+)\n.*?)^```/gms)) project.write(file, code);
  const steps = /^```console\n(.*?)^```/ms.exec(text)[1].split(/^\$ /m).slice(1);
  let hasDaemon = false;
  for (const [command, ...shown] of steps.map((step) => step.trimEnd().split("\n"))) {
    async function type() {
      const { exit, stdout } = await project.spawn("sh", ["-c", `exec 2>&1; ${command}`]).ended;
      expect(exit, `${command}\n${stdout}`).toBe(command.endsWith("# exits 1") ? 1 : 0);
      // Of a file, all is shown.
      if (/^(cat|xargs) /.test(command)) expect(stdout.trimEnd(), command).toBe(shown.join("\n"));
      else expect(stdout, command).toMatch(patternOf(shown));
    }
    if (command === "freshet daemon &") hasDaemon = Boolean(await startDaemon(project));
    // A reader would look again, if the daemon had not got there yet.
    else if (hasDaemon && /^(freshet output|freshet history|xargs < sent)/.test(command))
      await vi.waitFor(type, { timeout: 60_000 });
    else await type();
  }
});
