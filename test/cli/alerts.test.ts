import { expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project, Script, sh } from "../support/project.js";
import { freePort, httpServer } from "../support/servers.js";

const table = (format, url = "{{ env.HOOK }}") => `\n[[alert]]\nurl = "${url}"\nformat = "${format}"\n`;

function alerting(nodes, ...tables) {
  const project = new Project(nodes);
  project.write(project.file, project.read(project.file) + tables.join(""));
  return project;
}

test("a daemon posts the cause, the log's end and a link, as text, once the receiver accepts them", async () => {
  const hooks = await httpServer(({ url }) =>
    hooks.requests.filter((request) => request.url === url).length === 1
      ? [429, "", { "retry-after": "1" }]
      : [200, "ok"],
  );
  const says = String.raw`printf '\033[31m<!channel> *bold* <http://a.test|bank> %s\033[0m\n' "$API_TOKEN" >&2; exit 3`;
  const project = alerting(
    [sh("a", says)],
    table("slack", "{{ env.HOOK }}/slack"),
    table("json", "{{ env.HOOK }}/json"),
  );
  Object.assign(project.env, { HOOK: `${hooks.url}/s3cret`, API_TOKEN: "hunter2hunter2" });
  await project.freshet("publish graph.toml");
  await project.freshet("token create people");
  const daemon = await startDaemon(project, "--public-url https://page.test/freshet");
  await project.freshet("start g none");
  await daemon.logs("alert_sent", 2);

  const last = (format) => hooks.requests.findLast(({ url }) => url === `/s3cret/${format}`);
  const [line, link] = [
    "<!channel> *bold* <http://a.test|bank> ***",
    "https://page.test/freshet/graphs/g/runs/none/nodes/a",
  ];
  const json = JSON.parse(last("json").body);
  expect(json).toMatchObject({ event: "failed", graph: "g", partition: "none", node: "a", log: [line], link });
  expect(json.cause).toContain("exit status 3");
  expect(last("json").headers).toMatchObject({ "content-type": "application/json", "idempotency-key": json.id });

  const { text, blocks } = JSON.parse(last("slack").body);
  expect(text).toBe("g/none failed at a");
  expect(new Set(blocks.map(({ type }) => type))).toEqual(new Set(["rich_text"]));
  expect(blocks.slice(2).map(({ elements }) => elements)).toEqual([
    [{ type: "rich_text_preformatted", elements: [{ type: "text", text: line }] }],
    [{ type: "rich_text_section", elements: [{ type: "link", url: link, text: "Open in freshet" }] }],
  ]);
  expect(hooks.requests).toHaveLength(4);
  expect(JSON.stringify(await project.records("freshet/")) + daemon.stderr).not.toContain("s3cret");
});

test("alert test says of each alert whether it was sent, and shows no address", async () => {
  const hooks = await httpServer(({ url }) =>
    url === "/good" ? [200] : url === "/moved" ? [302] : [404, `no ${url} here`],
  );
  const urls = ["good", "s3cret", "moved"].map((path) => `${hooks.url}/${path}`);
  const closed = `127.0.0.1:${await freePort()}`;
  const tables = [...urls, `http://${closed}/s3cret`, "{{ env.UNSET }}", "{{ env.PATH }}"].map((url) =>
    table("slack", url),
  );
  const { exit, stdout } = await alerting([sh("a", "true")], ...tables).freshet("alert test graph.toml");
  const host = new URL(hooks.url).host;
  expect([
    exit,
    ...stdout
      .trimEnd()
      .split("\n")
      .map((line) => line.replace(/^g: alert \d \(slack\) was (not sent: )?/, "")),
  ]).toEqual([
    1,
    "sent",
    `${host} answered 404: no *** here`,
    `${host} answered 302: a redirect is not followed, so give the final address`,
    `${closed}: connect ECONNREFUSED ${closed}`,
    "the variable UNSET is not set; set it for the process that sends alerts",
    'with env.PATH filled in, its "url" does not start with http:// or https://',
  ]);
});

test("an invalid alert is reported at its position, in TOML and in a script", async () => {
  const toml = alerting(
    [sh("a", "true")],
    '\n[[alert]]\non = ["faild"]\nurl = "hooks.test"\n',
    table("teams", "{{ partition }}"),
  );
  const { stderr } = await toml.freshet("validate graph.toml");
  for (const words of [
    'did you mean "failed"?',
    "is not an http:// or https:// URL",
    "only env.NAME",
    'cannot be "teams"',
  ])
    expect(stderr).toContain(words);

  const script = new Script(
    'export default graph({ name: "g" })\n.task("a", () => 1)\n.alert({ url: "http://a.test" })\n.alert({ on: ["lat"], url: "http://a.test" });',
  );
  const [{ faults }] = await script.json(`validate ${script.file}`);
  expect(faults).toMatchObject([{ text: expect.stringContaining('on: ["lat"]'), hint: 'did you mean "late"?' }]);
});
