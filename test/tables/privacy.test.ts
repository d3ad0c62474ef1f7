// @module-tag slow
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { sql } from "../sql/support.js";
import { Project, sh, until } from "../support/project.js";
import { createToken, serve } from "../support/web.js";

test("only operators see a table's values, and nobody sees a secret among them", async () => {
  const secret = "hunter2-0123456789abcdef";
  const received: string[] = [];
  const server = createServer(async (request, response) => {
    received.push(await text(request));
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const check = (name, rest) => ({
    name,
    checks: "people",
    operator: "sql",
    params: { query: "from people" },
    ...rest,
  });
  const project = new Project([
    sql("people", "from 'people.csv'"),
    sql("open", "from 'people.csv'"),
    check("stops", {}),
    check("warns", { severity: "warn" }),
    sh("tell", "echo {{ run.summary }} > told", { after: ["stops"], trigger_rule: "all_done" }),
  ]);
  project.write("graph.toml", `${project.read("graph.toml")}\n[[alert]]\nurl = "${url}"\n`);
  project.write("people.csv", `name,note\nAdalbert,${secret}\nAdalbert,${"x ".repeat(95)}${secret}\n`);
  // A table that holds a secret is refused, so these are made before the value is one.
  expect(await project.run("--only people --only open")).toMatchObject({ exit: 0 });
  project.write(".env", `DB_PASSWORD=${secret}\n`);
  project.env.OPENLINEAGE_URL = url;
  expect(await project.freshet("publish graph.toml")).toMatchObject({ exit: 0 });
  const viewer = await createToken(project, "wall");
  const site = await serve(project, "", { token: await createToken(project, "me --role operator") });
  await project.freshet("start g none");
  await until(() => received.some((body) => body.includes("stops") && !body.includes("eventType")));
  await until(() => received.some((body) => body.includes('"FAIL"') && body.includes("the check found")));

  const seen = [...received, project.read("told"), site.daemon.stdout + site.daemon.stderr];
  const places = { graph: "g", partition: "none", node: "stops", asset: "people" };
  const [{ paths }, shown] = [await site.get("/openapi.json"), [] as string[]];
  for (const [pattern, { get }] of Object.entries<{ get?: object }>(paths)) {
    const path = pattern.replace(/^\/api\/v\d/, "").replace(/\{(\w+)\}/g, (_, name) => places[name] ?? "x");
    if (!get || path === "/events") continue;
    seen.push(JSON.stringify((await site.call("GET", path, { token: viewer })).body));
    shown.push(JSON.stringify((await site.call("GET", path)).body));
  }
  expect(seen.filter((each) => /Adalbert|hunter/.test(each))).toEqual([]);
  expect(seen.join()).toMatch("the check found 2 rows");
  expect(shown.join()).toMatch("Adalbert  ***");

  const [rows, statistics] = [
    await site.get("/assets/open/table/rows"),
    await site.get("/assets/open/table/statistics"),
  ];
  expect(rows.rows.map(([, note]) => note)).toEqual(["***", `${"x ".repeat(95)}***`]);
  expect(statistics.columns[1]).toMatchObject({ min: "***", max: `${"x ".repeat(95)}***` });
  expect(shown.join()).not.toMatch("hunter");
});
