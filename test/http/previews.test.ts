import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { awaitFile, Project, sh, until } from "../support/project.js";
import { createToken, serve } from "../support/web.js";

const run = "/graphs/g/runs/none";
const daily = { partition: "daily", start: "2026-01-01" };
const gate = (name, key = name) => ({ name, operator: "state_key", params: { state: "shop.ok", key } });
const changed = { status: 409, body: { detail: expect.stringContaining("has changed since the preview") } };

async function served(node, graph, { vars, ...options } = {}) {
  const project = new Project();
  project.write("graph.toml", stringify({ graph: { name: "g", ...graph }, vars, node }));
  expect(await project.freshet("publish graph.toml")).toMatchObject({ exit: 0 });
  const site = await serve(project, "", options);
  const look = (path, body) => site.post(path, { ...body, dry_run: true });
  const confirm = (path, { preview }, body) => site.call("POST", path, { body: { ...body, preview } });
  return { ...site, project, look, confirm };
}

test("a rerun lists new nodes and what still waits, and a mark is refused once the node has succeeded", async () => {
  const nodes = [
    sh("a", "test -e fixed && echo 7"),
    sh("b", "false"),
    sh("both", "true", { after: ["a", "b"] }),
    sh("page", "true", { after: ["both"], trigger_rule: "one_failed" }),
  ];
  const { project, post, endsAs, look, confirm } = await served(nodes);
  await post(run);
  await endsAs(run, "failed");
  const marking = await look(`${run}/nodes/a/mark`);
  expect(marking).toMatchObject({ marked: ["a"], unblocked: [], waiting: [{ node: "both", for: ["b"] }] });
  const early = await look(`${run}/nodes/a/rerun`, { latest: true });

  project.write("fixed");
  project.graph([...nodes, sh("new", "true"), sh("newer", "true", { after: ["a"] })]);
  await project.freshet("publish graph.toml");
  expect(await confirm(`${run}/nodes/a/rerun`, early, { latest: true })).toMatchObject(changed);
  const effect = await look(`${run}/nodes/a/rerun`, { latest: true });
  expect(effect).toMatchObject({ remade: ["a"], unblocked: ["new", "newer"], added: ["new", "newer"] });
  expect((await confirm(`${run}/nodes/a/rerun`, effect, { latest: true })).status).toBe(200);
  await endsAs(run, "failed");
  expect(await confirm(`${run}/nodes/a/rerun`, effect, { latest: true })).toMatchObject(changed);
  expect(await confirm(`${run}/nodes/a/mark`, marking)).toMatchObject(changed);
  expect(await project.output("a")).toBe("7");
});

test("an approval is given once, never after a cancel, and may be rejected", async () => {
  const nodes = [
    gate("one"),
    gate("two"),
    sh("send", "true", { after: ["one", "two"] }),
    sh("tell", "touch told", { after: ["two"], trigger_rule: "one_failed" }),
  ];
  const { project, post, get, call, reaches, endsAs, look, confirm } = await served(nodes);
  const waits = (...names) =>
    reaches(run, (body) => names.every((name) => body.nodes.find(({ node }) => node === name).approval));
  const [one, two] = [`${run}/nodes/one`, `${run}/nodes/two`];
  await post(run);
  await waits("one", "two");
  const effect = await look(`${one}/approve`);
  expect(effect).toMatchObject({ key: "one", unblocked: [], waiting: [{ node: "send", for: ["two"] }] });
  const both = await Promise.all([1, 2].map((value) => confirm(`${one}/approve`, effect, { value })));
  expect(both.map(({ status }) => status).sort()).toEqual([200, 409]);
  const token = await createToken(project, "other --role operator");
  expect((await call("POST", `${one}/approve`, { token })).body.detail).toMatch("already approved by owner (token)");
  expect((await call("POST", `${one}/reject`)).status).toBe(409);
  await reaches(run, (body) => body.nodes[0].state === "succeeded");
  expect(await project.output("one")).toBe(String(both.findIndex(({ status }) => status === 200) + 1));

  const late = await look(`${two}/approve`);
  await post(`${run}/cancel`);
  expect((await confirm(`${two}/approve`, late)).body.detail).toMatch("was cancelled by owner (token)");
  await post(`${two}/rerun`);
  await waits("two");
  expect((await look(`${two}/reject`)).unblocked).toEqual(["tell"]);
  expect(await project.freshet(["reject", "g", "none", "two", "--reason", "too low"])).toMatchObject({ exit: 0 });
  const failed = await endsAs(run, "failed");
  expect([failed.nodes[1].error, project.has("told")]).toEqual([
    expect.stringMatching(/^rejected by .+: too low$/),
    true,
  ]);
  expect((await project.freshet("approve g none two")).stderr).toMatch(/rejected by .*; rerun it to ask again/);
  await post(`${two}/rerun`);
  await waits("two");
  expect(await project.freshet("approve g none two --value 12345678901234567890")).toMatchObject({ exit: 0 });
  await endsAs(run, "complete");
  expect((await get("/requests?limit=1")).items[0].request).toMatchObject({
    kind: "approve",
    node: "two",
    key: "two",
    value: "12345678901234567890",
  });
});

