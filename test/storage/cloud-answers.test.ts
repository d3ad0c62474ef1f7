// @module-tag slow
// What the conditional calls make of each cloud's documented answers, which emulators do not all give.
import { generateKeyPairSync } from "node:crypto";
import { expect, onTestFinished, test, vi } from "vitest";
import { isTemporary } from "../../src/platform/clouds/client.js";
import { bucketAddress } from "../../src/storage/objects/address.js";
import { openBucket } from "../../src/storage/objects/open.js";
import { useVariables } from "../support/buckets.js";
import { Project } from "../support/project.js";
import { httpServer } from "../support/servers.js";

const never = new AbortController().signal;
const date = "Thu, 01 Jan 2026 00:00:07 GMT";

const clouds = {
  s3: {
    env: (url) => ({
      AWS_ENDPOINT_URL: url,
      AWS_REGION: "us-east-1",
      AWS_ACCESS_KEY_ID: "a",
      AWS_SECRET_ACCESS_KEY: "b",
    }),
    error: (status, code, headers) => [status, `<Error><Code>${code}</Code></Error>`, headers],
  },
  gs: {
    env: (url) => ({ STORAGE_EMULATOR_HOST: url }),
    error: (status, message) => [status, JSON.stringify({ error: { message } })],
  },
  az: {
    env: (url) => ({ AZURE_STORAGE_ACCOUNT: "acme", AZURE_STORAGE_ENDPOINT: `${url}/acme`, AZURE_STORAGE_KEY: "a2V5" }),
    error: (status, code) => [status, "", { "x-ms-error-code": code }],
  },
};

/** Returns the two calls on a server that answers with `server.next`. Each resolves to a kind, or describes its error. */
async function mocked(cloud, more = {}, url = `${cloud}://lake`) {
  const server = await httpServer(() => {
    const [status, body, headers] = server.next;
    return [status, body, { date: server.date ?? new Date().toUTCString(), ...headers }];
  });
  const env = { ...clouds[cloud].env(server.url), ...(typeof more === "function" ? more(server.url) : more) };
  useVariables(env);
  onTestFinished(() => void vi.unstubAllEnvs());
  const bucket = await openBucket(bucketAddress(url), env);
  const outcome = (call) => async (answer) => {
    server.next = answer;
    const before = server.requests.length;
    const result = await call().then(
      ({ kind, dateMs }) => (server.date && dateMs !== Date.parse(date) ? `${kind} without its date` : kind),
      (error) => `${isTemporary(error, false) ? "temporary" : "final"}: ${error.message}`,
    );
    expect(server.requests.length).toBe(before + 1);
    return result;
  };
  const read = outcome(() => bucket.read("k", "1", never));
  return { server, read, write: outcome(() => bucket.writeIf("k", Buffer.alloc(3_000_000), "1", never)) };
}

