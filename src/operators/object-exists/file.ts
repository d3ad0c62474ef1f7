import { stat } from "node:fs/promises";
import { codeOf, TaskError } from "../../model/errors.js";
import { localPath } from "../../model/file-names.js";
import type { Look } from "./sighting.js";

export const lookAtFile: Look = async (url) => {
  if (url.host !== "")
    throw new TaskError(`${url.href} is not a local file; write three slashes, as in file:///data/in.csv`);
  try {
    const found = await stat(localPath(url));
    return found.isDirectory() ? undefined : { modifiedMs: found.mtimeMs, size: found.size };
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return undefined;
    throw error;
  }
};
