import { join } from "node:path";
import { expect, test } from "vitest";
import { Project, repository } from "../support/project.js";

// A minute is all warm-up, so whether it is flat says nothing.
test.runIf(process.platform === "linux")(
  "a short soak does its work, and its exit status says whether it passed",
  async () => {
    const soak = new Project().spawn(process.execPath, [join(repository, "scripts/soak/main.mjs"), "--minutes", "1"]);
    const { exit, stdout, stderr } = await soak.ended;
    for (const title of [
      "backfills completed",
      "runs removed by retention",
      "reads of the page",
      "events heard",
      "errors logged",
    ])
      expect(stdout, stderr).toMatch(new RegExp(`^${title} .* ok$`, "m"));
    expect(exit).toBe(stdout.includes("FAILED") ? 1 : 0);
  },
);
