import { expect } from "vitest";
import { findNginx } from "../../scripts/nginx.mjs";
import { until } from "./project.js";

/** Runs nginx in the project's folder until the test ends. `server` is the content of its one server block. */
export async function startNginx(project, server) {
  const nginx = findNginx();
  expect(nginx, "install nginx, or micromamba").toBeDefined();
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
  const http = `access_log off; ${folders.join(" ")} server { ${server} }`;
  project.write("nginx.conf", `user root; daemon off; master_process off; pid nginx.pid; events {} http { ${http} }`);
  const running = project.spawn(nginx, ["-p", project.dir, "-e", "stderr", "-c", "nginx.conf"]);
  await until(() => {
    if (running.child.exitCode !== null) throw new Error(running.stderr);
    return project.has("nginx.pid");
  });
}