const answers = {
  s3: [
    ["read", 404, "NoSuchKey", /^missing$/],
    ["read", 404, "NoSuchBucket", /^final.*aws s3 mb/],
    ["read", 403, "AccessDenied", /^final.*s3:ListBucket/],
    ["read", 403, "InvalidAccessKeyId", /^final.*no such access key/],
    ["read", 403, "SignatureDoesNotMatch", /^final.*secret is not that/],
    ["read", 400, "InvalidBucketName", /^final.*bucket's name/],
    ["read", 400, "ExpiredToken", /^final.*have expired; renew/],
    ["write", 412, "PreconditionFailed", /^refused$/],
    ["write", 409, "ConditionalRequestConflict", /^refused$/],
    ["write", 404, "NoSuchKey", /^refused$/],
    ["write", 404, "NoSuchBucket", /^final.*aws s3 mb/],
    ["write", 501, "NotImplemented", /^final.*conditional writes/],
    ["write", 503, "SlowDown", /^temporary/],
    ["write", 400, "RequestTimeout", /^temporary/],
  ],
  gs: [
    ["read", 404, "No such object: lake/k", /^missing$/],
    ["read", 404, "The specified bucket does not exist.", /^final.*buckets create/],
    ["read", 403, "denied", /^final.*storage.objects.get/],
    ["write", 412, "At least one of the pre-conditions you specified did not hold.", /^refused$/],
    ["write", 412, "orgPolicyConstraintFailed", /^final/],
    ["write", 404, "The specified bucket does not exist.", /^final.*buckets create/],
    ["write", 404, "Not Found", /^final.*buckets create/],
    ["write", 429, "rateLimitExceeded", /^temporary/],
  ],
  az: [
    ["read", 404, "BlobNotFound", /^missing$/],
    ["read", 404, "ContainerNotFound", /^final.*container create/],
    ["read", 403, "AuthenticationFailed", /^final.*may have expired/],
    ["write", 412, "ConditionNotMet", /^refused$/],
    ["write", 409, "BlobAlreadyExists", /^refused$/],
    ["write", 404, "BlobNotFound", /^refused$/],
    ["write", 404, "ContainerNotFound", /^final.*container create/],
    ["write", 412, "LeaseIdMissing", /^final/],
    ["write", 409, "BlobImmutableDueToPolicy", /^final/],
    ["write", 503, "ServerBusy", /^temporary/],
  ],
};

test.each(Object.keys(clouds))("%s: each answer has its meaning and its date, from one request", async (cloud) => {
  const { server, ...calls } = await mocked(cloud);
  expect(await calls.write(["drop"])).toMatch(/^temporary/);
  expect(await calls.read([502, "<html>Bad Gateway"])).toMatch(/^temporary/);
  const tagged = { etag: '"2"', "x-goog-generation": "2" };
  expect(await calls.read([200, "a", { ...tagged, "content-length": 9, connection: "close" }])).toMatch(/^temporary/);
  expect(await calls.read([200, "a", { etag: 'W/"2"', "content-length": 1 }])).toMatch(/^final.*exact version/);
  for (const [call, status, code, meaning] of answers[cloud])
    expect([status, code, await calls[call](clouds[cloud].error(status, code))]).toEqual([
      status,
      code,
      expect.stringMatching(meaning),
    ]);
  server.date = date;
  expect(await calls.read([304])).toBe("unchanged");
  expect(await calls.read([200, "a", { ...tagged, "content-length": 1 }])).toBe("found");
  for (const { headers } of server.requests)
    expect([headers.expect, headers["accept-encoding"], headers.connection]).toEqual([
      undefined,
      undefined,
      "keep-alive",
    ]);
  expect(JSON.stringify(server.requests[0].headers) + server.requests[0].body.slice(0, 200)).toContain("no-store");
});

test("S3: the next try goes to the bucket's region, with the server's time and with new credentials", async () => {
  const project = new Project();
  const logIn = (key) =>
    project.write("credentials", `[default]\naws_access_key_id = ${key}\naws_secret_access_key = b\n`);
  logIn("key1");
  const { server, read } = await mocked("s3", {
    AWS_ACCESS_KEY_ID: undefined,
    AWS_CONFIG_FILE: project.path("config"),
    AWS_SHARED_CREDENTIALS_FILE: project.path("credentials"),
    AWS_PROFILE: undefined,
  });
  const signed = async () => (await read([304])) && server.requests.at(-1).headers.authorization;
  const { error } = clouds.s3;

  expect(await signed()).toContain("Credential=key1/");
  logIn("key2");
  expect(await read(error(400, "ExpiredToken"))).toMatch(/^temporary/);
  expect(await signed()).toContain("Credential=key2/");
  expect(await read(error(301, "PermanentRedirect", { "x-amz-bucket-region": "eu-north-1" }))).toMatch(/^temporary/);
  expect(await signed()).toContain("/eu-north-1/s3/");
  server.date = date;
  expect(await read(error(403, "RequestTimeTooSkewed"))).toMatch(/^temporary.*clock/);
  expect(await signed()).toContain("/20260101/");
});

test("Cloud Storage: a token that has worked and is then refused is replaced", async () => {
  const encoding = { type: "pkcs8", format: "pem" };
  const private_key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export(encoding);
  const { read } = await mocked("gs", (url) => ({
    STORAGE_EMULATOR_HOST: undefined,
    CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE: url,
    GOOGLE_SERVICE_ACCOUNT_KEY: JSON.stringify({
      type: "service_account",
      client_email: "a@example.com",
      private_key,
      token_uri: url,
    }),
  }));
  const expired = clouds.gs.error(401, "Invalid Credentials");
  expect(await read(expired)).toMatch(/^final.*check the credentials/);
  expect(await read([304])).toBe("unchanged");
  expect(await read(expired)).toMatch(/^temporary/);
});

test("Cloud Storage: an upload goes on from what the server has kept of a part", async () => {
  const [mib, kept] = [2 ** 20, []];
  const server = await httpServer(({ method }) => {
    if (method === "POST") return [200, "", { location: `${server.url}/session` }];
    const bytes = kept.shift();
    return bytes === undefined ? [200, "{}"] : [308, "", bytes > 0 ? { range: `bytes=0-${bytes - 1}` } : {}];
  });
  const bucket = await openBucket(bucketAddress("gs://lake"), clouds.gs.env(server.url));
  const put = () => bucket.put("k", { bytes: 17 * mib, read: async (start, end) => Buffer.alloc(end - start) });
  kept.push(15 * mib, 16 * mib);
  await put();
  expect(server.requests.slice(1).map(({ headers }) => headers["content-range"])).toEqual([
    `bytes 0-${16 * mib - 1}/${17 * mib}`,
    `bytes ${15 * mib}-${17 * mib - 1}/${17 * mib}`,
    `bytes ${16 * mib}-${17 * mib - 1}/${17 * mib}`,
  ]);
  kept.push(0);
  expect(await put().then(String, (error) => isTemporary(error, false))).toBe(true);
});

test("Azure: the account in an address is used, and another's connection string is refused", async () => {
  const url = "abfss://lake@other.dfs.core.windows.net/a";
  const { server, read } = await mocked("az", {}, url);
  await read([304]);
  expect(server.requests[0].headers.authorization).toMatch(/^SharedKey other:/);
  const whole = (endpoint) => ({
    AZURE_STORAGE_CONNECTION_STRING: `AccountName=acme;AccountKey=a2V5;BlobEndpoint=${endpoint}`,
  });
  await expect(mocked("az", whole, url)).rejects.toThrow(
    "names the account other, and AZURE_STORAGE_CONNECTION_STRING is for acme",
  );
});
