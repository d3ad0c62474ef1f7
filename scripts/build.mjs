// Bundles the command into a few files, since loading many small modules is most of a short command's time.
import { rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });

const common = { bundle: true, packages: "external", platform: "node", target: "node20", logLevel: "warning" };
await Promise.all([
  build({
    ...common,
    entryPoints: { freshet: "src/cli/main.ts" },
    format: "esm",
    splitting: true,
    outdir: "dist",
    chunkNames: "parts/[name]-[hash]",
  }),
  // CommonJS starts sooner.
  build({ ...common, entryPoints: ["src/operators/launcher/main.ts"], format: "cjs", outfile: "dist/launcher.cjs" }),
]);
