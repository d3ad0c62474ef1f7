import { expect, test } from "vitest";
import { findNginx } from "../../scripts/nginx.mjs";
import { Project, until } from "../support/project.js";
import { freePort } from "../support/servers.js";
import { createToken, eventStream, serve } from "../support/web.js";
import { samplesOf } from "./pages.js";

const nginx = findNginx();

test.runIf(nginx || process.env.CI)("the manual's nginx passes the API and its events", async () => {
  expect(nginx, "install nginx, or micromamba").toBeDefined();
  const [project, port] = [new Project(), await freePort()];
  const [token, base] = [await createToken(project, "me"), `http://127.0.0.1:${port}/freshet`];
  const site = await serve(project, `--public-url ${base}`, { token });
  const location = samplesOf("docs/web.md", "nginx")[0].replace("http://127.0.0.1:4747", site.url.slice(0, -1));
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
  const http = `access_log off; ${folders.join(" ")} server { listen 127.0.0.1:${port}; ${location} }`;
  project.write("nginx.conf", `user root; daemon off; master_process off; pid nginx.pid; events {} http { ${http} }`);
  project.spawn(nginx, ["-p", project.dir, "-e", "stderr", "-c", "nginx.conf"]);
  await until(() => project.has("nginx.pid"));
  const { events } = await eventStream({ ...site, api: `${base}/api/v1` }, { token });
  await createToken(project, "another");
  await until(() => events.some(({ lists }) => lists?.includes("tokens")));
});
