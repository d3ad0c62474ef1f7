// Plants secrets in many shapes, and searches all that freshet stores, prints and sends.
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project, ran, Script, sh, until } from "../support/project.js";
import { httpServer } from "../support/servers.js";

/** Each holds `ZqXj` and a digit, which nothing else does. */
const planted = /ZqXj\d/;
const lines = ["MIIEvZqXj1BADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cK", "ZqXj2w=="];
const variables = {
  DATABASE_URL: "postgres://app:ZqXj3%40x9@127.0.0.1/shop",
  WAREHOUSE: "Server=db;Uid=app;Pwd={ZqXj4;x}",
  DB_PASS: String.raw`ZqXj5"'\ $(touch ran)`,
  MYSQL_PWD: "ZqXj6ab",
  APIKEY: "ZqXj7kQp0Lm7RtV3yBn5DhT2",
  SECRET_KEY_BASE: "ZqXj8/9f+3c1d0e7b6a5==",
  PRIVATE_KEY: ["-----BEGIN PRIVATE KEY-----", ...lines, "-----END PRIVATE KEY-----\n"].join("\n"),
  PIN: "ZqXj9",
};
const names = JSON.stringify(Object.keys(variables));

const script = `
const mine = () => Object.fromEntries([...${names}, "DOTENV_TOKEN"].map((name) => [name, process.env[name]]));
process.env.DOTENV_TOKEN = fs.readFileSync(".env", "utf8").split("=")[1].trim();
console.log("loading", mine());
export default graph({ name: "g", secrets: ["PIN"] })
  .alert({ url: "{{ env.ALERTS }}", format: "json" })
  .task("logs", ({ log }) => {
    log(mine(), JSON.stringify(mine()), new URL(process.env.DATABASE_URL), Buffer.from(process.env.APIKEY));
    console.error("%o %j", new Map(Object.entries(mine())), mine());
    console.table([mine()]);
    for (const character of process.env.APIKEY) process.stdout.write(character);
  })
  .task("throws", () => {
    throw Object.assign(new Error(JSON.stringify(mine()), { cause: new Error(process.env.PRIVATE_KEY) }), mine());
  })
  .task("parses", () => JSON.parse(process.env.APIKEY))
  .task("skips", ({ skip }) => skip(\`no data at \${process.env.DATABASE_URL}\`))
  .task("returns", () => ({ request: \`/orders?key=\${encodeURIComponent(process.env.SECRET_KEY_BASE)}\` }))
  .task("prints", shell({ command: 'env >&2; . ./.env; echo "$DOTENV_TOKEN" >&2; set -x; : {{ env.DB_PASS }} "$PIN"; exit 1' }))
  .task("python", shell({ command: 'python3 -c "import os; raise Exception(dict(os.environ))"' }))
  .task("stdout", shell({ command: 'echo "$PRIVATE_KEY"' }))
  .task("calls", http({ url: "{{ env.ENDPOINT }}", headers: { Authorization: "Bearer {{ env.LOGIN }}" } }));
import { http } from "freshet";`;

