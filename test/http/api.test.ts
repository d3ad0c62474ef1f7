import { validate } from "@readme/openapi-parser";
import { expect, test } from "vitest";
import { Database } from "../../scripts/sqlite-driver.mjs";
import { awaitFile, onFolder, Project, sh } from "../support/project.js";
import { ask, serve } from "../support/web.js";

const daily = { partition: "daily", start: "2026-01-01" };
const run = "/graphs/g/runs/20260102";
const chain = [
  sh("a", `echo '{"rows": 12, "big": 12345678901234567890, "sub": {"n": 0.5}, "name": "x"}'`, {
    produces: "raw",
    reads: ["in.txt"],
  }),
  sh("b", "echo trying >&2; test -e fixed", { produces: "clean", consumes: ["raw"] }),
  sh("c", "true", { after: ["b"] }),
];
const statesOf = ({ nodes }) => nodes.map(({ state }) => state).join(" ");

async function published(nodes, graph, flags) {
  const project = new Project(nodes, graph);
  project.write("in.txt", "1");
  expect((await project.freshet("publish graph.toml")).exit).toBe(0);
  return { project, ...(await serve(project, flags)) };
}

test("a failure is found, explained, previewed and rerun, and the list of requests says by whom", async () => {
  const { project, get, post, call, endsAs } = await published(chain, daily);
  expect((await post("/graphs/g/runs/2026-01-02")).outcome).toEqual({ kind: "started", partitions: ["20260102"] });
  expect(statesOf(await endsAs(run, "failed"))).toBe("succeeded failed blocked");
  expect((await get("/attention")).items).toMatchObject([
    { kind: "failed", graph: "g", partition: "20260102", node: "b" },
  ]);
  expect(await get(`${run}/nodes/c`)).toMatchObject({
    state: "blocked",
    causes: [{ node: "b", log: ["trying"] }],
    mend: ["freshet rerun g 20260102 b"],
  });
  expect((await get("/graphs")).items).toMatchObject([{ graph: "g", failed: 1, recent: [{ state: "failed" }] }]);

  // As curl sends it.
  const preview = await call("POST", `${run}/nodes/b/rerun`, {
    body: '{"dry_run": true}',
    headers: { "content-type": "application/x-www-form-urlencoded" },
  });
  expect(preview.body).toMatchObject({ marked: [], remade: ["b"], unblocked: ["c"] });
  expect((await get("/requests")).items.map(({ request }) => request.kind)).toEqual(["start", "publish"]);
  const refused = await call("POST", `${run}/nodes/c/rerun`);
  expect(refused.body).toMatchObject({
    status: 409,
    detail: expect.stringContaining("blocked by b"),
    request: expect.any(String),
  });

  project.write("fixed");
  const { request } = await post(`${run}/nodes/b/rerun`);
  expect((await endsAs(run, "complete")).critical_path).toEqual(["a", "b", "c"]);
  expect((await get("/attention")).items).toEqual([]);
  expect((await get(`${run}/nodes/b/history`)).items.map(({ status }) => status)).toEqual(["succeeded", "failed"]);
  expect((await get("/requests")).items[0]).toMatchObject({
    id: request,
    by: "owner (token)",
    request: { kind: "rerun", node: "b" },
  });
  expect((await call("GET", "/graphs/g/runs/latest/nodes/a/output")).text).toContain('"big":12345678901234567890');
  expect((await get("/assets/raw")).partitions[0].numbers).toEqual({
    big: 12345678901234567000,
    rows: 12,
    "sub.n": 0.5,
  });
});