test("a cancel, a pause and an accept are refused once they would do something else", async () => {
  const nodes = [sh("a", awaitFile("go")), sh("b", awaitFile("never"), { after: ["a"] })];
  const graph = { ...daily, schedule: "0 0 * * *" };
  const { project, post, get, look, confirm, endsAs } = await served(nodes, graph);
  const day = "/graphs/g/runs/20260102";
  const stops = (name) => until(async () => (await look(`${day}/cancel`)).stopped[0] === name);
  await post(day);
  await stops("a");
  const effect = await look(`${day}/cancel`);
  project.write("go");
  await stops("b");
  expect(await confirm(`${day}/cancel`, effect)).toMatchObject(changed);
  expect((await confirm(`${day}/cancel`, { preview: effect.preview_at_any_point })).status).toBe(200);
  await endsAs(day, "cancelled");

  const pausing = await look("/graphs/g/pause");
  await post("/graphs/g/pause");
  expect(await confirm("/graphs/g/pause", pausing)).toMatchObject(changed);
  expect(await look("/graphs/g/pause")).toMatchObject({ changes: false, paused_by: "owner (token)" });
  expect((await get("/graphs/g")).paused).toBe(true);

  const edit = async (command) => {
    project.graph(nodes.with(0, sh("a", command)), graph);
    await project.freshet("publish graph.toml");
    return look("/graphs/g/accept", { partition: "20260102" });
  };
  const [harmless, other] = [await edit("true # reworded"), await edit("echo other")];
  expect(await confirm("/graphs/g/accept", harmless, { partition: "20260102" })).toMatchObject(changed);
  expect((await confirm("/graphs/g/accept", other, { partition: "20260102" })).body.accepted).toBe(1);
});

test("a backfill is created once, names its settings, and says that no daemon is there", async () => {
  const options = { vars: { note: "" }, command: "web", env: { SHOP_PASSWORD: "Zq8vT3mK9xW2pL7r" } };
  const { project, post, get, call, look, confirm } = await served(
    [sh("a", "true")],
    { ...daily, keys: ["x", "y"] },
    options,
  );
  const path = "/graphs/g/backfills";
  await post("/graphs/g/runs/20260102=x", { vars: { note: "given" } });
  const asked = { from: "20260101", to: "20260102", all: true, keys: ["x"] };
  const plan = await look(path, asked);
  expect(plan).toMatchObject({
    served: false,
    var_groups: [
      { vars: { note: "" }, partitions: ["20260101=x"] },
      { vars: { note: "given" }, partitions: ["20260102=x"] },
    ],
  });
  const answers = await Promise.all([confirm(path, plan, asked), confirm(path, plan, asked), confirm(path, {}, asked)]);
  const { items } = await get("/backfills");
  expect(items).toMatchObject([{ all: true, keys: ["x"], key_count: 1 }]);
  expect(answers.map(({ body }) => body.backfill)).toEqual(Array(3).fill(items[0].backfill));
  const cancel = `/backfills/${items[0].backfill}/cancel`;
  expect(await confirm(cancel, plan)).toMatchObject(changed);
  expect((await confirm(cancel, await look(cancel))).status).toBe(200);
  expect(await confirm(path, plan, asked)).toMatchObject(changed);

  const vars = { note: "語".repeat(5000) };
  await post(path, { ...asked, vars });
  expect((await get("/requests?limit=1")).items[0].request).toMatchObject({ ...asked, vars });
  expect((await project.freshet("backfill list")).stdout).toMatch(/--all --key x --var \S*note=語/);
  await get(`/graphs/g/runs/20260102=x/plan?vars=${encodeURIComponent(JSON.stringify(vars))}`);
  const secret = { vars: { note: "Zq8vT3mK9xW2pL7r" } };
  for (const [route, body] of [
    [path, asked],
    ["/graphs/g/runs/20260103=x", {}],
  ])
    expect((await call("POST", route, { body: { ...body, ...secret } })).body.detail).toMatch(
      "variables are stored and shown",
    );
  const faultOf = async (body) => (await call("POST", path, { body })).body.detail;
  expect(await faultOf({ from: "20260103", to: "20260102" })).toBe('"from" 20260103 is after "to" 20260102');
  expect(await faultOf({ from: "20260102=x", to: "20260103" })).toMatch('choose keys with "keys"');
});
