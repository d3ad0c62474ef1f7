import { once } from "node:events";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { ran, sh } from "../support/project.js";
import { freePort, httpServer } from "../support/servers.js";

const http = (name, url, params, rest) => ({
  name,
  operator: "http",
  retries: 1,
  retry_delay: "1ms",
  ...rest,
  params: { url, ...params },
});

test("only 5xx, 429, timeouts and failed connections are retried", async () => {
  const { url } = await httpServer((request) =>
    request.url === "/hang" ? undefined : [Number(request.url.slice(1)), `${"x".repeat(600)}end`],
  );
  const { nodes } = await ran([
    ...[503, 429, 408, 404, 304].map((status) => http(`s${status}`, `${url}/${status}`)),
    http("hang", `${url}/hang`, { timeout: "1s" }),
    http("refused", `http://127.0.0.1:${await freePort()}/`),
    http("malformed", "example.com/no/scheme"),
    http("header", `${url}/200`, { headers: { "bad name": "x" } }),
  ]);
  const attempts = Object.fromEntries(
    Object.values(nodes).map(({ node, state, attempts }) => [node, state === "failed" && attempts]),
  );
  expect(attempts).toEqual({
    s503: 2,
    s429: 2,
    s408: 1,
    s404: 1,
    s304: 1,
    hang: 2,
    refused: 2,
    malformed: 1,
    header: 1,
  });
  expect(nodes.s503.error).toBe(`GET ${url}/503: status 503: ${"x".repeat(509)}end`);
  expect(nodes.refused.error).toContain("ECONNREFUSED");
});

test("it sends the method as written, and adds Accept but no Content-Type or User-Agent", async () => {
  let head = "";
  const server = createServer((socket) =>
    socket
      .on("error", () => {})
      .once("data", (bytes) => {
        head = bytes.toString();
        socket.end("HTTP/1.1 200 OK\r\nContent-Length: 22\r\n\r\n[12345678901234567890]");
      }),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const { project } = await ran([
    http("a", `http://127.0.0.1:${server.address().port}/`, { method: "post", body: "x", headers: { A: "é€" } }),
  ]);
  expect(head).toMatch(/^post \/ HTTP\/1.1\r\n/);
  expect(head).toMatch(/^A: é€\r\naccept: \*\/\*\r$/m);
  expect(head).not.toMatch(/content-type|user-agent/i);
  expect(await project.output("a")).toBe('{"body":[12345678901234567890],"status":200}');
});

test("it follows ten redirects, turns a POST into a GET unless told to keep it, and keeps credentials at home", async () => {
  const away = await httpServer(() => [200, "away"]);
  const home = await httpServer(({ url }) => {
    const [, kind, number] = url.split("/");
    if (kind === "hops") return number === "0" ? [200, ""] : [302, "", { location: `/hops/${number - 1}` }];
    return [Number(number), "", { location: `${away.url}/${number}` }];
  });
  const post = { method: "POST", body: "data", headers: { Authorization: "Bearer x", "X-Key": "{{ env.API_KEY }}" } };
  const { nodes } = await ran(
    [
      ...[302, 307].map((status) => http(`s${status}`, `${home.url}/status/${status}`, post)),
      ...[10, 11].map((hops) => http(`hops${hops}`, `${home.url}/hops/${hops}`)),
    ],
    { env: { API_KEY: "0123456789" } },
  );
  const arrived = away.requests.map(({ url, method, body, headers }) => [
    url,
    method,
    body,
    headers.authorization ?? headers["x-key"],
  ]);
  expect(arrived.sort()).toEqual([
    ["/302", "GET", "", undefined],
    ["/307", "POST", "data", undefined],
  ]);
  expect([nodes.hops10.state, nodes.hops11.error]).toEqual([
    "succeeded",
    expect.stringContaining("more than 10 times"),
  ]);
});

test("values stay text in the path, the query and a JSON body, and cannot break a header", async () => {
  const { url, requests } = await httpServer(() => [204]);
  const after = { after: ["v"] };
  const { nodes } = await ran([
    sh("v", `printf %s '"a b/c?d&e=\\"f\\n"'`),
    http(
      "a",
      `${url}/{{ upstream.v }}?q={{ upstream.v }}`,
      { method: "POST", body: '{"text": "{{ upstream.v }}"}' },
      after,
    ),
    http("header", url, { headers: { A: "{{ upstream.v }}" } }, after),
  ]);
  expect(requests).toMatchObject([
    { url: "/a%20b/c%3Fd%26e%3D%22f%0A?q=a%20b%2Fc%3Fd%26e%3D%22f%0A", body: '{"text": "a b/c?d&e=\\"f\\n"}' },
  ]);
  expect(nodes.header.error).toBe('the header "A" would hold a line break');
});

test("secrets in a URL are sent, and masked in the error", async () => {
  const { url, requests } = await httpServer((request) => [401, request.url]);
  const withUser = url.replace("//", "//me:p%40ss@");
  const { nodes } = await ran([http("a", `${withUser}/?key={{ env.API_KEY }}`)], { env: { API_KEY: "0123456789" } });
  expect(requests).toMatchObject([{ url: "/?key=0123456789", headers: { authorization: `Basic ${btoa("me:p@ss")}` } }]);
  expect(nodes.a.error).toMatch(/^GET http:\/\/me:\*\*\*@[\d.:]+\/\?key=\*\*\*: status 401: \/\?key=\*\*\*\n/);
});

test("it honours the proxy variables", async () => {
  const [proxy, direct, proxied] = [
    await httpServer(() => [204]),
    await httpServer(() => [204]),
    await httpServer(() => [500]),
  ];
  const env = { HTTP_PROXY: proxy.url, NO_PROXY: new URL(direct.url).host };
  const { exit } = await ran([http("a", `${proxied.url}/x`), http("b", `${direct.url}/y`)], { env });
  expect([exit, proxy.requests.map(({ url }) => url), direct.requests.length]).toEqual([0, [`${proxied.url}/x`], 1]);
});
