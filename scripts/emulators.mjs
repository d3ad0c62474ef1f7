// The emulators of Azure's and Google's storage, for the long tests: those on PATH, or else installed into .cache/.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findProgram } from "./programs.mjs";

const cache = fileURLToPath(new URL("../.cache", import.meta.url));

function installed(program, folder, [installer, ...args], env) {
  if (!findProgram(program, folder)) {
    console.error(`Installing ${program} into .cache/.`);
    spawnSync(installer, args, { env: { ...process.env, ...env }, stdio: ["ignore", "ignore", "inherit"] });
  }
  const path = findProgram(program, folder);
  if (!path) throw new Error(`These tests need ${program} on PATH, or ${installer} to install it.`);
  return path;
}

export function azurite() {
  const prefix = join(cache, "azurite");
  // Later releases ask for Node 22.
  const install = ["npm", "install", "--prefix", prefix, "--ignore-scripts", "--no-audit", "azurite@3.35.0"];
  return installed("azurite-blob", join(prefix, "node_modules/.bin"), install);
}

export function fakeGcsServer() {
  const GOBIN = join(cache, "fake-gcs-server");
  return installed("fake-gcs-server", GOBIN, ["go", "install", "github.com/fsouza/fake-gcs-server@v1.52.3"], { GOBIN });
}
