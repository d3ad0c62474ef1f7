// Builds an archive and a wheel that hold the npm package, its dependencies and Node.
// Usage: npm run dist -- [PLATFORM...] [--node VERSION] [--out FOLDER]
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { archiveOf } from "./archive.mjs";
import { fileAt, textFile, under } from "./files.mjs";
import { defaultVersion, officialNode, runningNode, UnreachableError } from "./node.mjs";
import { ownPlatform, packageFiles } from "./packages.mjs";
import { platformTag } from "./platform-tag.mjs";
import { wheelOf } from "./wheel.mjs";

const platforms = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"];

async function chooseNode(wanted, platform) {
  if (wanted === "own") {
    if (platform !== ownPlatform) throw new Error(`this machine's Node is not for ${platform}`);
    return runningNode();
  }
  try {
    return await officialNode(wanted?.replace(/^v/, "") ?? defaultVersion, platform);
  } catch (error) {
    if (!(error instanceof UnreachableError)) throw error;
    const problem = `${error.message}; NODEJS_ORG_MIRROR can name a mirror`;
    if (wanted || platform !== ownPlatform) throw new Error(problem);
    console.error(`${problem}.\nUsing this machine's Node ${process.versions.node} in place of ${defaultVersion}.`);
    return runningNode();
  }
}

/** Joins the licences of Node, of the packages, and of the code that is bundled into freshet's own. */
function thirdPartyLicences(node, packages) {
  const texts = packages
    .filter(
      ([path]) => /\/(licen[cs]e|notice|third-party)[^/]*$/i.test(path) && path !== "node_modules/freshet/LICENSE",
    )
    .map(([path, { bytes }]) => `== ${path}\n\n${bytes}`);
  return textFile([`== Node ${node.version}\n\n${node.licence.bytes}`, ...texts.sort()].join("\n\n"));
}

function archivedFiles(node, platform) {
  const packages = packageFiles(platform, node.version);
  return [
    ["LICENSE", textFile(readFileSync("LICENSE"))],
    ["THIRD-PARTY-LICENSES.txt", thirdPartyLicences(node, packages)],
    ["bin/freshet", { ...fileAt("scripts/release/freshet"), isProgram: true }],
    ...under("lib/freshet", [["node", node.program], ...packages]),
  ];
}

function save(folder, name, bytes) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), bytes);
  const hash = createHash("sha256").update(bytes).digest("hex");
  console.log(`${join(folder, name)}  ${Math.round(bytes.length / 1e6)} MB  sha256:${hash}`);
}

async function main() {
  const options = { node: { type: "string" }, out: { type: "string" } };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const out = values.out ? resolve(values.out) : "release";
  process.chdir(fileURLToPath(new URL("../..", import.meta.url)));
  const { version } = JSON.parse(readFileSync("package.json", "utf8"));
  for (const platform of positionals.length > 0 ? positionals : [ownPlatform]) {
    if (!platforms.includes(platform)) throw new Error(`${platform} is not one of ${platforms.join(", ")}`);
    const node = await chooseNode(values.node, platform);
    console.error(`Building for ${platform}, with Node ${node.version}.`);
    const files = archivedFiles(node, platform);
    const tag = platformTag(files, platform);
    const name = `freshet-${version}-${platform}`;
    save(out, `${name}.tar.gz`, await archiveOf(name, files));
    save(out, ...wheelOf(files, tag));
  }
}

await main().catch((error) => {
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
});
