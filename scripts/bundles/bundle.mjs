import { build } from "rolldown";
import { plainExports } from "./plain-exports.mjs";

/**
 * Each of `groups` is one file, with all that its modules import, less the earlier groups'. Loading many small files
 * would be most of a short process. Gives the files that went in.
 */
export async function bundle(input, external, { groups = {}, ...output }) {
  const ranked = Object.entries(groups).map(([name, modules], at, all) => ({
    name,
    test: new RegExp(`/src/(${modules.join("|")})\\.ts$`),
    priority: all.length - at,
  }));
  const { output: chunks } = await build({
    input,
    external,
    platform: "node",
    resolve: { mainFields: ["module", "main"] },
    transform: { target: "node20" },
    // Warnings about the packages' own code are not ours to fix.
    checks: { eval: false, bundlerTimings: false, ineffectiveDynamicImport: false },
    plugins: [plainExports],
    output: {
      dir: "dist",
      comments: false,
      // V8 keeps a file's text in memory, and one other character would double its size.
      charset: "ascii",
      codeSplitting: ranked.length > 0 && { groups: ranked },
      ...output,
    },
  });
  return chunks.flatMap(({ moduleIds }) => moduleIds);
}
