import { createRequire } from "node:module";
import { delimiter, dirname } from "node:path";
import type { Environment } from "../../core/platform.js";

let preload: string | undefined;

/** Returns the variables to add to `env` so that Python and Node report to `file`. */
export function tracingVariables(file: string, env: Environment): Record<string, string> {
  preload ??= createRequire(import.meta.url).resolve("#preload");
  const [folder, option] = [dirname(preload), `--require ${JSON.stringify(preload)}`];
  const { PYTHONPATH = "", NODE_OPTIONS = "" } = env;
  return {
    FRESHET_TRACE: file,
    PYTHONPATH: [folder, ...PYTHONPATH.split(delimiter).filter((each) => PYTHONPATH && each !== folder)].join(
      delimiter,
    ),
    NODE_OPTIONS: NODE_OPTIONS.includes(option) ? NODE_OPTIONS : `${option} ${NODE_OPTIONS}`.trim(),
  };
}
