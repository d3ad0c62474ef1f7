// `npm start`: builds one day's earthquake bulletin from real data, shows it, and says what to try next.
import { spawnSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";

const freshet = fileURLToPath(new URL("../dist/freshet.cjs", import.meta.url));
process.chdir(fileURLToPath(new URL("../examples/quakes", import.meta.url)));

// A new store of its own, so that the example runs every time and touches no store of yours.
const store = "out/.freshet";
rmSync(store, { recursive: true, force: true });

const args = ["run", "graph.toml", "--partition", "2018-02-01"];
console.log(`$ freshet ${args.join(" ")}\n`);
const { status } = spawnSync(process.execPath, [freshet, ...args, "--store", store], { stdio: "inherit" });
if (status !== 0) process.exit(status ?? 1);

console.log(`
It wrote examples/quakes/out/20180201/report.md, from data of the U.S. Geological Survey:

${readFileSync("out/20180201/report.md", "utf8").replace(/^(?=.)/gm, "    ")}
Try next:

    alias freshet="'$PWD/dist/freshet.cjs'"
    cd examples/quakes && export FRESHET_STORE=${store}
    freshet status quakes 2018-02-01                            # what ran, and for how long
    freshet output quakes 2018-02-01 strongest                  # what a node made
    freshet run graph.toml --from 2018-01-31 --to 2018-02-07    # the week; kill it, and run it again
    freshet run graph.toml --partition 2018-02-08               # a day whose file never lands

For a project of your own: freshet init my_project. The manual is in docs/.`);
