import { stat } from "node:fs/promises";
import { unescape as percentDecode } from "node:querystring";
import { codeOf, TaskError } from "../../model/errors.js";
import type { Look } from "./sighting.js";

export const lookAtFile: Look = async (url) => {
  if (url.host !== "")
    throw new TaskError(`${url.href} is not a local file; write three slashes, as in file:///data/in.csv`);
  try {
    // This decoder leaves a lone % as it is, and folders' names do hold them.
    const found = await stat(percentDecode(url.pathname));
    return found.isDirectory() ? undefined : { modifiedMs: found.mtimeMs, size: found.size };
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return undefined;
    throw error;
  }
};
