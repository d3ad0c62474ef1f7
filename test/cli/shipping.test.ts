// `files`, and `dev`.
import { chmodSync, existsSync, readdirSync, renameSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { packFiles } from "../../src/definition/archive.js";
import { ShippedCopies } from "../../src/execution/workspace/shipped-copies.js";
import { startDaemon } from "../support/daemon.js";
import { onFolder, Project, Script, sh } from "../support/project.js";

const hashOf = async (project) => (await project.json(`validate ${project.file}`))[0].definition;

test("a daemon runs the files as they were published, and run those of the folder", async () => {
  const project = new Project([sh("a", "{{ graph.dir }}/tasks/'say é.sh'")], { files: ["tasks/**"] });
  project.write("tasks/say é.sh", "#!/bin/sh\necho 1", 0o755);
  await project.freshet("publish graph.toml");
  project.write("tasks/say é.sh", "#!/bin/sh\necho 2");
  const daemon = await startDaemon(project);
  await project.freshet("start g none");
  await daemon.logs("run_settled");
  expect(await project.output("a")).toBe("1");
  const cache = project.path(".cache/freshet");
  const copies = `${onFolder() ? project.path("store") : `${cache}/${readdirSync(cache)}`}/files`;
  const copy = readdirSync(copies).sort()[0];
  expect(statSync(`${copies}/${copy}/tasks/say é.sh`).mode & 0o322).toBe(0o100);
  expect((await project.run("--all --force")).exit).toBe(0);
  expect(await project.output("a")).toBe("2");
});

test("the hash covers the files' names, contents and modes, and nothing else", async () => {
  const project = new Project([sh("a", "true")], { files: ["tasks", "!**/*.log"] });
  project.write("tasks/a.py", "1");
  const hashes = [await hashOf(project)];
  for (const name of ["tasks/.env", "tasks/x.log", "tasks/__pycache__/a.pyc", "other"]) project.write(name, "x");
  utimesSync(project.path("tasks/a.py"), 1, 1);
  expect(await hashOf(project)).toBe(hashes[0]);
  for (const change of [
    () => project.write("tasks/a.py", "2"),
    () => chmodSync(project.path("tasks/a.py"), 0o755),
    () => renameSync(project.path("tasks/a.py"), project.path("tasks/b.py")),
  ]) {
    change();
    hashes.push(await hashOf(project));
  }
  expect(new Set(hashes).size).toBe(4);
});

test.each([
  [["taks/**"], /"files" has "taks\/\*\*", which matches no file/],
  [["../lib/**"], /graph.toml:\d+:\d+: .* is not within the graph's folder/],
  [["/etc/hostname"], /is not within/],
  [["{big,..}/*"], /is not within/],
  [["big"], /passes the limit of 64 MiB at "big"/],
])("files = %j is refused", async (files, message) => {
  const project = new Project([sh("a", "true")], { files });
  project.write("big", Buffer.alloc(files[0] === "big" ? 65 * 2 ** 20 : 0));
  expect(await project.freshet("publish graph.toml")).toMatchObject({
    exit: 1,
    stderr: expect.stringMatching(message),
  });
  expect(project.has("store")).toBe(false);
});

test("a script reads its shipped files beside itself", async () => {
  const project = new Script(
    'export default graph({ name: "g", files: ["q.sql"] }).asset("a", () => fs.readFileSync(new URL("q.sql", import.meta.url), "utf8"));',
  );
  project.write("q.sql", "published");
  await project.freshet("publish graph.ts");
  rmSync(project.path("q.sql"));
  const daemon = await startDaemon(project);
  await project.freshet("start g none");
  await daemon.logs("run_settled");
  expect(await project.output("a")).toBe('"published"');
});

test("a damaged copy is fixed, and an old one is removed except for what a task wrote there", async () => {
  const project = new Project();
  const files = ["a/kept", "a/edited", "b/c/plain"].map((path) => ({
    path,
    isExecutable: false,
    bytes: Buffer.from(path),
  }));
  const open = () => new ShippedCopies(project.path("files"), async () => packFiles(files));
  const folder = await open().unpack("one");
  const overwrite = (path) => {
    rmSync(`${folder}/${path}`, { force: true });
    writeFileSync(`${folder}/${path}`, "");
  };
  overwrite("a/kept");
  const copies = open();
  const other = await copies.unpack("two");
  await copies.unpack("one");
  expect(statSync(`${folder}/a/kept`).size).toBe(6);
  for (const path of ["a/edited", "a/new"]) overwrite(path);
  copies.keepOnly(["two"]);
  expect(readdirSync(folder, { recursive: true }).sort()).toEqual(["a", "a/edited", "a/new"]);
  copies.keepOnly([]);
  expect(existsSync(other)).toBe(false);
});

test("dev publishes when a script, its import or a shipped file changes, and survives an invalid edit", async () => {
  const code = (from) =>
    `import { n } from "${from}"; export default graph({ name: "g", partition: "hourly", schedule: "@hourly", catchup: "5h", files: ["sql"] }).asset("a", () => n);`;
  const project = new Script(code("./lib/n.ts"));
  project.write("lib/n.ts", "export const n = 1;");
  project.write("sql/a.sql");
  const dev = await startDaemon(project, "graph.ts", { command: "dev" });
  const edits = [
    () => project.write("lib/n.ts", "export const n = 2;"),
    () => project.write("sql/deep/er/b.sql"),
    () => {
      project.write("saved", `${project.read("graph.ts")}\nconsole.log("hello");`);
      renameSync(project.path("saved"), project.path("graph.ts"));
    },
  ];
  for (const [position, edit] of edits.entries()) {
    edit();
    await dev.logs("published", position + 2);
  }
  project.write("graph.ts", project.read("graph.ts").replace("./lib/n.ts", "./m.ts"));
  await dev.logs("publish_failed");
  expect(dev.stderr).toMatch(/graph.ts:2:\d+: .*m\.ts/);
  project.write("m.ts", "export const n = 3;");
  await dev.logs("published", 5);
  await project.freshet("start g 2026-01-01T00");
  await dev.logs("run_settled");
  expect((await project.freshet("output g 2026-01-01T00 a")).stdout).toBe("3\n");
  expect(dev.events("fired")).toEqual([]);
  expect((await dev.stop("SIGINT")).exit).toBe(0);
  await (await startDaemon(project, "graph.ts --schedules", { command: "dev" })).logs("fired", 5);
});
