// The S3 tests run against a real MinIO server: the one on PATH, or else one from conda-forge in .cache/.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findProgram } from "./programs.mjs";

const prefix = fileURLToPath(new URL("../.cache/minio", import.meta.url));

export const findMinio = () => findProgram("minio", join(prefix, "bin"));

export function installMinio() {
  if (findMinio()) return;
  const installer = findProgram("micromamba") ?? findProgram("mamba") ?? findProgram("conda");
  if (installer) {
    console.error("Installing MinIO for the S3 tests.");
    const args = [
      "create",
      "--yes",
      "--quiet",
      "--prefix",
      prefix,
      "--override-channels",
      "--channel",
      "conda-forge",
      "minio-server",
    ];
    spawnSync(installer, args, { stdio: ["ignore", "ignore", "inherit"] });
  }
  if (!findMinio()) console.error("The S3 tests need minio on PATH, or micromamba to install it.");
}
