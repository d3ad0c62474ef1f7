import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project, Script, sh } from "../support/project.js";
import { days, planned, runStale } from "./plans.js";

test("a variable that a node names counts, unless it is a secret or exempt, and its value is not stored", async () => {
  const uses = (name, variable, more) =>
    sh(name, "true", { params: { env: { VALUE: `{{ env.${variable} }}` } }, ...more });
  const project = new Project(
    [
      uses("named", "REGION"),
      uses("exempt", "REGION", { ignore_env: ["REGION"] }),
      uses("mapped", "REGION", { each: "[1]" }),
      sh("listed", "true", { reads_env: ["OPTIONAL"] }),
      uses("secret", "API_TOKEN"),
      uses("declared", "LOGIN"),
      uses("address", "DATABASE_URL"),
    ],
    { secrets: ["LOGIN"] },
  );
  const envOf = (n) => ({
    REGION: `region-${n}`,
    API_TOKEN: `token-${n}`,
    LOGIN: `login-${n}`,
    DATABASE_URL: `pg://me:pass${n}@db/x`,
  });
  await runStale(project, "", { env: envOf(1) });
  expect(project.storedBytes()).not.toContain("region-1");
  expect(await planned(project, "", { env: envOf(1) })).toEqual({});
  // Without its variables the graph could not run here, so their absence makes nothing stale.
  expect(await planned(project)).toEqual({});
  const changed = (name) => `the environment variable ${name} changed`;
  expect(await planned(project, "", { env: { ...envOf(2), OPTIONAL: "" } })).toEqual({
    named: changed("REGION"),
    mapped: changed("REGION"),
    listed: changed("OPTIONAL"),
  });
  expect(await planned(project, "", { env: { ...envOf(1), DATABASE_URL: "pg://me:pass1@other/x" } })).toEqual({
    address: changed("DATABASE_URL"),
  });
});

test("what is published goes by the daemon's variables, whoever asks", async () => {
  const project = new Project([sh("a", "echo {{ env.RATE }}")], { partition: "daily" });
  const laptop = { env: { RATE: "99" } };
  const daemon = await startDaemon(project, "--no-web", { env: { RATE: "1" } });
  await project.freshet("publish graph.toml", laptop);
  const backfill = async () => {
    expect(await project.freshet(`backfill g ${days(1, 1)} --stale --wait`, laptop)).toMatchObject({ exit: 0 });
    return (await project.json("history g 20260901")).length;
  };
  const why = async () => (await project.freshet("why g 20260901 a", laptop)).stdout;
  expect([await backfill(), await backfill()]).toEqual([1, 1]);
  expect(await why()).toContain("up to date");
  await daemon.stop("SIGTERM");
  await startDaemon(project, "--no-web", { env: { RATE: "2" } });
  expect(await why()).toContain("is stale: the environment variable RATE changed");
  expect([await backfill(), await backfill()]).toEqual([2, 2]);
  expect((await project.freshet("output g 20260901 a")).stdout).toBe("2\n");
});

test("a variable counts if a function, a command or a script names it", { tags: "tools" }, async () => {
  const project = new Script(`
    const { REGION: region = "eu" } = process.env;
    const limit = () => process.env["LIMIT"];
    export default graph({ name: "g" })
      .task("constant", () => region)
      .task("helper", () => limit())
      .task("neither", () => [process.env.HOME, process.env.API_TOKEN].length)
      .task("command", shell({ command: 'echo "$REGION $HOME $API_TOKEN" >&2' }))
      .task("fallback", shell({ command: "sh limit.sh" }))
      .task("assigned", shell({ command: "REGION=us; for LIMIT in 1; do echo $REGION $LIMIT >&2; done" }))
      .task("given", shell({ command: "echo $REGION >&2", env: { REGION: "one" } }))
      .task("exempt", { ignoreEnv: ["REGION"] }, shell({ command: "echo $REGION >&2" }))
      .task("items", () => [1])
      .task("mapped", { each: "items" }, shell({ command: "echo $REGION >&2" }))
      .task("python", shell({ command: "python3 main.py" }))
      .task("node", shell({ command: "node -e 'const { A, REGION } = process.env'" }));`);
  project.write("limit.sh", "echo $\u007bLIMIT:-10}");
  project.write("main.py", "import settings");
  project.write("settings.py", 'import os\nLIMIT = os.environ.get("LIMIT", "10")');
  const env = { REGION: "one", API_TOKEN: "first" };
  await runStale(project, "", { env });
  expect(await planned(project, "", { env: { ...env, HOME: project.path, API_TOKEN: "second" } })).toEqual({});
  const staleWith = async (more) => Object.keys(await planned(project, "", { env: { ...env, ...more } }));
  expect(await staleWith({ REGION: "two" })).toEqual(["constant", "command", "mapped", "node"]);
  expect(await staleWith({ LIMIT: "5" })).toEqual(["helper", "fallback", "python"]);
});
