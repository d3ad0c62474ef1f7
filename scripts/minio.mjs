// The S3 tests run against a real MinIO server: the one on PATH, or else one from conda-forge in .cache/.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findProgram, installWithConda } from "./programs.mjs";

const prefix = fileURLToPath(new URL("../.cache/minio", import.meta.url));

export const findMinio = () => findProgram("minio", join(prefix, "bin"));

export function installMinio() {
  if (!findMinio()) installWithConda("minio-server", prefix);
  if (!findMinio()) console.error("The S3 tests need minio on PATH, or micromamba to install it.");
}
