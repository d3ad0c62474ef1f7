// Other programs, installed into .cache/ when first needed.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findProgram, installWithConda } from "../scripts/programs.mjs";

export const peers = fileURLToPath(new URL("../.cache/peers", import.meta.url));

/** Each is `name@version`. */
export function installPackages(...packages) {
  mkdirSync(peers, { recursive: true });
  if (packages.every((each) => existsSync(join(peers, "node_modules", each.replace(/@[^@]*$/, ""))))) return;
  execFileSync("npm", ["install", "--prefix", peers, "--no-audit", "--no-fund", "--save-exact", ...packages], {
    stdio: ["ignore", 2, 2],
  });
}

export function installProgram(program, condaPackage, folder) {
  const find = () => findProgram(program, join(peers, folder, "bin"));
  if (!find()) installWithConda(condaPackage, join(peers, folder));
  if (!find()) throw new Error(`this part of the benchmark needs ${program} on PATH, or micromamba to install it`);
  return find();
}
