// Bundles the command into a few files, since loading many small modules is most of a short command's time.
//
// Dependencies stay outside the bundle. The AWS client is a development dependency and so goes inside: its releases
// from 2027 on need Node 22, and a version range could not keep an installation from picking up its newer parts.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });

const manifestOf = (folder) => JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
const { dependencies, optionalDependencies } = manifestOf(".");
const external = Object.keys({ ...dependencies, ...optionalDependencies });
const common = {
  bundle: true,
  external,
  platform: "node",
  target: "node20",
  mainFields: ["module", "main"],
  logLevel: "warning",
};

const [{ metafile }] = await Promise.all([
  build({
    ...common,
    entryPoints: { freshet: "src/cli/main.ts" },
    format: "esm",
    splitting: true,
    outdir: "dist",
    chunkNames: "parts/[name]-[hash]",
    metafile: true,
  }),
  // CommonJS starts sooner.
  build({ ...common, entryPoints: ["src/operators/launcher/main.ts"], format: "cjs", outfile: "dist/launcher.cjs" }),
]);

const bundled = new Set(
  Object.keys(metafile.inputs).flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []),
);
const notices = [...bundled].sort().map((folder) => {
  const { name, version, license } = manifestOf(folder);
  const texts = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`== ${name} ${version} (${license})`, ...texts.map((file) => readFileSync(`${folder}/${file}`, "utf8"))].join(
    "\n\n",
  );
});
writeFileSync("dist/THIRD-PARTY-LICENSES.txt", notices.join("\n\n"));
