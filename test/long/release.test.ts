// Installs the archive and the wheel as a user would, where PATH has no Node. It needs npm's and Python's registries.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { installPythonTool } from "../../scripts/python-tools.mjs";
import { archiveOf } from "../../scripts/release/archive.mjs";
import { runningNode } from "../../scripts/release/node.mjs";
import { platformTag } from "../../scripts/release/platform-tag.mjs";
import { samplesOf } from "../manual/pages.js";
import { natsServer } from "../support/nats.js";
import { repository, scratchFolder, until } from "../support/project.js";
import { buildRelease, graphs, pathWithoutNode } from "./release.js";

const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "freshet release é ")));
const [venv, unpacked] = [join(root, "venv"), join(root, "unpacked")];
const commands = {
  npm: join(repository, "dist/freshet.cjs"),
  archive: join(unpacked, "bin/freshet"),
  wheel: join(venv, "bin/freshet"),
};

const run = (program, args, options = {}) =>
  execFileSync(program, args, { encoding: "utf8", stdio: "pipe", ...options });

const built = await buildRelease(join(root, "release"));
const tools = installPythonTool("installers");
const python = run("python3", ["-c", "import sys; print(sys.executable)"]).trim();
const bareEnv = { HOME: root, PATH: pathWithoutNode(join(root, "path")) };

beforeAll(() => {
  fs.mkdirSync(unpacked);
  run("tar", ["-xzf", built.archive, "--strip-components=1", "-C", unpacked]);
  run(python, ["-m", "venv", venv], { env: bareEnv });
  run(join(venv, "bin/pip"), ["install", "--no-index", built.wheel], { env: bareEnv });
});

afterAll(() => fs.rmSync(root, { recursive: true, force: true }));

/** Creates a folder with the graphs in it, and returns it with a function that runs a line of shell there. */
function project(files = {}, variables = {}) {
  const [cwd, env] = [scratchFolder(), { ...bareEnv, ...variables }];
  for (const [name, text] of Object.entries({ ...graphs, ...files })) fs.writeFileSync(join(cwd, name), text);
  const type = (line, ...args) => run("/bin/sh", ["-ec", line, ...args], { cwd, env });
  return { cwd, env, type };
}

/** Returns a PATH that has Python, but still no Node. */
function withPython() {
  const folder = scratchFolder();
  fs.symlinkSync(python, join(folder, "python3"));
  return { PATH: `${folder}:${bareEnv.PATH}` };
}

function runsEachLanguage(type, command) {
  for (const file of Object.keys(graphs))
    expect(type(`"$0" run ${file} >&2; "$0" output ${file.split(".")[0]} none total`, command)).toBe("6\n");
  expect(type(`"$0" query "select sum(price)::int as total from prices" --json`, command)).toBe('{"total":6}\n');
}

test.for(["archive", "wheel"])("the %s runs each language and each starter, and doctor is content", (kind) => {
  const { type } = project({}, kind === "archive" ? withPython() : {});
  runsEachLanguage(type, commands[kind]);
  for (const flag of ["", "--ts", "--python"]) {
    const line = `rm -rf new; "$0" init new ${flag}; cd new; "$0" run graph.[tp]* --stale`;
    expect(type(line, commands[kind])).toMatch(/^sales\/\d+: complete$/m);
  }
  expect(type('"$0" doctor', commands[kind])).not.toMatch(/error|npm/);
  expect(type('echo ru | "$0" completions bash --answer', commands[kind])).toMatch(/^run\t/m);
});

test("the manual's lines install the wheel and the archive", () => {
  const [, wheel, archive] = samplesOf("docs/learn/install.md", "sh");
  for (const lines of [wheel, archive]) {
    const HOME = scratchFolder();
    const { type } = project({}, { HOME, PATH: `${HOME}/.local/bin:${withPython().PATH}` });
    expect(type(`ln -s "$0" release\n${lines}`, dirname(built.wheel))).toMatch(/^sales\/\d+: complete$/m);
  }
});