test("no secret is in what freshet stores, prints or sends", async () => {
  const receiver = await httpServer(({ url, headers }) =>
    url.startsWith("/api") ? [201] : url.startsWith("/in") ? [200] : [404, `no ${url} for ${headers.authorization}`],
  );
  const project = new Script(script);
  project.write(".env", "DOTENV_TOKEN=ZqXj0-from-a-file\n");
  Object.assign(project.env, variables, {
    ALERTS: `${receiver.url}/in/ZqXj1-topic`,
    ENDPOINT: `${receiver.url}/hooks/ZqXj2x8Lm7RtV3yBn5DhT2`,
    LOGIN: "ZqXj4login",
    OPENLINEAGE_URL: receiver.url,
  });
  const seen = {};
  const note = (line, { stdout, stderr }) => {
    seen[line] = stdout + stderr;
  };
  note("publish", await project.freshet("publish graph.ts"));
  const token = (await project.freshet("token create tester")).stdout.trim();
  const daemon = await startDaemon(project, "", { ready: "listening" });
  await project.freshet("start g none");
  await daemon.logs("alert_sent");
  await until(() => receiver.requests.some(({ body }) => body.includes('"FAIL"') && body.includes('"DAG"')));

  const nodes = await project.nodes();
  expect(Object.keys(nodes).filter((name) => nodes[name].state !== "failed")).toEqual(["logs", "skips"]);
  expect(nodes.returns.error).toContain("holds the secret SECRET_KEY_BASE");
  expect(nodes.calls.error).toContain(`GET ${receiver.url}/***: status 404`);
  const commands = ["status g none", "why g none", "history g none --json", "records", "backup all.backup"];
  for (const line of commands) note(line, await project.freshet(line));
  const { url } = daemon.events("listening")[0];
  for (const name of Object.keys(nodes)) {
    note(`logs of ${name}`, await project.freshet(`logs g none ${name}`));
    for (const part of ["", "/logs/text"]) {
      const answer = await fetch(`${url.replace(/\/$/, "")}/api/v1/graphs/g/runs/none/nodes/${name}${part}`, {
        headers: { authorization: `Bearer ${token}` },
      });
      expect(answer.status).toBe(200);
      seen[`the API on ${name}${part}`] = await answer.text();
    }
  }
  note("daemon", await daemon.stop("SIGTERM"));
  note("run", await project.run("--retry-failed"));
  seen.store = project.storedBytes();
  seen.backup = gunzipSync(readFileSync(project.path("all.backup"))).toString("latin1");
  seen.sent = receiver.requests.map(({ body }) => body).join("\n");

  expect(seen["logs of logs"]).toContain("password: '***'");
  expect(seen["logs of prints"]).toContain("DATABASE_URL=postgres://app:***@127.0.0.1/shop");
  expect(seen.publish).toContain("PIN: '***'");
  const leaks = Object.entries(seen).flatMap(([place, text]) => {
    const at = text.search(planted);
    return at === -1 ? [] : `${place}: ${text.slice(Math.max(0, at - 60), at + 30)}`;
  });
  expect(leaks).toEqual([]);
  expect(project.has("ran")).toBe(false);
});

test("a variable in a command arrives as text, and is in neither the process list nor its programs' variables", async () => {
  const value = "a  b $(touch ran) `x` \\ '\"";
  const args = "ps -ww -o args= -p $$ >> args; env | grep -i '^freshet_\\(value\\|command\\)' >> args";
  const { project, exit } = await ran(
    [
      sh("word", `printf '%s\\n' {{ env.TEXT }} > word; ${args}; true`),
      sh("document", `cat > document <<'E'\n{{ env.TEXT }}\nE\n${args}; true`),
      sh("raw", `printf '[%s]' {{ env.FLAGS | raw }} > raw; ${args}; true`),
    ],
    { env: { TEXT: value, FLAGS: "-touch -y" } },
  );
  expect([exit, ...["word", "document", "raw"].map(project.read)]).toEqual([
    0,
    `${value}\n`,
    `${value}\n`,
    "[-touch][-y]",
  ]);
  expect(project.lines("args")).toEqual(Array(3).fill(expect.stringMatching(/^sh -c (?!.*touch)/)));
});

test("ordinary values break no pipeline, and the graph can say that a variable is no secret", async () => {
  const says = `echo "postgres is sorted by $SORT_KEY" >&2; printf '["%s", "%s", "%s"]' "$SORT_KEY" "$DATABASE_URL" "$MAP_KEY"`;
  const project = new Project([sh("a", says)]);
  const url = "postgres://postgres:postgres@db/postgres";
  Object.assign(project.env, { SORT_KEY: "customer_id", DATABASE_URL: url, MAP_KEY: "pk.eyJ1IjoiYWRhIn0x9" });
  expect((await project.run()).stdout).toContain('If MAP_KEY is no secret, give the graph secrets = ["!MAP_KEY"]');
  project.graph([sh("a", says)], { secrets: ["!MAP_KEY"] });
  expect((await project.run("--stale")).exit).toBe(0);
  expect(JSON.parse(await project.output("a"))).toEqual(["customer_id", url, project.env.MAP_KEY]);
  expect((await project.freshet("logs g none a")).stdout).toBe("postgres is sorted by customer_id\n");
});

