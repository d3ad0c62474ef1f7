import { expect, test } from "vitest";
import { Project, sh } from "../support/project.js";

const asset = (name, consumes = []) => sh(name, "true", { produces: name, consumes });
const planned = async (project) => (await project.json("plan graph.toml")).map(({ node }) => node);

test("blocks holds back the nodes that it names, frees those after a !, and stales none of them", async () => {
  const project = new Project();
  const graph = (command) =>
    project.graph([
      asset("raw"),
      asset("preview", ["raw"]),
      asset("report", ["raw"]),
      asset("mail"),
      asset("archive"),
      sh("filled", command, { checks: "raw", blocks: ["mail", "!preview"] }),
      sh("gate", command, { blocks: ["archive"] }),
    ]);
  graph("false");
  expect((await project.run()).exit).toBe(1);
  expect(await project.states("g none")).toMatchObject({
    preview: "succeeded",
    report: "blocked",
    mail: "blocked",
    archive: "blocked",
  });
  graph("true");
  expect((await project.run("--stale")).exit).toBe(0);
  graph("true; true");
  expect((await planned(project)).sort()).toEqual(["filled", "gate"]);
});

test("blocks and warn_on are refused where they mean nothing", async () => {
  const project = new Project();
  project.graph([
    { ...asset("raw"), blocks: ["a"] },
    sh("a", "true", { blocks: ["rav"] }),
    sh("b", "true", { checks: "raw", severity: "warn", blocks: ["a"] }),
    sh("c", "true", { checks: "raw", warn_on: 1 }),
    sh("d", "true", { after: ["raw"], blocks: ["raw"] }),
  ]);
  const { stderr } = await project.freshet("validate graph.toml");
  for (const words of [
    'an asset node cannot have "blocks"',
    'there is no node "rav"',
    'a "warn" check blocks nothing',
    '"warn_on" is for "warn" checks',
    "it is in a cycle",
  ])
    expect(stderr).toContain(words);
});

test("with warn_on a check lets all go on at a warning, and stops what it blocks at any other failure", async () => {
  const project = new Project();
  const check = (name, status, blocked) =>
    sh(name, `exit ${status}`, { checks: "raw", severity: "warn", warn_on: 1, blocks: [blocked] });
  const nodes = [asset("raw"), asset("report", ["raw"]), asset("mail", ["raw"]), check("warns", 1, "report")];
  project.graph(nodes);
  expect([(await project.run()).exit, await planned(project)]).toEqual([0, []]);

  project.graph([...nodes, check("breaks", 12, "mail")]);
  expect((await project.run("--all")).exit).toBe(1);
  expect(await project.nodes()).toMatchObject({
    warns: { state: "failed", severity: "warn" },
    report: { state: "succeeded" },
    breaks: { state: "failed", severity: "error" },
    mail: { state: "blocked" },
  });
  expect(await planned(project)).toEqual(["breaks", "mail"]);
});
