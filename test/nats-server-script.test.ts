// The way to nats-server on a machine without Go, against a stand-in for the release's downloads.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { fetchRelease, releaseName } from "../scripts/nats-server.mjs";
import { Project } from "./support/project.js";
import { httpServer } from "./support/servers.js";

test("a release is unpacked only if it has the listed checksum", async () => {
  const project = new Project();
  project.write(`${releaseName}/nats-server`, "the program");
  const archive = execFileSync("tar", ["-cz", releaseName], { cwd: project.dir });
  const sums = `${"0".repeat(64)}  another.zip\n${createHash("sha256").update(archive).digest("hex")}  ${releaseName}.tar.gz\n`;
  const serving = async (bytes) => (await httpServer(({ url }) => [200, url === "/SHA256SUMS" ? sums : bytes])).url;
  await expect(fetchRelease(project.dir, await serving(Buffer.concat([archive, archive])))).rejects.toThrow(
    "has the checksum",
  );
  expect(project.has("nats-server")).toBe(false);
  await fetchRelease(project.dir, await serving(archive));
  expect(project.read("nats-server")).toBe("the program");
});
