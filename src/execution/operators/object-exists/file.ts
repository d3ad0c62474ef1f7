import { stat } from "node:fs/promises";
import { localPath } from "../../../core/staleness/file-names.js";
import { errorCode, TaskError } from "../../../util/errors.js";
import type { CheckObject } from "./client.js";

export const checkFile: CheckObject = async (url) => {
  if (url.host !== "")
    throw new TaskError(`${url.href} is not a local file; write three slashes, as in file:///data/in.csv`);
  try {
    const found = await stat(localPath(url));
    return found.isDirectory() ? undefined : { modifiedMs: found.mtimeMs, size: found.size };
  } catch (error) {
    if (errorCode(error) === "ENOENT" || errorCode(error) === "ENOTDIR") return undefined;
    throw error;
  }
};
