import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { repository } from "./project.js";

/** What `tsc --strict` has to say of files that import the built package. */
export function compile(files, { cwd = repository, resolution = "nodenext", flags = [] } = {}) {
  const module = resolution === "bundler" ? "esnext" : resolution;
  const settings = `--ignoreConfig --noEmit --strict --target es2023 --module ${module} --moduleResolution ${resolution}`;
  const tsc = join(repository, "node_modules/.bin/tsc");
  const { status, stdout, stderr } = spawnSync(tsc, [...settings.split(" "), ...flags, ...files], {
    cwd,
    encoding: "utf8",
  });
  return status === 0 ? stdout : `${stdout}${stderr}` || `exit ${status}`;
}