test("a secret is refused as a variable of a run, and as the output of a mark", async () => {
  const project = new Project([sh("a", "true")]);
  project.write(project.file, `${project.read(project.file)}\n[vars]\nlogin = ""\n`);
  const secret = variables.APIKEY;
  project.env.API_TOKEN = secret;
  await project.freshet("publish graph.toml");
  for (const line of [
    `run graph.toml --var login=${secret}`,
    `start g none --var login=${secret}`,
    `mark g none a --output "${secret}"`,
  ])
    expect((await project.freshet(line)).stderr).toContain("holds the secret API_TOKEN");
  expect(project.storedBytes()).not.toContain(secret);
});

test("what a script puts into its own environment is secret too", async () => {
  const project = new Script(`
    process.loadEnvFile("settings/live");
    export default graph({ name: "g", secrets: ["PIN"] })
      .task("loaded", ({ log }) => { log(process.env.PIN); return process.env.PIN; })
      .task("set", () => { process.env.API_TOKEN = ["ZqXj", 2, "token"].join(""); throw new Error(process.env.API_TOKEN); })
      .task("program", { cwd: "jobs/daily" }, shell({ command: '. ../.env; echo "$DB_PASS" >&2' }));`);
  project.write("settings/live", "PIN=ZqXj1\n");
  project.write("jobs/.env", "DB_PASS=ZqXj3word\n");
  project.write("jobs/daily/job.sh");
  const { stdout } = await project.run();
  expect(stdout).toContain("its output holds the secret PIN");
  expect([await project.log("loaded"), await project.log("program")]).toEqual(["***\n", "***\n"]);
  expect(stdout + project.storedBytes()).not.toMatch(planted);
});

test("publish refuses an alert's webhook from process.env, and a file of secrets that only a pattern names", async () => {
  const script = new Script(
    `export default graph({ name: "g" }).task("a", () => 1).alert({ url: process.env.SLACK_WEBHOOK_URL });`,
  );
  script.env.SLACK_WEBHOOK_URL = "http://127.0.0.1:1/services/ZqXj1x8Lm7RtV3yBn5DhT2";
  expect((await script.freshet("publish graph.ts")).stderr).toContain(
    "alert 1: it holds the value of SLACK_WEBHOOK_URL",
  );

  const project = new Project([sh("a", "true")], { files: ["**/*.env"] });
  project.write("plain.env", "REGION=west\nDB_PASSWORD=$OTHER\n");
  project.write("prod.env", "DB_PASSWORD='ZqXj2word'\n");
  expect((await project.freshet("publish graph.toml")).stderr).toContain(
    "prod.env, which holds the secret DB_PASSWORD",
  );
  project.graph([sh("a", "true")], { files: ["**/*.env", "prod.env"] });
  expect((await project.freshet("publish graph.toml")).exit).toBe(0);
});

test("a short secret is refused in an output unless it may be data, and so is a secret in a table", async () => {
  const project = new Script(`import { table } from "freshet";
    const { DB_PASSWORD, SMTP_PASSWORD, API_TOKEN } = process.env;
    export default graph({ name: "g" })
      .asset("short", () => ({ login: DB_PASSWORD }))
      .asset("named", () => ({ SMTP_PASSWORD }))
      .asset("weather", () => ["sunshine", "xhunter2"])
      .asset("nested", () => table([{ id: 1, calls: [{ url: "/a" }] }, { id: 2, calls: [{ url: "/a?t=" + encodeURIComponent(API_TOKEN) }] }]))
      .sql("word", "select 1 as id, 'as hunter' || '2.' as \\"a b\\"")
      .sql("clean", "select 'sunshine' as sky, 'xhunter2' as name");`);
  const env = { DB_PASSWORD: "hunter2", SMTP_PASSWORD: "sunshine", API_TOKEN: "ZqXj1(a+b)/9f3c1d0e7b6a5" };
  await project.run("", { env });
  const errors = Object.entries(await project.nodes()).map(([name, { error }]) => [name, error?.split(";")[0]]);
  expect(Object.fromEntries(errors)).toEqual({
    short: "its output holds the secret DB_PASSWORD",
    named: "its output holds the secret SMTP_PASSWORD",
    weather: undefined,
    nested: 'the column "calls" of its table holds the secret API_TOKEN',
    word: 'the column "a b" of its table holds the secret DB_PASSWORD',
    clean: undefined,
  });
  expect(JSON.parse((await project.freshet("tables --json")).stdout).files).toBe(1);
});
