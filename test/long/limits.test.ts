// Past each limit, by one and by far, under caps that the kernel holds: going on would end in a signal.
import { once } from "node:events";
import { request } from "node:http";
import { Readable } from "node:stream";
import { describe, expect, test } from "vitest";
import { limits } from "../../src/core/limits.js";
import { Project, Script, sh, until } from "../support/project.js";
import { createToken } from "../support/web.js";

/** For each process: seconds of CPU, which other load does not use up, and megabytes of data. */
const capped = (project, line, { seconds = 15, mb = 512 } = {}) =>
  project.spawn("sh", ["-c", `ulimit -t ${seconds} && ulimit -d ${mb * 1024} && exec freshet ${line}`]).ended;

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const names = (count, prefix) => JSON.stringify(times(count, (i) => prefix + i));
const node = (name, more = "") => `[[node]]\nname = "${name}"\noperator = "shell"\nparams.command = "true"\n${more}\n`;
const toml = (header, ...rest) => `[graph]\nname = "g"\npartition = "daily"\n${header}\n${rest.flat().join("")}`;
const past = (limit) => new RegExp(`(limit (of|is)|more than|to) ${limit}\\b`);

test("the caps hold", async () => {
  const project = new Script(`const kept = []; for (;;) kept.push(Buffer.alloc(1e7, 1));`);
  expect((await capped(project, "validate graph.ts")).stderr).toMatch(/allocation failed|out of memory/);
  project.write("graph.ts", "for (;;);");
  expect((await capped(project, "validate graph.ts", { seconds: 2 })).stderr).toMatch(/SIGXCPU|SIGKILL/);
});

describe("a graph file", () => {
  test.each([
    ["size", () => "#".repeat(limits.definitionBytes + 1), "limit of 64 MiB"],
    [
      "nodes",
      () =>
        toml(
          "",
          times(limits.nodes + 1, (i) => node(`n${i}`)),
        ),
      past(limits.nodes),
    ],
    ["nodes, by far", () => toml("", "[[node]]\n".repeat(7_000_000)), past(limits.nodes)],
    [
      "edges",
      () =>
        toml(
          "",
          times(2001, (i) => node(`n${i}`, `after = ${names(i, "n")}`)),
        ),
      past(limits.edges),
    ],
    [
      "edges from checks",
      () =>
        toml(
          "",
          node("a", 'produces = "a"'),
          times(10_000, (i) => node(`c${i}`, 'checks = "a"') + node(`n${i}`, `produces = "n${i}"\nconsumes = ["a"]`)),
        ),
      past(limits.edges),
    ],
    ["nesting", () => toml(`tags = ${"[".repeat(1e7)}`), "nested"],
    ["errors, on one line", () => toml("", node("a", `after = ${names(90_000, "n")}`)), "90000 errors, of which 10000"],
    ["errors, in a huge node", () => toml("", node("a", `after = ${names(600_000, "n")}`)), "600000 errors"],
    ["a node's name", () => toml("", node("n".repeat(limits.nameBytes))), past(limits.nameBytes)],
    ["a node's name, by far", () => toml("", node("n".repeat(3e7))), past(limits.nameBytes)],
    ["an asset's name", () => toml("", node("a", `produces = "${"a".repeat(257)}"`)), past(limits.assetNameBytes)],
    ["retries", () => toml("", node("a", `retries = ${limits.retries + 1}`)), past(limits.retries)],
    ["priority", () => toml("", node("a", `priority = ${limits.priority + 1}`)), past(limits.priority)],
    ["reads", () => toml("", node("a", `reads = ${names(limits.paths + 1, "f")}`)), past(limits.paths)],
    ["max_active_runs", () => toml(`max_active_runs = ${limits.activeRuns + 1}`, node("a")), past(limits.activeRuns)],
    [
      "lookback",
      () => toml(`schedule = "@daily"\nlookback = ${limits.lookback + 1}`, node("a")),
      past(limits.lookback),
    ],
    ["keys", () => toml(`keys = ${names(limits.keys + 1, "k")}`, node("a")), past(limits.keys)],
    ["keys, by far", () => toml(`keys = ${names(1e6, "k")}`, node("a")), past(limits.keys)],
    ["a key", () => toml(`keys = ["${"k".repeat(limits.keyCharacters + 1)}"]`, node("a")), past(limits.keyCharacters)],
    ["vars", () => toml(`[vars]\na = "${"x".repeat(limits.varsCharacters)}"`, node("a")), past(limits.varsCharacters)],
    ["alerts", () => toml("", node("a"), "[[alert]]\n".repeat(limits.alerts + 1)), past(limits.alerts)],
    ["sources", () => toml("", node("a"), "[[source]]\n".repeat(limits.sources + 1)), past(limits.sources)],
    [
      "a window",
      () => toml("", node("a"), `[[source]]\nasset = "b"\nlast = ${limits.window + 1}`),
      past(limits.window),
    ],
  ])("%s", async (_, text, message) => {
    const project = new Project();
    project.write("graph.toml", text());
    const { exit, stderr } = await capped(project, "validate graph.toml");
    expect(stderr.slice(0, 3000)).toMatch(message);
    expect(exit).toBe(1);
    expect(stderr.length).toBeLessThan(limits.faults * 1000);
  });

  test("without end", async () => {
    const project = new Script(`const g = graph({ name: "g" }); for (let i = 0; ; i++) g.task("n" + i, () => i);`);
    expect((await capped(project, "validate graph.ts")).stderr).toMatch(past(limits.nodes));
    expect((await capped(project, "validate /dev/zero")).stderr).toContain("limit of 64 MiB");
  });

  test("shipped files", async () => {
    const project = new Project([sh("a", "true")], { files: ["many"] });
    for (let i = 0; i <= limits.shippedFiles; i++) project.write(`many/${i}`);
    expect((await capped(project, "publish graph.toml")).stderr).toMatch(past(limits.shippedFiles));
  });
});

