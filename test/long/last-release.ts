// Builds the last release from this clone's history, so that tests can run it beside this version.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { repository } from "../support/project.js";

const commit = "c4ee1be";

export const hasHistory = spawnSync("git", ["cat-file", "-e", `${commit}^{commit}`], { cwd: repository }).status === 0;

/** Leaves out the web UI and the type declarations. */
const build = `import manifest from "./package.json" with { type: "json" };
  import { bundleLibrary } from "./scripts/bundles/library.mjs";
  import { bundlePrograms } from "./scripts/bundles/programs.mjs";
  const external = Object.keys({ ...manifest.dependencies, ...manifest.optionalDependencies });
  await Promise.all([bundleLibrary(external), bundlePrograms(external)]);`;

/** Builds the release for all the tests of a file. Its dependencies are those of this version. */
export function lastRelease() {
  const release = {
    /** Returns a view of a project whose commands are the last release's. */
    in(project) {
      const start = (line, options) =>
        project.spawn(process.execPath, [join(release.dir, "dist/freshet.cjs"), ...line.split(" ")], options);
      return { start, freshet: (line, options) => start(line, options).ended };
    },
  };
  beforeAll(() => {
    const cwd = mkdtempSync(join(tmpdir(), "freshet-release-"));
    release.dir = cwd;
    execFileSync("git", ["archive", "--output", join(cwd, "source.tar"), commit], { cwd: repository });
    execFileSync("tar", ["xf", "source.tar"], { cwd });
    symlinkSync(join(repository, "node_modules"), join(cwd, "node_modules"));
    execFileSync(process.execPath, ["--input-type=module", "--eval", build], { cwd });
  });
  afterAll(() => rmSync(release.dir, { recursive: true, force: true }));
  return release;
}
