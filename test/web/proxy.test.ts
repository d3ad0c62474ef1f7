// @module-tag browser
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { findNginx } from "../../scripts/nginx.mjs";
import { samplesOf } from "../manual/pages.js";
import { hasChromium, press, sees, sharedBrowser } from "../support/browser.js";
import { startNginx } from "../support/nginx.js";
import { Project, sh } from "../support/project.js";
import { freePort } from "../support/servers.js";
import { createToken, serve } from "../support/web.js";

describe.runIf(hasChromium && (findNginx() || process.env.CI))("behind a TLS proxy", () => {
  const browse = sharedBrowser();
  const manual = samplesOf("docs/guides/web-ui.md", "nginx")[0];

  test.each([
    ["as the manual has it", manual],
    ["that takes the prefix off and sends its own Host", "location /freshet/ { proxy_pass http://127.0.0.1:4747/; }"],
  ])("%s, a link and a token sign in, and the web UI is live and can act", async (_, location) => {
    const project = new Project([sh("a", "test -e fixed || { echo not yet >&2; exit 1; }")]);
    const port = await freePort();
    const base = `https://127.0.0.1:${port}/freshet`;
    await project.freshet("publish graph.toml");
    const site = await serve(project, `--public-url ${base}`);
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1";
    const made = await project.spawn("openssl", `${request} -keyout key.pem -out cert.pem`.split(" ")).ended;
    expect(made.exit, made.stderr).toBe(0);
    const tls = `listen 127.0.0.1:${port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;`;
    await startNginx(project, `${tls} ${location.replace("http://127.0.0.1:4747", site.url.slice(0, -1))}`);

    const link = (await project.freshet("token link")).stdout.trim();
    expect(link.startsWith(`${base}/`), link).toBe(true);
    const page = await browse(link, { signsIn: false, ignoreHTTPSErrors: true });
    await sees(page, "owner · operator");
    expect(page.url()).toBe(`${base}/`);
    expect(await page.context().cookies()).toMatchObject([
      { secure: true, httpOnly: true, sameSite: "Strict", path: "/freshet/api/v1" },
    ]);
    await sees(page, "Nothing has failed");
    await project.freshet("start g none");
    await page.getByRole("link", { name: "See why" }).click();
    await page.reload();
    const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download")]);
    expect(await text(await download.createReadStream())).toBe("not yet\n");

    await press(page, "Sign out");
    await sees(page, "Sign in to freshet");
    expect(await page.context().cookies()).toEqual([]);
    await page.getByLabel("Token").fill(await createToken(project, "me --role operator"));
    await page.keyboard.press("Enter");
    project.write("fixed");
    await press(page, "Rerun…");
    await press(page.getByRole("dialog"), "Rerun");
    await sees(page, "a succeeded at");
    await project.freshet("token revoke me");
    await sees(page, "Sign in to freshet");
  });
});
