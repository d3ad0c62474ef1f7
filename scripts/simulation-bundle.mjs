// The simulation as one file that Node can run, with a bug planted in it if that is asked for.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const path = (relative) => fileURLToPath(new URL(`../${relative}`, import.meta.url));

function planting({ file, right, wrong }) {
  const parts = readFileSync(path(file), "utf8").split(right);
  if (parts.length !== 2) throw new Error(`${file} must have this once, for a bug to be planted there: ${right}`);
  const load = (loaded) => (loaded.path === path(file) ? { contents: parts.join(wrong), loader: "ts" } : undefined);
  return { name: "planting", setup: ({ onLoad }) => onLoad({ filter: /\.ts$/ }, load) };
}

/** Bundles the simulation, and returns the file's path. */
export async function bundleSimulation(bug) {
  const outfile = path(`.cache/simulation/${bug ? "planted" : "main"}.mjs`);
  await build({
    entryPoints: [path("test/simulation/main.ts")],
    ...{ outfile, bundle: true, packages: "external", platform: "node", format: "esm", target: "node20" },
    plugins: bug ? [planting(bug)] : [],
  });
  return outfile;
}
