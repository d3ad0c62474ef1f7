// The clouds against local stand-ins, for what emulators do not check. Those are in test/long/clouds.test.ts.
// @module-tag slow
import { generateKeyPairSync, verify } from "node:crypto";
import { expect, test } from "vitest";
import { Project } from "../support/project.js";
import { absent, cloudsAt, cloudUrls, lookAt, objectAnswer } from "../support/sensors.js";
import { httpServer } from "../support/servers.js";

const json = (status, value) => [status, JSON.stringify(value), { "content-type": "application/json" }];
const object = json(200, { size: "7", updated: "2026-09-15T02:00:00.123Z" });
const failed = (attempts, text) => ({ attempts, error: expect.stringContaining(text) });

test("a Google service account signs its requests, and each kind of answer has its meaning", async () => {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const answers = {
    "in%2Fa%20b%2B.csv": object,
    "in%2F": object,
    denied: json(403, { error: { message: "no access" } }),
    busy: [503, "<html>"],
    portal: [200, "<html>"],
  };
  const { url, requests } = await httpServer(
    ({ url }) => answers[url.replace("/storage/v1/b/my_lake/o/", "")] ?? json(404, {}),
  );
  const project = new Project();
  const private_key = privateKey.export({ type: "pkcs8", format: "pem" });
  project.write("key.json", JSON.stringify({ type: "service_account", client_email: "a@b.test", private_key }));
  const names = { found: "in/a b+.csv", folder: "in/", gone: "x", denied: "denied", busy: "busy", portal: "portal" };
  const urls = Object.fromEntries(Object.entries(names).map(([node, name]) => [node, `gs://my_lake/${name}`]));
  const env = {
    CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE: `${url}/storage/v1/`,
    GOOGLE_APPLICATION_CREDENTIALS: project.path("key.json"),
  };
  expect(await lookAt({ ...urls, bare: "gs://my_lake" }, env, project)).toMatchObject({
    found: { output: { last_modified: "2026-09-15T02:00:00Z", size: 7, url: "gs://my_lake/in/a b+.csv" } },
    folder: absent,
    gone: absent,
    denied: failed(2, "status 403 (no access); check the credentials"),
    busy: failed(2, "status 503"),
    portal: failed(2, "is not Cloud Storage's"),
    bare: failed(1, "as in gs://bucket/name"),
  });
  const [header, claims, signature] = requests[0].headers.authorization.replace("Bearer ", "").split(".");
  expect(verify("sha256", Buffer.from(`${header}.${claims}`), publicKey, Buffer.from(signature, "base64url"))).toBe(
    true,
  );
  expect(JSON.parse(Buffer.from(claims, "base64url"))).toMatchObject({
    iss: "a@b.test",
    scope: expect.stringContaining("devstorage.read_only"),
  });
});

test("a federated Google identity exchanges its token once for several polls", async () => {
  const { url, requests } = await httpServer(({ url }) =>
    url === "/token" ? json(200, { access_token: "exchanged", expires_in: 3600 }) : object,
  );
  const project = new Project();
  project.write("subject", "from-the-ci");
  const account = {
    type: "external_account",
    audience: "pool",
    subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
    token_url: `${url}/token`,
    credential_source: { file: project.path("subject") },
  };
  project.write(".config/gcloud/application_default_credentials.json", JSON.stringify(account));
  await lookAt({ a: "gs://lake/a", b: "gs://lake/b" }, { CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE: url }, project);
  expect(requests.map(({ body, headers }) => headers.authorization ?? body)).toEqual([
    expect.stringContaining("subject_token=from-the-ci"),
    "Bearer exchanged",
    "Bearer exchanged",
  ]);
});

