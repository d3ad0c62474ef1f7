// The tutorial and the guides' examples, typed as they are written. Each example must work in both languages.
import { describe, expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { Project } from "../support/project.js";
import { textOf } from "./pages.js";
import { follow, sessions } from "./sessions.js";

test("the tutorial", () => follow(new Project(), textOf("docs/learn/tutorial.md")));

describe.each(["ts", "toml"])("in %s", (language) => {
  test.for(sessions.map(({ title, text }) => [title, text]))("%s", ([, text]) => follow(new Project(), text, language));

  test("a graph goes from a laptop to a server, and outlives its checkout", { tags: "tools" }, async () => {
    const project = new Project();
    const [store, work] = [project.path("server/store"), project.path("server/work")];
    // The stand-in for ssh runs its command here, in the server's home folder and without the laptop's store.
    project.write("bin/ssh", `#!/bin/sh\nshift; cd ${work}; unset FRESHET_STORE; exec sh -c "$*"\n`, 0o755);
    project.write("server/work/.profile");
    project.write(".gitconfig", "[user]\nname = CI\nemail = ci@example.com\n");
    await startDaemon(project, `--store ${store}`, { cwd: "server", env: { WAREHOUSE: "production" } });
    // commands.test.ts has the last section.
    const [guide] = textOf("docs/guides/laptop-to-server.md").split("## With a store on NATS");
    await follow(project, guide.replaceAll("/var/lib/freshet", store).replaceAll("/srv/freshet", work), language);
    expect((await project.freshet(`output sales 2026-09-15 orders --store ${store}`)).stdout).toBe("121\n");
  });
});