describe("a task", () => {
  const mapped = (list, command) => [
    sh("list", list),
    sh("a", command, { after: ["list"], each: "{{ upstream.list }}" }),
  ];
  const zeros = (count) => `printf [; yes 0, | head -n ${count - 1}; echo 0]`;
  const text = (mb) => `printf '"'; head -c ${mb}000000 /dev/zero | tr '\\0' x; printf '"'`;
  const brackets = (bracket, count) => `head -c ${count} /dev/zero | tr '\\0' '${bracket}'`;
  test.each([
    ["items", mapped(zeros(limits.items + 1), "true"), past(limits.items)],
    ["items, by far", mapped(zeros(10 * limits.items), "true"), past(limits.items)],
    [
      "nesting",
      [sh("a", `${brackets("[", limits.nesting + 1)}; ${brackets("]", limits.nesting + 1)}`)],
      past(limits.nesting),
    ],
    ["nesting, by far", [sh("a", brackets("[", 6e7))], past(limits.nesting)],
    ["an output without end", [sh("a", "yes")], "limit of 64 MiB"],
    [
      "an output's file",
      [sh("a", 'ln -s /dev/zero "$FRESHET_OUTPUT"', { params: { stdout: "log" } })],
      "limit of 64 MiB",
    ],
    ["members' outputs", mapped(zeros(14), text(5)), "together so far, past the limit of 64 MiB"],
    [
      "inputs",
      [...times(54, (i) => sh(`n${i}`, text(5))), sh("a", "true", { after: times(54, (i) => `n${i}`) })],
      "together, past the limit of 256 MiB",
    ],
    ["a command", [sh("big", text(20)), sh("a", "echo {{ upstream.big }}", { after: ["big"] })], "too long"],
  ])("%s", async (_, nodes, message) => {
    const project = new Project(nodes);
    expect(await capped(project, "run graph.toml")).toMatchObject({ exit: 1 });
    expect((await project.nodes()).a.error).toMatch(message);
  });

  test("a function's result, error and State", async () => {
    const project = new Script(`
      const nested = (depth) => { let value = 0; while (depth-- > 0) value = [value]; return value; };
      export default graph({ name: "g" })
        .task("deep", () => nested(1e6))
        .task("large", () => "x".repeat(${limits.outputBytes}))
        .task("shared", () => { let value = "x"; for (let i = 0; i < 60; i++) value = [value, value]; return value; })
        .task("error", () => { throw new Error("x".repeat(1e7)); })
        .task("value", ({ state }) => state.put("a", "x".repeat(1e7)))
        .task("repeats", ({ state }) => state.put("a", Array(1e5).fill(Array(1e5).fill(0))))
        .task("levels", ({ state }) => state.put("a", nested(${limits.stateNesting + 1})))
        .task("key", ({ state }) => state.put("k".repeat(1e7), 1));`);
    expect(await capped(project, "run graph.ts --concurrency 1")).toMatchObject({ exit: 1 });
    const nodes = await project.nodes();
    expect(nodes.deep.error).toMatch(past(limits.nesting));
    for (const { error } of [nodes.large, nodes.shared]) expect(error).toContain("limit of 64 MiB");
    expect(nodes.error.error.length).toBeLessThanOrEqual(limits.errorCharacters);
    for (const { error } of [nodes.value, nodes.repeats]) expect(error).toMatch(past(limits.stateValueBytes));
    expect(nodes.levels.error).toMatch(past(limits.stateNesting));
    expect(nodes.key.error).toMatch(past(limits.stateKeyCharacters));
  });

  test("a log of a gigabyte is cut, and its task goes on", async () => {
    const project = new Project([sh("a", "yes 'a line of a log' | head -c 1000000000 >&2; echo 1")]);
    expect(await capped(project, "run graph.toml", { seconds: 30, mb: 384 })).toMatchObject({ exit: 0 });
    await capped(project, "logs g none a > log", { seconds: 30, mb: 384 });
    const { stdout } = await project.spawn("sh", ["-c", "wc -c < log; tail -n 1 log"]).ended;
    expect(Math.floor(Number.parseInt(stdout, 10) / 2 ** 20)).toBe(limits.logBytes / 2 ** 20);
    expect(stdout).toContain("reached its limit of 256 MiB");
  });
});

