// gs:// and az:// against their emulators.
import { execFileSync } from "node:child_process";
import { BlobServiceClient, StorageSharedKeyCredential } from "@azure/storage-blob";
import { expect, test } from "vitest";
import { azurite, fakeGcsServer } from "../../scripts/emulators.mjs";
import { Project, until } from "../support/project.js";
import { absent, lookAt } from "../support/sensors.js";
import { freePort } from "../support/servers.js";

const name = "in/a b+é?#%.csv";
const urlsOf = (scheme) => ({
  found: `${scheme}://landing/${name.split("/").map(encodeURIComponent).join("/")}`,
  folder: `${scheme}://landing/in`,
  missing: `${scheme}://landing/in/other`,
  no_bucket: `${scheme}://elsewhere/a`,
});
const expected = {
  found: { output: { size: 7, last_modified: expect.stringMatching(/^20\d\d-.*:\d\dZ$/) } },
  folder: absent,
  missing: absent,
  no_bucket: absent,
};

test("fake-gcs-server", async () => {
  const project = new Project();
  const port = await freePort();
  project.write(`data/landing/${name}`, "1234567");
  project.spawn(fakeGcsServer(), `-scheme http -host 127.0.0.1 -port ${port} -backend memory -data data`.split(" "));
  await until(() => fetch(`http://127.0.0.1:${port}/storage/v1/b`).catch(() => false));
  expect(await lookAt(urlsOf("gs"), { STORAGE_EMULATOR_HOST: `127.0.0.1:${port}` })).toMatchObject(expected);
});

const key = Buffer.from("a key for these tests").toString("base64");

async function startAzurite(project, ...flags) {
  const port = await freePort();
  const usual = `--blobHost 127.0.0.1 --blobPort ${port} --disableTelemetry --skipApiVersionCheck --silent --inMemoryPersistence`;
  const server = project.spawn(azurite(), [...usual.split(" "), ...flags], {
    env: { AZURITE_ACCOUNTS: `acme:${key}` },
  });
  await until(() => server.stdout.includes("successfully listens"));
  return `127.0.0.1:${port}/acme`;
}

test("Azurite, with a connection string, a key or a signature", async () => {
  const endpoint = `http://${await startAzurite(new Project())}`;
  const container = new BlobServiceClient(endpoint, new StorageSharedKeyCredential("acme", key)).getContainerClient(
    "landing",
  );
  await container.create();
  await container.uploadBlockBlob(name, "1234567", 7);
  const signed = new URL(
    await container.generateSasUrl({ permissions: "r", expiresOn: new Date(Date.now() + 3_600_000) }),
  );
  const urls = urlsOf("az");

  const whole = `DefaultEndpointsProtocol=http;AccountName=acme;AccountKey=${key};BlobEndpoint=${endpoint};`;
  expect(await lookAt(urls, { AZURE_STORAGE_CONNECTION_STRING: whole })).toMatchObject(expected);
  const swale = { AZURE_STORAGE_ACCOUNT_NAME: "acme", AZURE_STORAGE_ENDPOINT: endpoint };
  expect(await lookAt(urls, { ...swale, AZURE_STORAGE_ACCOUNT_KEY: key })).toMatchObject(expected);
  const az = { AZURE_STORAGE_ACCOUNT: "acme", AZURE_STORAGE_SERVICE_ENDPOINT: endpoint };
  expect(await lookAt(urls, { ...az, AZURE_STORAGE_SAS_TOKEN: signed.search })).toMatchObject({
    found: expected.found,
    missing: absent,
  });
  expect((await lookAt(urls, { ...az, AZURE_STORAGE_KEY: "d3Jvbmc=" })).found).toMatchObject({
    attempts: 2,
    error: expect.stringContaining("status 403"),
  });
});

test("Azurite, with a token from the az command", async () => {
  const project = new Project();
  const request =
    "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", request.split(" "), { cwd: project.dir, stdio: "pipe" });
  const env = {
    AZURE_STORAGE_ACCOUNT: "acme",
    AZURE_STORAGE_ENDPOINT: `https://${await startAzurite(project, ..."--oauth basic --cert cert.pem --key key.pem".split(" "))}`,
    AZURE_TOKEN_CREDENTIALS: "AzureCliCredential",
    NODE_EXTRA_CA_CERTS: project.path("cert.pem"),
  };
  const look = async (script) => {
    project.write("bin/az", `#!/bin/sh\n${script}\n`, 0o755);
    return (await lookAt({ a: "az://landing/a" }, env, project)).a;
  };
  // Azurite checks a token's claims, and not its signature.
  const now = Math.floor(Date.now() / 1000);
  const loginFor = (aud) => {
    const parts = [
      { alg: "RS256", typ: "JWT" },
      { aud, iss: "https://sts.windows.net/t/", iat: now - 60, nbf: now - 60, exp: now + 3600 },
      "s",
    ];
    const accessToken = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
    return `echo '${JSON.stringify({ accessToken, expires_on: now + 3600 })}'`;
  };
  expect((await look(loginFor("https://storage.azure.com"))).error).toMatch("did not appear");
  expect((await look(loginFor("another service"))).error).toMatch("status 403 (AuthenticationFailed)");
  expect((await look(`echo "Please run 'az login'" >&2; exit 1`)).error).toMatch(
    /no Azure credentials .* run "az login"/,
  );
});
