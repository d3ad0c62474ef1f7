import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** Looks on PATH, and then in the further folders. */
export const findProgram = (program, ...folders) =>
  [...(process.env.PATH ?? "").split(delimiter), ...folders].map((folder) => join(folder, program)).find(existsSync);