test("a mark keeps its numbers exact, and a cancel stops a run", async () => {
  const { get, post, call, endsAs, reaches } = await published(
    [chain[0], chain[1], sh("c", awaitFile("never"), { after: ["b"] })],
    daily,
  );
  await post(run);
  await endsAs(run, "failed");
  expect(await post(`${run}/nodes/b/mark`, { dry_run: true })).toMatchObject({
    marked: ["b"],
    remade: [],
    unblocked: ["c"],
  });
  await post(`${run}/nodes/b/mark`, '{"output": [98765432109876543210]}');
  await reaches(run, ({ nodes }) => nodes[2].instance === "running");
  expect((await call("GET", `${run}/nodes/b/output`)).text).toBe("[98765432109876543210]");
  expect((await get("/pools")).items).toMatchObject([{ pool: "default", running: 1, slots: 4 }]);
  expect((await get("/workers")).items).toMatchObject([{ state: "scheduling", running: 1 }]);
  expect((await get("/graphs/g/grid?partitions=20260102")).columns[0].cells).toEqual([
    "succeeded",
    "succeeded",
    "running",
  ]);
  await post(`${run}/cancel`);
  await reaches(run, (body) => statesOf(body) === "succeeded succeeded cancelled");
  expect((await call("POST", `${run}/cancel`)).status).toBe(409);
});

test("results are accepted under the published definition, after a preview", async () => {
  const nodes = (comment) => [sh("a", `true # ${comment}`, { produces: "a" }), sh("b", "true", { after: ["a"] })];
  const { project, call, get, post, reaches } = await published(nodes("one"), daily);
  const range = { from: "2026-01-01", to: "2026-01-02" };
  await post("/graphs/g/backfills", range);
  await reaches("/backfills", ({ items }) => items[0].state === "complete");
  project.graph(nodes("two"), daily);
  await project.freshet("publish graph.toml");
  expect((await get(run)).nodes.map(({ acceptable }) => acceptable)).toEqual([true, undefined]);
  expect((await get(`${run}/nodes/b`)).accept).toBe("freshet accept g --partition 20260102");
  expect(await post("/graphs/g/accept", { ...range, dry_run: true })).toMatchObject({
    accepted: 2,
    cleared: 2,
    stale: 0,
  });
  expect((await post("/graphs/g/accept", { partition: "2026-01-02" })).nodes).toEqual([
    { partition: "20260102", node: "a", result: "accepted", reason: "its definition changed" },
    { partition: "20260102", node: "b", result: "cleared", reason: "a is stale: its definition changed" },
  ]);
  expect([(await get(`${run}/plan`)).items, (await get("/graphs/g/runs/20260101/plan")).items.length]).toEqual([[], 2]);
  expect((await get(`${run}/nodes/a/history`)).items).toMatchObject([{ accepted: [{ by: expect.any(String) }] }]);
  expect((await get("/requests")).items[0]).toMatchObject({ request: { kind: "accept" }, outcome: { nodes: 1 } });
  for (const body of [{ from: "2026-01-01" }, { only: ["c"] }])
    expect((await call("POST", "/graphs/g/accept", { body })).status).toBe(400);
});

