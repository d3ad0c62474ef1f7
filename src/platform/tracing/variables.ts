import { createRequire } from "node:module";
import { delimiter, dirname } from "node:path";
import type { Environment } from "../../core/platform.js";

let preload: { readonly folder: string; readonly option: string } | undefined;

function findPreload() {
  const file = createRequire(import.meta.url).resolve("#preload");
  return { folder: dirname(file), option: `--require ${JSON.stringify(file)}` };
}

/** Returns the variables to add to `env`, or to `own` on top of it, so that Python and Node report to `file`. */
export function tracingVariables(file: string, env: Environment, own = env): Record<string, string> {
  preload ??= findPreload();
  const { folder, option } = preload;
  const path = own.PYTHONPATH ?? env.PYTHONPATH;
  const options = own.NODE_OPTIONS ?? env.NODE_OPTIONS ?? "";
  return {
    FRESHET_TRACE: file,
    PYTHONPATH: path ? [folder, ...path.split(delimiter).filter((each) => each !== folder)].join(delimiter) : folder,
    NODE_OPTIONS: options.includes(option) ? options : `${option} ${options}`.trim(),
  };
}
