import { expect } from "vitest";
import { Project } from "./project.js";

/** Looks once at each URL, and gives by name the node's status, with its `output` if the object was found. */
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

export const absent = { attempts: 1, error: expect.stringContaining("did not appear") };