test("the grid shows what is stale and missing, and a backfill runs just that", async () => {
  const { project, get, post, reaches } = await published(chain, daily);
  project.write("fixed");
  await post("/graphs/g/backfills", { from: "2026-01-01", to: "2026-01-02" });
  await reaches("/backfills", ({ items }) => items[0].state === "complete");
  const grid = async () =>
    (await get("/graphs/g/grid?partitions=20260101,20260102,20260103")).columns.map(({ cells }) =>
      [...new Set(cells)].join(),
    );
  expect(await grid()).toEqual(["succeeded", "succeeded", "missing"]);
  project.write("in.txt", "22");
  expect(await grid()).toEqual(["stale", "stale", "missing"]);
  expect((await get(run)).nodes[0].stale).toBe("in.txt changed");
  expect((await get("/attention")).items).toMatchObject([
    { kind: "stale", message: "3 nodes not up to date; a: in.txt changed" },
  ]);
  expect((await get("/assets/raw")).stale).toBe("in.txt changed");
  expect((await get(`${run}/plan`)).items.map(({ cause }) => cause)).toEqual(["reads", "upstream", "upstream"]);

  const asked = { from: "2026-01-02", to: "2026-01-03", stale: true };
  const plan = await post("/graphs/g/backfills", { ...asked, dry_run: true });
  expect([plan.backfill, plan.work.map(({ action }) => action)]).toEqual([undefined, ["update", "start"]]);
  await post("/graphs/g/backfills", asked);
  await reaches("/backfills", ({ items }) => items.length === 2 && items[0].state === "complete");
  expect(await grid()).toEqual(["stale", "succeeded", "succeeded"]);

  const walk = async (path, field) => {
    const seen = [];
    for (let page = await get(path); ; page = await get(`${path}&cursor=${page.next}`)) {
      seen.push(...page.items.map(field));
      if (!page.next) return seen.join(" ");
    }
  };
  expect(await walk("/graphs/g/runs?limit=2", ({ partition }) => partition)).toBe("20260103 20260102 20260101");
  expect(await walk("/graphs/g/partitions?limit=2&until=2026-01-05", ({ state }) => state)).toBe(
    "missing missing complete complete complete",
  );
  expect(await walk("/assets?limit=1", ({ asset }) => asset)).toBe("clean raw");
  expect(await walk("/assets?limit=1&q=RA", ({ asset }) => asset)).toBe("raw");
  expect(await walk("/requests?limit=1", ({ request }) => request.kind)).toBe("backfill backfill publish");
});

test("a schedule is paused and resumed, a backfill is cancelled, and what nobody serves needs attention", async () => {
  const nodes = [sh("a", "true", { pool: "gpu", produces: "model", fresh_within: "1ms" })];
  const { url, token, get, post, reaches } = await published(
    nodes,
    { ...daily, schedule: "0 0 29 2 *" },
    "--pool gpu=0",
  );
  // As `curl -X POST` sends it, with no length.
  expect(
    (await ask(`${url}api/v1/graphs/g/pause`, { method: "POST", token, headers: { "transfer-encoding": "chunked" } }))
      .status,
  ).toBe(200);
  expect((await get("/graphs/g")).paused).toBe(true);
  await post("/graphs/g/resume");
  expect((await get("/graphs/g")).next_firing).toMatch(/-02-29T/);
  await post("/graphs/g/runs/20260101");
  const { items } = await reaches("/attention", (body) => body.items.length === 2);
  expect(items).toMatchObject([
    { kind: "stuck", message: "no worker serves the pool gpu" },
    { kind: "late", asset: "model" },
  ]);
  const { backfill } = await post("/graphs/g/backfills", { from: "2026-01-02", to: "2026-01-09" });
  expect((await post(`/backfills/${backfill}/cancel`)).state).toBe("cancelled");

  const { text, headers } = await ask(`${url}metrics`, { token });
  expect(headers["content-type"]).toMatch("version=0.0.4");
  for (const line of [
    'freshet_asset_late{asset="model"} 1',
    'freshet_pool_slots{pool="gpu"} 0',
    "freshet_scheduling 1",
    'freshet_backfills{graph="g",state="cancelled"} 1',
  ])
    expect(text.split("\n")).toContain(line);
});

test("a key is written only if a published state_key node names it", async () => {
  const waits = (name, key) => ({ name, operator: "state_key", params: { state: "shop.ok", key } });
  const { project, get, call, reaches, endsAs } = await published([waits("a", "day/{{ partition }}.signed")], daily);
  await call("POST", run);
  expect((await reaches(run, ({ nodes }) => nodes[0].approval)).nodes[0].approval).toEqual({
    state: "shop.ok",
    key: "day/20260102.signed",
  });
  expect((await get("/attention")).items).toMatchObject([{ kind: "approval", node: "a" }]);
  const put = async (path, body = "true") => (await call("PUT", `/state/${path}`, { body })).status;
  for (const other of [
    "shop.ok/day/20260102",
    "shop.ok/day/2026-01-02.signed",
    "shop.other/day/20260102.signed",
    "freshet.records/swale.graphs.g",
  ])
    expect([other, await put(other)]).toEqual([other, 404]);
  expect([
    await put("shop.ok/day/a%20b.signed"),
    await put("shop.ok/day/1.signed", ""),
    await put("shop.ok/day/1.signed", "yes"),
  ]).toEqual([400, 400, 400]);
  expect(await put("shop.ok/day/20260102.signed", '{"by": "finance"}')).toBe(200);
  await endsAs(run, "complete");
  expect(await get(`${run}/nodes/a/output`)).toEqual({ by: "finance" });
  expect((await project.freshet("state get shop.ok day/20260102.signed")).stdout).toContain("finance");
});

