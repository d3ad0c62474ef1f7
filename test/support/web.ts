// Starts a real server, with a client that validates each response against the OpenAPI document.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import Ajv from "ajv/dist/2020.js";
import { expect, onTestFinished } from "vitest";
import { startDaemon } from "./daemon.js";
import { until } from "./project.js";

/**
 * Sends a request, and returns the response stream. It uses Node's client, since `fetch` cannot set the Host header.
 */
export async function open(url, { method = "GET", body, token, headers } = {}) {
  const sent = request(url, {
    method,
    agent: false,
    headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers },
  });
  onTestFinished(() => void sent.destroy());
  sent.on("error", () => {}).end(typeof body === "object" ? JSON.stringify(body) : body);
  return (await once(sent, "response"))[0];
}

/** Sends a request, and returns the response's status, headers, text and parsed body. */
export async function ask(url, options) {
  const response = await open(url, options);
  const answer = { status: response.statusCode, headers: response.headers, text: await text(response) };
  return {
    ...answer,
    body: /json/.test(answer.headers["content-type"]) && answer.text ? JSON.parse(answer.text) : undefined,
  };
}

let described = null;

/** Returns validators for an OpenAPI document. They reject a field that the document does not name. */
function describe(document) {
  const closed = JSON.parse(JSON.stringify(document), (key, value) =>
    key !== "properties" && value?.properties ? { ...value, additionalProperties: false } : value,
  );
  const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(closed, "api");
  const check = (ref, value) => expect(ajv.validate(`api${ref}`, value) ? [] : ajv.errors).toEqual([]);
  const operationOf = (method, path) =>
    Object.entries(document.paths).find(([shape]) =>
      new RegExp(`^${shape.replace(/\{\w+\}/g, "[^/]+")}(\\?|$)`).test(path),
    )?.[1][method.toLowerCase()];
  return { check, operationOf };
}

/** The tokens that servers created, by origin. A test's browser signs in with them by itself. */
export const ownerTokens = new Map();

/** Returns the token that the project's first server created. */
export function ownerToken(project, daemon) {
  const [made] = daemon.events("token_made");
  if (made) project.ownerToken = readFileSync(made.file, "utf8").trim();
  return project.ownerToken;
}

/** Starts a daemon, or another command that serves the API, and returns a client for it. */
export async function serve(project, flags = "", { token: given, ...options } = {}) {
  const daemon = await startDaemon(
    project,
    flags,
    options.command === "web" ? { ready: "listening", ...options } : options,
  );
  const { url } = await daemon.logs("listening");
  const api = `${url}api/v1`;
  const token = given ?? ownerToken(project, daemon);
  ownerTokens.set(new URL(url).origin, given ? undefined : token);
  described ??= describe((await ask(`${api}/openapi.json`, { token })).body);

  async function call(method, path, more) {
    const answer = await ask(api + path, { method, token, ...more });
    const ref =
      answer.status === 200
        ? described.operationOf(method, path)?.responses[200].content["application/json"]?.schema.$ref
        : "#/components/schemas/Problem";
    if (ref) described.check(ref, answer.body);
    return answer;
  }
  async function must(method, path, body) {
    const answer = await call(method, path, { body });
    expect(answer.status, answer.text).toBe(200);
    return answer.body;
  }
  const get = (path) => must("GET", path);
  const reaches = (path, holds) =>
    until(async () => {
      const { status, body } = await call("GET", path);
      return status === 200 && holds(body) && body;
    });
  const endsAs = (run, state) => reaches(run, (body) => body.state === state);
  return {
    daemon,
    url,
    api,
    token,
    call,
    get,
    post: (path, body) => must("POST", path, body),
    reaches,
    endsAs,
    check: described.check,
  };
}

/** Opens the server's event stream. The result's `events` grows as they arrive. */
export async function eventStream(site, options) {
  const response = await open(`${site.api}/events`, { token: site.token, ...options });
  const stream = { response, events: [], isClosed: false };
  let rest = "";
  response.setEncoding("utf8").on("error", () => {});
  response.on("close", () => Object.assign(stream, { isClosed: true }));
  response.on("data", (chunk) => {
    const blocks = (rest + chunk).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const { event, id, data } = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/)));
      stream.events.push({ event, id, ...JSON.parse(data) });
      if (event === "change") site.check("#/components/schemas/Changes", JSON.parse(data));
    }
  });
  await until(() => stream.events.length > 0);
  return stream;
}

export const createToken = async (project, words) => (await project.freshet(`token create ${words}`)).stdout.trim();
