// @module-tag servers
import { expect, test } from "vitest";
import { startDaemon, startWorker } from "../support/daemon.js";
import { hasNats, natsServer } from "../support/nats.js";
import { Project, Script, until } from "../support/project.js";

test.runIf(hasNats)("a worker with its role's grants carries a task through a rename, in one work folder", async () => {
  const users = [];
  for (const role of ["daemon", "worker"]) {
    const { stdout } = await new Project().freshet(`state grants --role ${role}`);
    users.push(`{ user: ${role}, password: pw\n${stdout} }`);
  }
  const server = await natsServer(`authorization { users: [${users}] }`);
  const project = new Script(`export default graph({ name: "g" })
    .asset("a", async ({ state }) => {
      note("ran", "a");
      await state.put("before", 1);
      await until(() => fs.existsSync("go"));
      await state.put("after", 2);
    })
    .task("b", { consumes: ["a"] }, async ({ state }) => {
      note("ran", "b");
      return (await state.keys()).sort();
    });`);
  project.env.FRESHET_STORE = `nats://daemon:pw@${server.address}`;
  for (const line of ["publish graph.ts", "start g none"]) await project.freshet(line);
  const daemon = await startDaemon(project, "--no-worker --no-web");
  const env = { FRESHET_STORE: `nats://worker:pw@${server.address}` };
  const worker = await startWorker(project, "--work-dir work", { env });
  await until(() => project.has("work/g/ran"));

  project.write("graph.ts", project.read("graph.ts").replace('name: "g"', 'name: "h", renamedFrom: "g"'));
  expect(await project.freshet("publish graph.ts")).toMatchObject({ exit: 0 });
  await Promise.all([daemon.logs("renamed"), worker.logs("renamed")]);
  project.write("work/g/go");
  expect(await daemon.logs("run_settled")).toMatchObject({ graph: "h", state: "complete" });
  expect(project.lines("work/g/ran")).toEqual(["a", "b"]);
  expect(await project.freshet("output h none b")).toMatchObject({ stdout: '["after","before"]\n' });
  expect((await project.nodes("h none")).b).toMatchObject({ task_id: "h-none-b-r0" });
  expect(await project.freshet("state get freshet.graphs h.after", { env })).toMatchObject({ stdout: "2\n" });
  expect(server.log).not.toContain("Violation");
});
