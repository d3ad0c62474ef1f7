// Completions in the real shells, on a terminal, and the schema in Taplo. What PATH lacks comes from conda-forge.
import { join } from "node:path";
import { expect, test } from "vitest";
import { findProgram, installWithConda } from "../../scripts/programs.mjs";
import { Project, repository, until } from "../support/project.js";
import { onTerminal } from "../support/terminal.js";

function installed(program) {
  const prefix = join(repository, ".cache", program);
  if (!findProgram(program, join(prefix, "bin"))) installWithConda(program, prefix);
  return findProgram(program, join(prefix, "bin")) ?? expect.fail(`install ${program}, or micromamba`);
}

/** Each line is completed with a tab, and must then give these arguments. */
const cases = {
  val: "validate",
  "state gr": "state|grants",
  "run a.toml --var a=b --sta": "run|a.toml|--var|a=b|--stale",
  "state grants --role w": "state|grants|--role|worker",
  "state grants --role=w": "state|grants|--role=worker",
  "run --env-file gone my": "run|--env-file|gone|my graph.toml",
  "run my\\ g": "run|my graph.toml",
  "run --env-file=pro": "run|--env-file=prod.env",
  "status --store my": "status|--store|my",
  "status pro": "status|pro",
};

test.each([
  ["bash", "--rcfile rc", "rc", 'eval "$(freshet completions bash)"'],
  ["zsh", "-d", ".zshrc", 'autoload compinit; compinit -u; eval "$(freshet completions zsh)"'],
  ["zsh", "-d", ".zshrc", "freshet completions zsh > bin/_freshet; fpath+=~/bin; autoload compinit; compinit -u"],
  ["fish", "-f no-query-term", ".config/fish/config.fish", "freshet completions fish | source"],
])("%s %s, with %s holding: %s", async (shell, flags, file, line) => {
  const project = new Project();
  for (const name of ["my graph.toml", "prod.env", ".local/share/fish/generated_completions/none"]) project.write(name);
  // The real command answers the shell, and a completed line is only noted.
  const note = `[ "$1" = completions ] || { IFS='|'; echo "$*" >> typed; exit; }`;
  project.write(
    "bin/freshet",
    project.read("bin/freshet").replace("\n", () => `\n${note}\n`),
    0o755,
  );
  project.write(file, `${line}\ntouch ready\n`);
  const { child, ended } = onTerminal(project, `${installed(shell)} ${flags}`);
  await until(() => project.has("ready"));
  for (const [position, typed] of Object.keys(cases).entries()) {
    child.stdin.write(`freshet ${typed}\t\n`);
    await until(() => project.lines("typed").length > position);
  }
  child.stdin.write("exit\n");
  await ended;
  expect(project.lines("typed")).toEqual(Object.values(cases));
});

test("Taplo finds the schema from init's graph, and marks a wrong key or value", async () => {
  const project = new Project();
  await project.freshet("init");
  const text = project.read("graph.toml");
  const lint = (from, to) => {
    project.write("graph.toml", text.replace(from, to));
    return project.spawn(installed("taplo"), ["lint", "graph.toml"]).ended;
  };
  expect(await lint("[graph]", "[graph]\nstart = 2026-01-01")).toMatchObject({ exit: 0 });
  expect(await lint("retries =", "retrys =")).toMatchObject({ exit: 1, stderr: expect.stringContaining("'retrys'") });
  expect(await lint("argv =", 'url = "x"\nargv =')).toMatchObject({
    exit: 1,
    stderr: expect.stringContaining("'url'"),
  });
  expect(await lint('"daily"', '"dayly"')).toMatchObject({ exit: 1, stderr: expect.stringContaining("dayly") });
});