test("secrets stay masked, in a key that is waited for too, and no route shows a command", async () => {
  const secret = "hunter2hunter2";
  const nodes = [
    sh("a", 'echo "with $API_TOKEN" >&2; exit 1 # my_own_command'),
    { name: "b", operator: "state_key", params: { state: "shop.ok", key: "{{ env.API_TOKEN }}" } },
  ];
  const project = new Project(nodes, daily);
  project.env.API_TOKEN = secret;
  await project.freshet("publish graph.toml");
  const { call, post, reaches } = await serve(project);
  await post(run);
  await reaches(run, ({ nodes: [a, b] }) => a.state === "failed" && b.instance === "scheduled");
  const paths = [
    "/attention",
    "/graphs/g",
    run,
    `${run}/nodes/b`,
    ...["", "/logs", "/logs/text", "/logs/search?q=with", "/history"].map((rest) => `${run}/nodes/a${rest}`),
  ];
  const all = (await Promise.all(paths.map((path) => call("GET", path)))).map(({ text }) => text).join();
  expect([all.includes("with ***"), all.includes(secret), all.includes("my_own_command")]).toEqual([
    true,
    false,
    false,
  ]);
});

test("a failure is summarized by its log's last line, and a run under another key does not hide it", async () => {
  const { get, post, endsAs } = await published(
    [sh("a", "test {{ partition }} = trial || { seq 300 >&2; echo KeyError >&2; exit 1; }")],
    daily,
  );
  await Promise.all([post(run), post("/graphs/g/runs/trial")]);
  await Promise.all([endsAs(run, "failed"), endsAs("/graphs/g/runs/trial", "complete")]);
  expect((await get("/attention")).items[0].message).toBe("exit status 1: KeyError");
  expect((await get("/graphs/g")).latest).toEqual({ partition: "20260102", state: "failed" });
  expect((await post("/graphs/g/runs/20260105/nodes/a/mark", { dry_run: true })).marked).toEqual(["a"]);
});

