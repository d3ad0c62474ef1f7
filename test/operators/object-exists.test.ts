import { utimesSync } from "node:fs";
import { CreateBucketCommand, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { expect, test } from "vitest";
import { findMinio } from "../../scripts/minio.mjs";
import { planned, runStale } from "../staleness/plans.js";
import { Project, sh, until } from "../support/project.js";
import { freePort } from "../support/servers.js";

const sensor = (name, url, params, rest) => ({
  name,
  operator: "object_exists",
  ...rest,
  params: { url, timeout: "0s", ...params },
});

test("a sensor holds no slot while it waits, and status says what for", async () => {
  const project = new Project([
    sensor("a", "file://{{ graph.dir }}/in/a b%.csv", { interval: "50ms", timeout: "1m" }),
    sh("other", "true"),
  ]);
  const run = project.start("run graph.toml --concurrency 1");
  await until(() => run.stdout.includes("other: succeeded"));
  await until(async () => (await project.nodes()).a.waits_for?.includes("a b%.csv to appear"));
  project.write("in/part", "1234567");
  utimesSync(project.path("in/part"), 0, Date.UTC(2026, 8, 15, 2) / 1000);
  await project.spawn("mv", ["in/part", "in/a b%.csv"]).ended;
  expect((await run.ended).exit).toBe(0);
  expect(JSON.parse(await project.output("a"))).toEqual({
    last_modified: "2026-09-15T02:00:00Z",
    size: 7,
    url: `file://${project.dir}/in/a b%.csv`,
  });
});

test("a folder is absent, and neither a miss at the timeout nor an unusable URL is retried", async () => {
  const urls = {
    folder: "file://{{ graph.dir }}",
    bare: "/etc/hosts",
    relative: "file://data/in.csv",
    scheme: "ftp://host/a",
  };
  const project = new Project(
    Object.entries(urls).map(([name, url]) => sensor(name, url, {}, { retries: 3, retry_on: "any" })),
  );
  await project.run();
  expect(await project.nodes()).toMatchObject({
    folder: { attempts: 1, error: expect.stringContaining("did not appear within 0s") },
    bare: { attempts: 1, error: expect.stringContaining("write file:///") },
    relative: { attempts: 1, error: expect.stringContaining("three slashes") },
    scheme: { attempts: 1, error: expect.stringContaining("not ftp://") },
  });
});

const credentials = { accessKeyId: "freshet-test", secretAccessKey: "freshet-test-secret" };

async function startMinio(project) {
  const address = `127.0.0.1:${await freePort()}`;
  const env = {
    MINIO_ROOT_USER: credentials.accessKeyId,
    MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
    MINIO_SITE_REGION: "eu-west-1",
    MINIO_BROWSER: "off",
    MINIO_UPDATE: "off",
    MINIO_CALLHOME_ENABLE: "off",
  };
  project.spawn(findMinio() ?? "minio", ["server", "--quiet", "--address", address, project.path("minio")], { env });
  const endpoint = `http://${address}`;
  const client = new S3Client({ endpoint, credentials, region: "eu-west-1", forcePathStyle: true, maxAttempts: 1 });
  await until(() => client.send(new CreateBucketCommand({ Bucket: "landing" })).catch(() => false));
  return { endpoint, put: (Key, Body) => client.send(new PutObjectCommand({ Bucket: "landing", Key, Body })) };
}

test.runIf(findMinio() || process.env.CI)(
  "on S3 it takes the usual variables or a profile, and polls again",
  { tags: "servers" },
  async () => {
    const project = new Project([
      sh("name", `echo '"a b+é?.csv"'`),
      sensor(
        "found",
        "s3://landing/in/{{ upstream.name }}",
        { interval: "50ms", timeout: "1m" },
        { after: ["name"], retries: 1, retry_delay: "1ms" },
      ),
    ]);
    const { endpoint, put } = await startMinio(project);
    const env = {
      AWS_ENDPOINT_URL: endpoint,
      AWS_REGION: "eu-west-1",
      AWS_ACCESS_KEY_ID: credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    };
    const run = project.start("run graph.toml", { env });
    await until(async () => (await project.nodes()).found?.instance === "scheduled");
    await put("in/a b+é?.csv", "1234567");
    expect(await run.ended).toMatchObject({ exit: 0, stderr: "" });
    expect(JSON.parse(await project.output("found"))).toEqual({
      last_modified: expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/),
      size: 7,
      url: "s3://landing/in/a%20b%2B%C3%A9%3F.csv",
    });

    // It has the same size, and may come within the same second.
    await put("in/a b+é?.csv", "7654321");
    expect(await planned(project, "", { env })).toEqual({
      found: "s3://landing/in/a%20b%2B%C3%A9%3F.csv was delivered again",
    });
    for (const unreachable of [
      { AWS_SECRET_ACCESS_KEY: "wrong" },
      { AWS_ENDPOINT_URL: `http://127.0.0.1:${await freePort()}` },
    ])
      expect(await planned(project, "", { env: { ...env, ...unreachable } })).toEqual({});
    await runStale(project, "", { env });
    expect(await planned(project, "", { env })).toEqual({});

    project.write(".aws/config", `[profile lake]\nregion = eu-west-1\nendpoint_url = ${endpoint}\n`);
    project.write(
      ".aws/credentials",
      `[lake]\naws_access_key_id = ${credentials.accessKeyId}\naws_secret_access_key = ${credentials.secretAccessKey}\n`,
    );
    expect((await project.run("--partition profile", { env: { AWS_PROFILE: "lake" } })).exit).toBe(0);

    await project.run("--partition denied", { env: { ...env, AWS_SECRET_ACCESS_KEY: "wrong" } });
    expect((await project.nodes("g denied")).found).toMatchObject({
      attempts: 2,
      error: expect.stringContaining("status 403; check the credentials"),
    });
  },
);
