// The manual's Python. What installs packages runs in test/long.
// @module-tag tools
import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { repository } from "../support/project.js";
import { blocksIn, samplesOf, textOf } from "./pages.js";
import { hasPython, pythonProject } from "./python.js";
import { follow, followToServer, sessions } from "./sessions.js";
import { must } from "./typing.js";

describe.runIf(hasPython)("with Python", () => {
  test("the tutorial", async () => {
    const [project, text] = [pythonProject(), textOf("docs/learn/tutorial.md")];
    const [error] = /ValueError[^`]*/.exec(text);
    await follow(project, text.replace("after 1 attempt: …", `after 1 attempt: ${error}`), "py");
  });

  const chosen = sessions.filter(({ needsPython, text }) => needsPython && !text.includes("pip install"));
  test.for(chosen.map((session) => [session.title, session]))("%s", ([, { text, language }]) =>
    follow(pythonProject(), text, language),
  );

  test("a graph goes from a laptop to a server", () => followToServer(pythonProject(), "py"));

  test.for(["ts", "py", "toml"])("programs.md runs in %s, and has the error of a stray print", async (language) => {
    const project = pythonProject();
    for (const { file, code } of blocksIn(textOf("docs/guides/programs.md"))) if (file) project.write(file, code);
    const run = `run graph.${language} --partition 2026-09-15 --stale`;
    await must(project, `freshet ${run}`);
    expect(await project.json("output readings 2026-09-15 summarise")).toEqual([{ mean: 15.5, highest: 19 }]);
    expect(await must(project, "freshet logs readings 2026-09-15 summarise")).toBe("summarising 3 readings\n");
    if (language !== "toml") return;
    project.write("tasks/measure.py", project.read("tasks/measure.py").replace(", file=sys.stderr", ""));
    await project.freshet(run);
    const { error } = (await project.nodes("readings 2026-09-15")).measure;
    expect(error).toContain("measuring 2026-09-15");
    expect(error).toContain(samplesOf("docs/guides/programs.md", "text")[0].trim());
  });

  test("examples/python runs on the earthquakes", async () => {
    const project = pythonProject();
    for (const name of ["python", "quakes/data"])
      cpSync(join(repository, "examples", name), project.path(name), { recursive: true });
    await must(project, "freshet run python/graph.py --from 2018-01-31 --to 2018-02-01");
    expect(await must(project, "freshet logs tremors 2018-02-01 tremor_report")).toContain(
      "42 earthquakes; the strongest was 6.0, 272km SSE of Sigave",
    );
  });
});
