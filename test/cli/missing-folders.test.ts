// Published graphs whose folders are not there for the process that runs them.
import { mkdirSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { samplesOf } from "../manual/pages.js";
import { startDaemon, startWorker } from "../support/daemon.js";
import { natsServer } from "../support/nats.js";
import { Project, sh } from "../support/project.js";

async function publishAndRemove(project, files) {
  expect(await project.freshet(`publish ${files}`, { cwd: "build" })).toMatchObject({ exit: 0 });
  rmSync(project.path("build"), { recursive: true });
}

test("a graph whose folder is gone runs what needs nothing from there, and says so of the rest", async () => {
  const project = new Project();
  const nodes = [
    sh("writes", "echo 7 > between.json"),
    sh("reads", "cat between.json", { after: ["writes"] }),
    sh("counts", "cat rows.csv | wc -l"),
    sh("lists", "ls *.csv | wc -l"),
    sh("script", "sh tasks/load.sh"),
    sh("beside", "cat {{ graph.dir }}/rows.csv | wc -l"),
  ];
  project.graph(nodes, {}, "build/g.toml");
  project.graph([sh("a", "sh {{ graph.dir }}/tasks/load.sh")], { name: "ships", files: ["tasks"] }, "build/ships.toml");
  project.write(
    "build/f.ts",
    `import { graph } from "freshet"; import { readFileSync } from "node:fs";
    export default graph({ name: "f" }).asset("pure", () => 1).asset("needy", () => readFileSync("rows.csv", "utf8"));`,
  );
  for (const [name, text] of [
    ["rows.csv", "a\nb\n"],
    ["between.json", "0"],
    ["tasks/load.sh", "echo 3"],
  ])
    project.write(`build/${name}`, text);
  await publishAndRemove(project, "g.toml ships.toml f.ts");
  await Promise.all(["g", "ships", "f"].map((graph) => project.freshet(`start ${graph} none`)));
  await (await startDaemon(project, "--no-web")).logs("run_settled", 3);

  const made = {
    ...(await project.nodes()),
    ...(await project.nodes("f none")),
    ...(await project.nodes("ships none")),
  };
  for (const name of ["writes", "reads", "pure", "a"]) expect(made[name], name).toMatchObject({ state: "succeeded" });
  for (const name of ["counts", "lists", "script", "beside", "needy"])
    expect(made[name].error, name).toContain(`published from ${project.path("build")}, which does not exist now`);
  expect(made.counts.error).toContain('it uses "rows.csv"');
  expect([await project.output("reads"), project.read("store/work/g/between.json")]).toEqual(["7", "7\n"]);
});

test("a worker that systemd starts in / with no home works in its state folder", { tags: "servers" }, async () => {
  const project = new Project();
  project.env.FRESHET_STORE = (await natsServer()).url;
  project.graph([sh("a", "cp {{ graph.dir }}/n.json .")], { files: ["n.json"] }, "build/g.toml");
  project.write("build/n.json", "1");
  await publishAndRemove(project, "g.toml");
  const daemon = await startDaemon(project, "--no-worker --no-web");
  mkdirSync(project.path("state"));
  project.write("no-home");
  const env = { HOME: project.path("no-home"), STATE_DIRECTORY: project.path("state") };
  await startWorker(project, "", { cwd: "../".repeat(project.dir.split("/").length), env });
  await project.freshet("start g none");
  await daemon.logs("run_settled");
  expect(project.read("state/freshet-work/g/n.json")).toBe("1");
  expect(samplesOf("docs/guides/deployment.md", "ini")[0]).toContain("WorkingDirectory=/var/lib/freshet");
});
