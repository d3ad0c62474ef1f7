// The manual's proxy is tried in a real nginx: the one on PATH, or else one from conda-forge in .cache/.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findProgram, installWithConda } from "./programs.mjs";

const prefix = fileURLToPath(new URL("../.cache/nginx", import.meta.url));

export const findNginx = () => findProgram("nginx", join(prefix, "bin"));

export function installNginx() {
  if (!findNginx()) installWithConda("nginx", prefix);
}
