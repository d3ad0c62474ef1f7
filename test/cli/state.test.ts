import { describe, expect, test } from "vitest";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { jsonLines, Project, sh, until } from "../support/project.js";

function commands(newStore) {
  function setUp() {
    const project = new Project();
    project.env.FRESHET_STORE = newStore() ?? project.env.FRESHET_STORE;
    const state = async (line, ...words) => {
      const { exit, stdout, stderr } = await project.freshet(["state", ...line.split(" "), ...words]);
      return `${exit}: ${stdout}${stderr}`.trim();
    };
    return { project, state };
  }

  test("a value is written, changed and deleted, digit for digit, and a conflict exits 1", async () => {
    const { state } = setUp();
    expect(await state("create billing.cursors a", '{\n  "id": 12345678901234567890.10\n}')).toBe("0: 1");
    expect(await state("get billing.cursors a")).toBe('0: { "id": 12345678901234567890.10 }');
    expect(await state("create billing.cursors a 2")).toBe(
      '1: error: billing.cursors (bucket billing_cursors), key "a": it has a value already',
    );
    expect(await state("update billing.cursors a -2 --revision 1 --json")).toBe('0: {"key":"a","revision":2}');
    expect(await state("update billing.cursors a 3 --revision 1")).toMatch(/^1: .*no longer at revision 1/);
    expect(await state("delete billing.cursors a --revision 1")).toMatch(/^1: .*no longer at revision 1/);
    expect(await state("get billing.cursors a --json")).toBe('0: {"key":"a","value":-2,"revision":2}');
    expect(await state("put billing.cursors b.c null")).toBe("0: 3");
    expect([await state("keys billing.cursors"), await state("keys billing.cursors b.* --json")]).toEqual([
      "0: a\nb.c",
      '0: {"key":"b.c"}',
    ]);
    expect(await state("delete billing.cursors a")).toBe("0:");
    expect(await state("get billing.cursors a")).toMatch(/^1: error: .*it has no value$/);
    expect(await state("delete billing.cursor a")).toMatch(/^0: note: .*nobody has written or declared it/);
    expect(await state("keys billing.cursor")).toMatch(/^0: note: .*nobody has written or declared it/);
  });

  test("a key expires in a state that allows it, and a watch shows that", { tags: "slow" }, async () => {
    const { project, state } = setUp();
    await state("put billing.locks kept 1");
    expect(await state("put billing.locks a 1 --ttl 1s")).toMatch(
      /^1: .*freshet state declare billing.locks --key-ttl$/s,
    );
    expect(await state("declare billing.locks --key-ttl")).toBe(
      "0: billing.locks: bucket billing_locks, keys may expire",
    );
    expect(await state("declare billing.locks --json")).toBe(
      '0: {"state":"billing.locks","bucket":"billing_locks","key_ttl":true}',
    );
    const [plain, json] = [
      project.start("state watch billing.locks"),
      project.start("state watch billing.locks a --json"),
    ];
    await until(() => plain.stdout !== "");
    await state("create billing.locks a true --ttl 6s");
    await until(() => [plain, json].every(({ stdout }) => stdout.includes("delete")));
    expect(plain.stdout).toBe("1 put kept 1\n2 put a true\n3 delete a\n");
    expect(jsonLines(json.stdout).at(-1)).toEqual({
      state: "billing.locks",
      key: "a",
      op: "delete",
      revision: 3,
      current: false,
    });
    expect(await state("create billing.fresh a 1 --ttl 1h")).toMatch(/^0: /);
  });

  test("the orchestrator's records can be read as a state, and not written", async () => {
    const { project, state } = setUp();
    expect((await project.freshet("status")).stderr).toContain("there is no store at");
    project.graph([sh("a", "echo 7; echo hello >&2", { produces: "a" })]);
    await project.run();
    expect(await state("get freshet.records swale.assets.a.none")).toContain('"output":7');
    expect(await state("delete freshet.records swale.assets.a.none")).toMatch(/^1: .*orchestrator's records/);
    expect((await project.freshet("logs g none a")).stdout).toBe("hello\n");
  });
}

describe("on SQLite", () => commands(() => undefined));

describe.runIf(hasNats)("on NATS", { tags: "servers" }, () => {
  const deployment = sharedDeployment(1);
  commands(() => deployment.newStore());

  test("credentials come from variables too, and reach neither a hint nor a task's FRESHET_STORE", async () => {
    const store = deployment.newStore();
    const { username, password, host } = new URL(store);
    const project = new Project([sh("a", 'echo "$FRESHET_STORE" > seen; exit 1')]);
    const { stderr } = await project.run(`--store ${store}`);
    expect([stderr, project.read("seen")]).toEqual([
      expect.stringContaining(`--store nats://${host}\n`),
      `nats://${host}\n`,
    ]);
    const env = { FRESHET_STORE: `nats://${host}`, FRESHET_NATS_USER: username, FRESHET_NATS_PASSWORD: password };
    expect((await project.freshet("status g", { env })).stdout).toContain("failed");
  });
});

test.each([
  ["get cursors a", "write module.state"],
  ["get billing.cursors a..b", "is not a key"],
  ["keys billing.cursors a*", "is not a pattern"],
  ["put billing.cursors a hello", `for text write '"hello"'`],
  ["put billing.cursors a 1 --ttl 30", "with its unit"],
  ["put billing.cursors a 1 --ttl 500ms", "from 1000 ms"],
  ["update billing.cursors a 1", "--revision"],
  ["grants", "name the module's states"],
  ['grants a.b --domain "]', "is not a JetStream domain"],
])("state %s is a wrong argument, and creates no store", async (line, words) => {
  const project = new Project();
  const { exit, stderr } = await project.freshet(`state ${line}`);
  expect([exit, stderr, project.has("store")]).toEqual([2, expect.stringContaining(words), false]);
});

test("UTF-16 without a byte order mark is refused on stdin", async () => {
  const { child, ended } = new Project().start("state put m.s a -");
  child.stdin.end(Buffer.from("[1]", "utf16le"));
  expect(await ended).toMatchObject({ exit: 2, stderr: expect.stringContaining("without a byte order mark; save it") });
});

test.each([
  ["UTF-8 with a mark", Buffer.from('\ufeff["é"]\r\n')],
  ["UTF-16", Buffer.from('\ufeff["é"]\r\n', "utf16le")],
])("a value is read from stdin as %s", async (_, bytes) => {
  const project = new Project();
  const { child, ended } = project.start("state put m.s a -");
  child.stdin.end(bytes);
  await ended;
  expect((await project.freshet("state get m.s a")).stdout).toBe('["é"]\n');
});
