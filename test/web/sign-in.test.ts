// @module-tag browser
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { hasChromium, press, sees, sharedBrowser } from "../support/browser.js";
import { Project, sh } from "../support/project.js";
import { ask, serve } from "../support/web.js";

describe.runIf(hasChromium)("a link", () => {
  const browse = sharedBrowser();

  test("signs in with one click and only once, leaves no trace in the address, and gives other ports nothing to use", async () => {
    const project = new Project([sh("a", "echo hello >&2; echo 42")]);
    await project.run();
    const { url, api } = await serve(project);
    const newLink = async () => (await project.freshet("token link")).stdout.trim();
    const link = await newLink();
    const page = await browse(link, { signsIn: false });
    await sees(page, "owner · operator");
    await sees(page, "Live");
    expect(page.url()).toBe(url);
    const [{ name, value }] = await page.context().cookies();
    for (const stolen of [{ headers: { cookie: `${name}=${value}` } }, { token: value }])
      expect((await ask(`${api}/graphs`, stolen)).status).toBe(401);

    for (const [tab, file, content] of [
      ["", "g-none-a.log", "hello\n"],
      ["?tab=output", "output.json", "42"],
    ]) {
      await page.goto(`${url}graphs/g/runs/none/nodes/a${tab}`);
      const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download")]);
      expect([download.suggestedFilename(), await text(await download.createReadStream())]).toEqual([file, content]);
    }

    const other = await browse(link, { signsIn: false });
    await sees(other, "That link has been used");
    await other.goto(await newLink());
    await sees(other, "owner · operator");
    await press(other, "Sign out");
    await sees(other, "Sign in to freshet");
  });
});
