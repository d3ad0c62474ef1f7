import { expect, test } from "vitest";
import { Project, ran, sh } from "../support/project.js";
import { serve } from "../support/web.js";

test("a failure has one cause in status, why, the API and the daemon's log, however long its stack", async () => {
  const project = new Project([sh("a", "node deep.js")]);
  const deep = "const down = (n) => { if (n === 0) throw new RangeError('too few rows'); down(n - 1); }; down(90);";
  project.write("deep.js", `Error.stackTraceLimit = 100;\n${deep}`);
  await project.freshet("publish graph.toml");
  const { daemon, post, get, endsAs } = await serve(project);
  await post("/graphs/g/runs/none");
  await endsAs("/graphs/g/runs/none", "failed");
  const cause = "exit status 1: RangeError: too few rows";
  expect((await project.freshet("status g none")).stdout).toContain(`a: ${cause}\n`);
  expect((await project.freshet("why g none a")).stdout).toContain(`after 1 attempt: ${cause}\n`);
  expect((await get("/attention")).items[0].message).toBe(cause);
  expect(Object.values(await daemon.logs("task_failed"))).toContain(`g/none a failed: ${cause}`);
});

test("a failed program's stdout is in its log, masked and bounded, and that of a success is not", async () => {
  const secret = "p@ss/w0rd-of-some-length";
  const { project, nodes } = await ran(
    [
      sh("both", 'printf working >&2; echo "fatal: no login with $DB_PASSWORD"; exit 1'),
      sh("much", 'yes "$DB_PASSWORD" | head -n 100000 | tr -d "\\n"; seq 20000; exit 1'),
      sh("stray", "echo hello; echo 1"),
      sh("slow", "echo begun; sleep 60", { retries: 0, params: { timeout: "1s" } }),
      sh("good", "echo 1"),
    ],
    { env: { DB_PASSWORD: secret } },
  );
  const log = async (node) => (await project.freshet(`logs g none ${node}`)).stdout;
  expect(await log("both")).toBe("working\n[freshet: its stdout follows]\nfatal: no login with ***\n");
  expect(nodes.both.error).toMatch(/^exit status 1: fatal: no login with \*\*\*\n/);
  const much = await log("much");
  expect(much).toMatch(/^\[freshet: the end of its stdout follows\]\n[*\d\n]*\n20000\n$/);
  expect(much.length).toBeLessThan(66_000);
  expect(await log("stray")).toContain("hello\n1\n");
  expect([nodes.slow.error, await log("good")]).toEqual(["timed out after 1s: begun", ""]);
  expect(project.storedBytes()).not.toContain(secret.slice(-8));
});

test("why prints a log's lines once and in order", async () => {
  const { project } = await ran([
    sh("a", "seq -f 'row %g' 30 >&2; exit 1", { retries: 1 }),
    sh("b", "seq -f 'row %g' 3 >&2; seq -f 'row %g' 4 30; exit 1"),
  ]);
  const rows = async (node) => {
    const { stdout } = await project.freshet(`why g none ${node}`);
    return Array.from(stdout.matchAll(/^[ │]*row (\d+)$/gm), ([, row]) => Number(row));
  };
  const last = Array.from({ length: 10 }, (_, at) => 21 + at);
  expect([await rows("a"), await rows("b")]).toEqual([last, [1, 2, 3, ...last]]);
});