test.for([
  ["uv add", 'uv init --bare --name shop; uv add "$0"', ".venv/bin/freshet"],
  ["uv tool", 'uv tool install "$0"', "home/.local/bin/freshet"],
  ["pipx", 'pipx install "$0"', "home/.local/bin/freshet"],
  ["uv with links to its cache", 'uv venv env; uv pip install -p env --link-mode symlink "$0"', "env/bin/freshet"],
])("%s gives the command", ([, line, command]) => {
  const { cwd, type } = project();
  type(`export HOME="$PWD/home" PATH="$1:$PATH" UV_PYTHON="$2" UV_OFFLINE=1; ${line}`, built.wheel, tools, python);
  runsEachLanguage(type, join(cwd, command));
});

test("in an environment that is not active, its Python runs the functions, the tests and the command", () => {
  const { cwd, type } = project({
    "where.py": `import shutil, sys
from freshet import Graph
g = Graph("where")
@g.asset
def where() -> list[object]:
    return [sys.prefix, shutil.which("node")]
`,
    "check.py": `from freshet.testing import run_graph
from in_python import g
print(run_graph(g).outputs["total"])
`,
    "wrong.py": "from freshet import Graph\nGraph(1)\n",
  });
  const where = () => JSON.parse(type('"$0" run where.py >&2; "$0" output where none where', commands.wheel));
  expect(where()).toEqual([venv, null]);
  const own = join(venv, "bin/python");
  expect(type('"$0" check.py', own)).toBe("6\n");
  expect(type('"$0" -m freshet --version', own)).toBe(type('"$0" --version', commands.wheel));
  const mypy = join(installPythonTool("checkers"), "mypy");
  const checked = type('"$0" --strict --python-executable "$1" check.py wrong.py || true', mypy, own);
  expect(checked).toMatch(/^wrong.py:2: error: Argument 1 .*\nFound 1 error/);
  type('rm -r .freshet; "$0" -m venv --without-pip .venv', python);
  expect(where()).toEqual([join(cwd, ".venv"), null]);
});

test("a link in node_modules gives a TypeScript graph its types, and makes nothing stale", () => {
  const { cwd, type } = project({ "wrong.ts": 'import { graph } from "freshet";\ngraph({ name: 1 });' });
  type('"$0" run in_ts.ts', commands.wheel);
  type(`ln -s "$0" .venv\n${samplesOf("docs/learn/install.md", "sh").at(-1)}`, venv);
  const flags = "--noEmit --strict --skipLibCheck --module preserve --target es2022 in_ts.ts wrong.ts".split(" ");
  const { stdout } = spawnSync(join(repository, "node_modules/.bin/tsc"), flags, { cwd, encoding: "utf8" });
  expect(stdout.match(/^\w+\.ts\(\d+/gm)).toEqual(["wrong.ts(2"]);
  expect(type('"$0" plan in_ts.ts --json', commands.wheel)).toBe("");
});

test("the command passes on arguments, variables, statuses and signals, also through links", async () => {
  const { cwd, env, type } = project({
    "env.toml": `graph.name = "env"
      node = [{ name = "a", operator = "subprocess", params.argv = ["printenv", "a.b"] }]`,
  });
  type(
    'mkdir -p a/b "c d"; ln -s "$0" "c d/first"; ln -s "../../c d/first" a/b/freshet; ln -s a/b e',
    commands.archive,
  );
  const start = (args) => spawnSync("e/freshet", args, { cwd, env: { ...env, "a.b": "7" }, encoding: "utf8" });
  expect(start(["run", "env.toml"]).status).toBe(0);
  expect(start(["output", "env", "none", "a"]).stdout).toBe("7\n");
  expect(start(["status", "--env-file", "no * file"])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("cannot read --env-file no * file"),
  });
  expect(type("cd e; PATH=:$PATH freshet --version")).toMatch(/\d/);
  const daemon = spawn(join(venv, "bin/python"), ["-m", "freshet", "daemon", "--no-web"], { cwd, env });
  onTestFinished(() => void daemon.kill("SIGKILL"));
  await once(daemon.stderr, "data");
  expect(run("ps", ["-o", "args=", "-p", daemon.pid])).toContain("/lib/freshet/node ");
  daemon.kill("SIGTERM");
  expect(await once(daemon, "exit")).toEqual([0, null]);
});

