// The manual's terminal sessions: files to save, and `console` blocks whose commands are typed into a shell.
import { expect, vi } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { blocksIn, pages, textOf } from "./pages.js";
import { typeLine } from "./typing.js";

/** These pages are one session from top to bottom. On any other page, each section starts in an empty folder. */
const continuous = ["docs/learn/tutorial.md", "docs/guides/laptop-to-server.md"];

const hasConsole = (text) => text.includes("```console\n");

const sectionsOf = (page) => (continuous.includes(page) ? [textOf(page)] : textOf(page).split(/^(?=## )/m));

/** The title and text of each section that is a session of its own. */
export const sessions = pages
  .filter((page) => !continuous.includes(page))
  .flatMap((page) =>
    sectionsOf(page)
      .filter(hasConsole)
      .map((text) => ({ title: `${page}: ${/^#+ (.*)/.exec(text)[1]}`, text })),
  );

/** Returns the blocks of a page that no session uses. */
export const blocksOutsideSessions = (page) =>
  sectionsOf(page).flatMap((text) => (hasConsole(text) ? [] : blocksIn(text)));

/** The lines that are shown must come in their order, with any others between them. */
function patternOf(shown) {
  const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const lines = shown.map((line) => escaped(line.trim()).replace(/ +/g, " +").replaceAll("…", ".*"));
  return new RegExp(lines.map((line) => `^ *${line}$`).join("[^]*"), "m");
}

async function type(project, command, shown) {
  let [exit, printed] = [0, ""];
  for (const part of command.split(" && ")) {
    if (exit !== 0) break;
    const result = await typeLine(project, part);
    [exit, printed] = [result.exit, printed + result.stdout + result.stderr];
  }
  expect(exit, `${command}\n${printed}`).toBe(command.endsWith("# exits 1") ? 1 : 0);
  // The manual shows the whole of a file.
  if (/^(cat|xargs) /.test(command)) expect(printed.trimEnd(), command).toBe(shown.join("\n"));
  else expect(printed, command).toMatch(patternOf(shown));
}

function edit(project, file, diff) {
  const [before, after] = [/^-(.*)/m, /^\+(.*)/m].map((side) => side.exec(diff)[1]);
  expect(project.read(file)).toContain(before);
  project.write(file, project.read(file).replace(before, after));
}

/** Follows a session as a reader would. With "toml", it changes the file names in the commands, as the index says to. */
export async function follow(project, text, graphLanguage = "ts") {
  let [lastFile, hasDaemon] = [undefined, false];
  for (const { language, code, file } of blocksIn(text)) {
    const adapted = code.replace(/\.ts\b/g, `.${graphLanguage}`);
    lastFile = file ?? lastFile;
    if (file) project.write(file, language === "sh" ? adapted : code);
    else if (language === "diff") edit(project, lastFile, code);
    else expect(language).toBe("console");
    const steps = language === "console" ? adapted.split(/^\$ /m).slice(1) : [];
    for (const [command, ...shown] of steps.map((step) => step.trimEnd().split("\n"))) {
      if (command === "freshet daemon &") hasDaemon = Boolean(await startDaemon(project));
      // A reader would look again, if the daemon had not got there yet.
      else if (hasDaemon && /^(freshet output|freshet history|xargs < sent)/.test(command))
        await vi.waitFor(() => type(project, command, shown), { timeout: 60_000 });
      else await type(project, command, shown);
    }
  }
}
