import { expect, test } from "vitest";
import { Project, sh } from "../support/project.js";
import { serve } from "../support/web.js";

test("a name that looks like a time starts no run, and a run that has such a name can be read and forgotten", async () => {
  const nodes = [sh("a", "echo {{ partition }} >> made; echo 1")];
  const project = new Project(nodes);
  await project.run("--partition yesterday");
  project.graph(nodes, { partition: "daily" });
  await project.freshet("publish graph.toml --force");
  const lines = ["run graph.toml --partition", "plan graph.toml --partition", "start g", "mark g", "status g --from"];
  for (const line of lines) {
    const { exit, stderr } = await project.freshet(`${line} 2026_09_05`);
    expect([line, exit, stderr]).toEqual([line, 2, expect.stringContaining("write 20260905")]);
  }
  const { get, call } = await serve(project);
  expect(await call("POST", "/graphs/g/runs/Latest", {})).toMatchObject({
    status: 400,
  });
  expect(await call("GET", "/graphs/g/grid?partitions=today")).toMatchObject({ status: 400 });
  expect(await get("/graphs/g/grid?partitions=yesterday")).toMatchObject({ columns: [{ partition: "yesterday" }] });
  expect(project.lines("made")).toEqual(["yesterday"]);
  expect((await project.freshet("output g yesterday a")).stdout).toBe("1\n");
  expect(await project.freshet("forget g yesterday --yes")).toMatchObject({ exit: 0 });
});
