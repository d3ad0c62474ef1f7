// Builds the archive and the wheel, and makes a machine without Node on which to try them.
import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { repository } from "../support/project.js";

/** Runs the script of `npm run dist`, and returns the paths of what it built. */
export async function buildRelease(folder, args = ["--node", "own"], env = {}) {
  const words = [join(repository, "scripts/release/main.mjs"), "--out", folder, ...args];
  const { stderr } = await promisify(execFile)(process.execPath, words, { env: { ...process.env, ...env } });
  const [archive, wheel] = [".tar.gz", ".whl"].map((end) => readdirSync(folder).find((name) => name.endsWith(end)));
  return { archive: join(folder, archive), wheel: join(folder, wheel), stderr };
}

/** Fills a folder with links to the system's programs, except Node, Python and compilers. */
export function pathWithoutNode(folder) {
  mkdirSync(folder);
  for (const name of readdirSync("/usr/bin")) {
    if (!/^(node|np[mx]$|corepack|python|freshet|gcc|g\+\+|cc$|c\+\+|clang|make$)/.test(name))
      symlinkSync(join("/usr/bin", name), join(folder, name));
  }
  for (const name of readdirSync("/bin").filter((each) => !existsSync(join("/usr/bin", each))))
    symlinkSync(join("/bin", name), join(folder, name));
  return folder;
}

/** A graph for each language. The node `total` of each is 6. */
export const graphs = {
  "in_toml.toml": `[graph]
name = "in_toml"
[[node]]
name = "total"
produces = "six"
operator = "shell"
params.command = "echo 6"`,
  "in_ts.ts": `import { graph } from "freshet";
export default graph({ name: "in_ts" })
  .sql("amounts", "select range::int as amount from range(4)")
  .task("total", { consumes: ["amounts"] }, async ({ inputs }) =>
    (await inputs.amounts.rows()).reduce((sum, { amount }) => sum + Number(amount), 0));`,
  "in_python.py": `from freshet import Graph
g = Graph("in_python")
g.sql("prices", "select range as price from range(4)")
@g.asset
def total() -> int:
    return sum(range(4))
`,
};