describe("a request", () => {
  const ages = "--from 1970-01-01 --to 9999-12-31";
  test.each([
    [`run graph.toml ${ages}`, {}, limits.partitionsInRange],
    [`plan graph.toml ${ages}`, {}, limits.partitionsInRange],
    [`mark g ${ages}`, {}, limits.partitionsInRange],
    [`backfill g ${ages}`, {}, limits.partitionsInBackfill],
    [`backfill g ${ages} --dry-run`, { partition: "daily", timezone: "Europe/Berlin" }, limits.partitionsInBackfill],
    [
      "backfill g --from 2020-01 --to 2020-12",
      { keys: times(limits.keys, (i) => `k${i}`) },
      limits.partitionsInBackfill,
    ],
    [`run graph.toml --concurrency ${limits.slots + 1}`, {}, limits.slots],
  ])("%s", async (line, graph, limit) => {
    const project = new Project([sh("a", "true")], { partition: "minutely", ...graph });
    await project.freshet("publish graph.toml");
    expect(await capped(project, line, { seconds: 3 })).toMatchObject({
      exit: 2,
      stderr: expect.stringMatching(past(limit)),
    });
  });

  test("a value without end", async () => {
    expect((await capped(new Project(), "state put a.b c - < /dev/zero")).stderr).toMatch(past(limits.stateValueBytes));
  });

  test("a body without end", async () => {
    const project = new Project([sh("a", "true")]);
    const daemon = project.spawn("sh", ["-c", "ulimit -t 15 && ulimit -d 393216 && exec freshet daemon"]);
    const [, url] = await until(() => /"url":"([^"]+)"/.exec(daemon.stderr));
    const headers = { authorization: `Bearer ${await createToken(project, "me --role operator")}` };
    const sent = request(`${url}api/v1/graphs/g/backfills`, { method: "POST", headers }).on("error", () => {});
    new Readable({
      read() {
        this.push(Buffer.alloc(65_536, " "));
      },
    }).pipe(sent);
    expect((await once(sent, "response"))[0].statusCode).toBe(413);
    sent.destroy();
    expect((await fetch(`${url}api/v1/session`, { headers })).status).toBe(200);
  });
});
