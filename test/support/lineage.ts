import { Project, sh } from "./project.js";
import { httpServer } from "./servers.js";

/** Runs a graph with assets, a check and a failure, and then runs it again once the failure is fixed. */
export async function lineageOfTwoRuns() {
  const collector = await httpServer(() => [201]);
  const project = new Project(
    [
      sh("raw", "true", { produces: "readings", description: "As measured", owner: "field" }),
      sh("has_rows", "true", { checks: "readings" }),
      sh("sum", "test -e mended", { produces: "total", consumes: ["readings"] }),
    ],
    { partition: "daily" },
  );
  const env = { OPENLINEAGE_URL: `${collector.url}/`, OPENLINEAGE_API_KEY: "k", OPENLINEAGE_NAMESPACE: "lab" };
  await project.run("--partition 2026-09-15", { env });
  project.write("mended");
  await project.run("--partition 2026-09-15 --stale", { env });
  return { requests: collector.requests, events: collector.requests.map(({ body }) => JSON.parse(body)) };
}