test("wrong requests get problems that say how to fix them", async () => {
  const { call, post, endsAs } = await published(chain, daily);
  await post(run);
  await endsAs(run, "failed");
  for (const [line, body, status, detail] of [
    ["GET /graphs/gg", undefined, 404, 'did you mean "g"'],
    ["GET /graphs/g.*/runs", undefined, 404, "has no graph"],
    ["GET /graphs/%E0%A4%A/runs/x", undefined, 404, "has no graph"],
    ["GET /graphs/g/runs/20260103", undefined, 404, "its newest are 20260102"],
    ["GET /graphs/g/runs/2026-13-01", undefined, 400, "not a real time"],
    [`GET ${run}/nodes/raw`, undefined, 404, 'produced by the node "a"'],
    [`GET ${run}/nodes/b/output`, undefined, 404, "it ended as failed"],
    [`GET ${run}/nodes/b/logs?attempt=9`, undefined, 404, "no attempt 9"],
    ["GET /assets/rew", undefined, 404, 'did you mean "raw"'],
    ["GET /requests?limit=1001", undefined, 400, '"limit" in the query'],
    ["GET /requests?cursor=*", undefined, 400, '"cursor" in the query'],
    ["GET /requests?limt=1", undefined, 400, 'did you mean "limit"'],
    [`GET /graphs/g/grid?partitions=${Array(1001).fill("x")}`, undefined, 400, "up to 1000 partitions"],
    ["GET /nothing", undefined, 404, "openapi.json lists them"],
    ["DELETE /graphs/g", undefined, 405, "accepts only GET"],
    [`POST ${run}/nodes/b/rerun`, { dryrun: true }, 400, 'did you mean "dry_run"'],
    [`POST ${run}/nodes/b/rerun?dry_run=true`, undefined, 400, "the query cannot have"],
    [`POST ${run}/cancel`, { force: true }, 400, "cannot have"],
    [`POST ${run}/nodes/z/rerun`, undefined, 404, "has no node"],
    [`POST ${run}`, { command: "true" }, 400, 'cannot have "command"'],
    [`POST ${run}`, "{", 400, "not JSON"],
    [`POST ${run}`, "[".repeat(100_000), 400, "not JSON"],
    [`POST ${run}`, " ".repeat(1024 * 1024), 413, "past the limit"],
    ["POST /graphs/gg/runs/latest", undefined, 404, "not published"],
    ["POST /graphs/g/backfills", { from: "2026-01" }, 400, '"to" in the body'],
    ["POST /graphs/g/backfills", { from: "2026-02", to: "2026-01" }, 400, "is after"],
    ["POST /graphs/g/pause", undefined, 409, "no schedule"],
    ["POST /backfills/nope/cancel", undefined, 404, "no backfill"],
  ]) {
    const answer = await call(...line.split(" "), { body });
    expect([line, answer.status, answer.headers["content-type"], answer.body.detail]).toEqual([
      line,
      status,
      "application/problem+json",
      expect.stringContaining(detail),
    ]);
  }
  const chunked = await call("POST", run, {
    body: " ".repeat(1024 * 1024),
    headers: { "transfer-encoding": "chunked" },
  });
  expect(chunked.status).toBe(413);
});

test("the OpenAPI document is valid", async () => {
  const { get } = await serve(new Project());
  const document = await get("/openapi.json");
  expect(
    document.paths["/graphs/{graph}/backfills"].post.requestBody.content["application/json"].schema.required,
  ).toEqual(["from", "to"]);
  expect(await validate(document)).toMatchObject({ valid: true });
});

test("a preview takes no asset back that a later definition has freed", async () => {
  const project = new Project([sh("a", "true", { produces: "x" })]);
  await project.freshet("publish graph.toml");
  await project.run();
  project.graph([sh("a", "true")]);
  await project.freshet("publish graph.toml");
  const { post } = await serve(project, "", { command: "web" });
  for (const verb of ["rerun", "mark"]) await post(`/graphs/g/runs/none/nodes/a/${verb}`, { dry_run: true });
  expect(await project.records("freshet/owners")).toEqual({});
});

test.runIf(onFolder())(
  "a definition that is lost does not break the lists, and its trigger acts once it is published again",
  async () => {
    const project = new Project([sh("a", "true", { produces: "x" })]);
    project.graph([sh("b", "true", { produces: "y", consumes: ["x"] })], { name: "h", trigger: "sources" }, "h.toml");
    project.write("h.toml", `${project.read("h.toml")}\n[[source]]\nasset = "x"`);
    const [, { definition }] = await project.json("publish graph.toml h.toml");
    const db = new Database(project.path("store/freshet.db"));
    db.prepare("DELETE FROM blobs WHERE name = ?").run(`definitions/${definition}`);
    db.close();
    const { daemon, get, post, endsAs } = await serve(project);
    await daemon.logs("firing_failed");
    expect([(await get("/assets")).items.length, (await get("/pools")).items.length]).toEqual([1, 1]);
    await project.freshet("publish h.toml");
    await post("/graphs/g/runs/none");
    await endsAs("/graphs/h/runs/none", "complete");
  },
);
