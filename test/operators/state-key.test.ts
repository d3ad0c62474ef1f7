import { expect, test } from "vitest";
import { Project } from "../support/project.js";

test("a value that says no does not approve", async () => {
  const values = { no: "false", refused: '{"approved":false,"by":"ada"}', zero: "0", other: '{"late":false}' };
  const gate = (key) => ({ name: key, operator: "state_key", params: { state: "m.gates", key } });
  const project = new Project(Object.keys(values).map(gate));
  for (const [key, value] of Object.entries(values)) await project.freshet(["state", "put", "m.gates", key, value]);
  await project.run();
  expect(await project.states()).toEqual({ no: "failed", refused: "failed", zero: "succeeded", other: "succeeded" });
  expect((await project.nodes()).no.error).toBe(
    "rejected by the value of no in m.gates; to ask again, delete that and rerun",
  );
});
