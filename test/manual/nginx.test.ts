// @module-tag servers
import { test } from "vitest";
import { findNginx } from "../../scripts/nginx.mjs";
import { startNginx } from "../support/nginx.js";
import { Project, until } from "../support/project.js";
import { freePort } from "../support/servers.js";
import { createToken, eventStream, serve } from "../support/web.js";
import { samplesOf } from "./pages.js";

test.runIf(findNginx() || process.env.CI)("the manual's nginx passes the API and its events", async () => {
  const [project, port] = [new Project(), await freePort()];
  const [token, base] = [await createToken(project, "me"), `http://127.0.0.1:${port}/freshet`];
  const site = await serve(project, `--public-url ${base}`, { token });
  const location = samplesOf("docs/guides/web-ui.md", "nginx")[0].replace(
    "http://127.0.0.1:4747",
    site.url.slice(0, -1),
  );
  await startNginx(project, `listen 127.0.0.1:${port}; ${location}`);
  const { events } = await eventStream({ ...site, api: `${base}/api/v1` }, { token });
  await createToken(project, "another");
  await until(() => events.some(({ lists }) => lists?.includes("tokens")));
});