test("on Azure a folder and an unfinished copy are absent, and a refusal gives its code", async () => {
  const blob = { "last-modified": "Tue, 15 Sep 2026 02:00:00 GMT", "content-length": "7" };
  const answers = {
    found: [200, "", blob],
    folder: [200, "", { ...blob, "x-ms-meta-hdi_isfolder": "true" }],
    copying: [200, "", { ...blob, "x-ms-copy-status": "pending" }],
    denied: [403, "", { "x-ms-error-code": "AuthorizationFailure" }],
    busy: [503],
  };
  const { url } = await httpServer(({ url }) => answers[/^\/acme\/lake\/(\w+)\?sig=s$/.exec(url)[1]]);
  const env = {
    AZURE_STORAGE_ACCOUNT: "acme",
    AZURE_STORAGE_ENDPOINT: `${url}/acme`,
    AZURE_STORAGE_SAS_TOKEN: "?sig=s",
  };
  const urls = Object.fromEntries(Object.keys(answers).map((name) => [name, `az://lake/${name}`]));
  expect(await lookAt(urls, env)).toMatchObject({
    found: { output: { last_modified: "2026-09-15T02:00:00Z", size: 7 } },
    folder: absent,
    copying: absent,
    denied: failed(2, "status 403 (AuthorizationFailure); check the credentials"),
    busy: failed(2, "status 503"),
  });
});

test("settings that cannot work are named, and no key is quoted", async () => {
  const { url, requests } = await httpServer(() => [500]);
  const urls = { gs: "gs://lake/a", az: "az://lake/a" };
  const endpoints = { CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE: url, AZURE_STORAGE_ENDPOINT: url };
  expect(await lookAt(urls, { ...endpoints, GOOGLE_APPLICATION_CREDENTIALS: "gone.json" })).toMatchObject({
    gs: failed(2, "gone.json"),
    az: failed(1, "set AZURE_STORAGE_ACCOUNT"),
  });
  const broken = { GOOGLE_SERVICE_ACCOUNT_KEY: "hunter2", AZURE_STORAGE_CONNECTION_STRING: "hunter2" };
  const seen = await lookAt(urls, { ...endpoints, ...broken });
  expect(seen).toMatchObject({
    gs: failed(1, "GOOGLE_SERVICE_ACCOUNT_KEY is not JSON"),
    az: failed(1, "AZURE_STORAGE_CONNECTION_STRING is unusable"),
  });
  expect(JSON.stringify(seen)).not.toContain("hunter2");
  expect(requests).toEqual([]);
});

test("a folder's marker is absent on every cloud, and an empty file is not", async () => {
  const { url } = await httpServer((request) =>
    objectAnswer(request, request.url.includes("typed") ? "application/x-directory" : "text/csv"),
  );
  const seen = await lookAt(
    { ...cloudUrls("in/", "slash"), ...cloudUrls("typed"), ...cloudUrls("file") },
    cloudsAt(url),
  );
  for (const cloud of ["s3", "gs", "az"]) {
    expect(seen).toMatchObject({
      [`${cloud}_slash`]: absent,
      [`${cloud}_typed`]: absent,
      [`${cloud}_file`]: { output: { size: 0 } },
    });
  }
});

test("a wait outlasts 5xx, 429 and dropped connections without a retry, and ends at a refusal", async () => {
  const asked = new Map();
  const { url } = await httpServer((request) => {
    const [problem] = /503|429|403|drop/.exec(request.url);
    const key = request.method + request.url;
    // More than a client tries within one poll.
    if (asked.set(key, (asked.get(key) ?? 0) + 1).get(key) > 3) return objectAnswer(request);
    return [Number(problem) || problem];
  });
  const urls = Object.assign({}, ...["503", "429", "403", "drop"].map((problem) => cloudUrls(problem)));
  const project = new Project(
    Object.entries(urls).map(([name, url]) => ({
      name,
      operator: "object_exists",
      params: { url, interval: "50ms", timeout: "1m" },
    })),
  );
  await project.run("--all --concurrency 12", { env: cloudsAt(url) });
  for (const { node, state, attempts } of Object.values(await project.nodes()))
    expect([node, state, attempts]).toEqual([node, node.endsWith("403") ? "failed" : "succeeded", 1]);
});
