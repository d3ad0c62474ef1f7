import { expect, test } from "vitest";
import { unknownHash } from "../../src/core/staleness/fingerprint.js";
import { resolveTrace } from "../../src/core/staleness/resolve-trace.js";

test.each([
  ["in the millisecond of the start, as a copy of shipped files may be", 1000.6, "its hash"],
  ["a millisecond later", 1001, unknownHash],
  ["long after the end, by another machine's clock", 60_000, "its hash"],
])("a script that was written %s", async (_, modifiedMs, recorded) => {
  const disk = { realPath: (path) => path, stat: () => ({ size: 1, modifiedMs }), hash: async () => "its hash" };
  const task = { dirs: { dir: "/p", work: "/p" }, run: { partition: "none" }, startedAtMs: 1000, endedAtMs: 2000 };
  const traced = await resolveTrace({ accesses: [{ use: "code", path: "/p/a.py" }] }, { disk, ...task });
  expect(traced.code).toEqual({ "a.py": recorded });
});
