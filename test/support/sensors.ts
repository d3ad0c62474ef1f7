// Helpers for tests of `object_exists`.
import { expect } from "vitest";
import { Project } from "./project.js";

/** Checks each URL once. Returns each node's status by name, with its `output` if the object was found. */
export async function lookAt(urls, env, project = new Project()) {
  const nodes = Object.entries(urls).map(([name, url]) => ({
    name,
    operator: "object_exists",
    retries: 1,
    retry_delay: "1ms",
    params: { url, timeout: "0s" },
  }));
  project.graph(nodes);
  await project.run("--all", { env });
  const seen = await project.nodes();
  for (const node of Object.values(seen))
    if (node.state === "succeeded") node.output = JSON.parse(await project.output(node.node));
  return seen;
}

/** The status of a node whose object was not found. */
export const absent = { attempts: 1, error: expect.stringContaining("did not appear") };

/** Returns variables that point every cloud's client at one stand-in, with credentials that need no other request. */
export const cloudsAt = (url) => ({
  AWS_ENDPOINT_URL: url,
  AWS_ACCESS_KEY_ID: "dummy",
  AWS_SECRET_ACCESS_KEY: "dummy",
  AWS_REGION: "us-east-1",
  AWS_EC2_METADATA_DISABLED: "true",
  STORAGE_EMULATOR_HOST: url,
  AZURE_STORAGE_CONNECTION_STRING: `BlobEndpoint=${url}/acme;SharedAccessSignature=sig=s`,
});

/** Returns the URL of one object on each cloud, by the name of a node. */
export const cloudUrls = (path, name = path) =>
  Object.fromEntries(["s3", "gs", "az"].map((cloud) => [`${cloud}_${name}`, `${cloud}://lake/${path}`]));

/** Returns the response with which the requested cloud would report an empty object. */
export function objectAnswer({ method }, contentType = "text/csv") {
  const updated = "Tue, 15 Sep 2026 02:00:00 GMT";
  return method === "HEAD"
    ? [200, "", { "last-modified": updated, "content-length": "0", "content-type": contentType }]
    : [200, JSON.stringify({ size: "0", updated, contentType }), { "content-type": "application/json" }];
}