test("moving between the npm package, the archive and the wheel makes nothing stale", () => {
  const { type } = project({}, { PATH: `${withPython().PATH}:${dirname(process.execPath)}` });
  type('"$0" init', commands.npm);
  const files = [...Object.keys(graphs), "graph.toml --partition 2026-09-08"];
  for (const maker of Object.values(commands)) {
    type("rm -rf .freshet");
    for (const file of files) {
      type(`"$0" run ${file}`, maker);
      for (const reader of Object.values(commands)) expect(type(`"$0" plan ${file} --json`, reader)).toBe("");
    }
  }
});

test("a fleet may mix them", async () => {
  const { url } = await natsServer();
  const { cwd, env, type } = project({}, { FRESHET_STORE: url });
  const npm = `"${process.execPath}" "${commands.npm}"`;
  type(`PATH="$0" ${npm} publish ${Object.keys(graphs).join(" ")}; ${npm} tables "$PWD/tables"`, withPython().PATH);
  for (const [command, ...args] of [
    [commands.archive, "daemon", "--no-worker", "--no-web"],
    [commands.wheel, "worker"],
  ]) {
    const child = spawn(command, args, { cwd, env, stdio: "ignore" });
    const ended = once(child, "exit");
    onTestFinished(async () => {
      child.kill();
      await ended;
    });
  }
  await until(() => type(`${npm} workers --json`) !== "");
  for (const file of Object.keys(graphs)) {
    const name = file.split(".")[0];
    type(`${npm} start ${name} none`);
    await until(() => type(`${npm} status ${name} none || true`).includes("complete"));
    expect(type(`${npm} output ${name} none total`)).toBe("6\n");
    expect(type(`"$0" plan ${file} --json`, commands.wheel)).toBe("");
  }
});

test.runIf(process.platform === "linux")("auditwheel agrees with the wheel's tag, and its RECORD is right", () => {
  const [tag] = /manylinux\w+/.exec(built.wheel);
  expect(run(join(tools, "auditwheel"), ["show", built.wheel])).toMatch(RegExp(`consistent with[^"]*"${tag}"`));
  const folder = scratchFolder();
  run(join(tools, "wheel"), ["unpack", "--dest", folder, built.wheel]);
  const licences = run("sh", ["-c", "cat */*.dist-info/licenses/THIRD* | grep ^=="], { cwd: folder });
  for (const name of ["Node ", "duckdb", "better-sqlite3", "esbuild", "koffi", "react"])
    expect(licences).toContain(name);
});

test.runIf(process.platform === "linux")(
  "a binary for another processor or with a library of its own is refused",
  () => {
    const files = [["tar", { bytes: fs.readFileSync("/bin/tar") }]];
    expect(() => platformTag(files, `linux-${process.arch}`)).toThrow(/^tar needs libacl/);
    expect(() => platformTag(files, process.arch === "x64" ? "linux-arm64" : "linux-x64")).toThrow("tar is not for");
  },
);

test("a downloaded Node must have its checksum, and the same files give the same bytes", async () => {
  const { version, program, licence } = runningNode();
  const name = `node-v${version}-${process.platform}-${process.arch}`;
  const tarball = await archiveOf(name, Object.entries({ "bin/node": program, LICENSE: licence }));
  const hashOf = (bytes) => createHash("sha256").update(bytes).digest("hex");
  let listed = "0".repeat(64);
  const server = createServer(({ url }, response) =>
    response.end(url.endsWith("SHASUMS256.txt") ? `${listed}  ${name}.tar.gz\n` : tarball),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const env = { NODEJS_ORG_MIRROR: `http://127.0.0.1:${server.address().port}`, TZ: "Pacific/Auckland" };
  const build = (...args) => buildRelease(scratchFolder(), args, env);
  const hashes = ({ archive, wheel }) => [archive, wheel].map((path) => hashOf(fs.readFileSync(path)));

  await expect(build("--node", version)).rejects.toThrow(`has the checksum ${hashOf(tarball)}, not 000`);
  listed = hashOf(tarball);
  expect(hashes(await build("--node", version))).toEqual(hashes(built));
  await once(server.close(), "close");
  await expect(build("--node", version)).rejects.toThrow("cannot be reached");
  expect((await build()).stderr).toContain(`Using this machine's Node ${version}`);
});
