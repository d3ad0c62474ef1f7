// A scratch folder in which the built command runs, as it would for a user.
import { spawn } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { stringify } from "smol-toml";
import { onTestFinished, vi } from "vitest";
import { shellWord } from "../../src/util/text.js";
import { isBusy, runInProcess } from "./in-process.js";

export const repository = fileURLToPath(new URL("../..", import.meta.url));
const command = join(repository, "dist/freshet.cjs");

export const until = (condition) => vi.waitUntil(condition, { timeout: 60_000, interval: 10 });

/** Creates a folder that is removed when the test ends. */
export function scratchFolder() {
  const dir = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "freshet-test-")));
  onTestFinished(() => fs.rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  return dir;
}

/** Returns a `shell` node. `params` in `rest` adds to the command. */
export const sh = (name, command, { params, ...rest } = {}) => ({
  name,
  operator: "shell",
  ...rest,
  params: { command, ...params },
});

/** Returns a shell command that waits for the test to create a file. */
export const awaitFile = (name) => `until [ -e ${name} ]; do sleep 0.02; done`;

export const jsonLines = (text) =>
  text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

export function isAlive(pid) {
  try {
    process.kill(pid, 0);
    // A zombie is dead, though it has a pid.
    return process.platform !== "linux" || !/\) Z /.test(fs.readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

/** Under test/support/on-nats.ts, each project's store is on a server. */
export const defaultStore = { onNats: undefined, serverFolder: undefined };

/** Tells whether stores are folders, for tests that do not apply to NATS. */
export const onFolder = () => !defaultStore.onNats;

/** A preload after which a process cannot see whether others are alive, as if it had a machine to itself. */
const apart = join(repository, "test/support/apart.cjs");

/** Overrides of src/core/timings.ts. They leave enough time for a busy machine. */
export const shortTimings = {
  FRESHET_TEST_TIMINGS: JSON.stringify({ heartbeatPeriodMs: 500, heartbeatTtlMs: 7000, killGraceMs: 1500 }),
};

const wordsOf = (line) => (Array.isArray(line) ? line : line.split(" "));

/** A scratch folder with its own store, and methods that run commands in it. */
export class Project {
  dir = scratchFolder();
  /** The commands' environment, without the developer's proxy, store or cloud credentials. */
  env = {
    PATH: process.env.PATH,
    HOME: this.dir,
    FRESHET_STORE: defaultStore.onNats?.() ?? join(this.dir, "store"),
    FRESHET_LISTEN: "127.0.0.1:0",
    AWS_EC2_METADATA_DISABLED: "true",
    METADATA_SERVER_DETECTION: "none",
    AZURE_TOKEN_CREDENTIALS: "AzureCliCredential",
  };

  /** Creates the folder. If nodes are given, it writes them to graph.toml as the graph `g`. */
  constructor(nodes, graph) {
    this.write("bin/freshet", `#!/bin/sh\nexec ${shellWord(process.execPath)} ${shellWord(command)} "$@"\n`, 0o755);
    this.env.PATH = `${this.path("bin")}:${this.env.PATH}`;
    if (nodes) this.graph(nodes, graph);
  }

  /** Shortens the waits for a lost process or a program that ignores SIGTERM. */
  shortenTimings() {
    Object.assign(this.env, shortTimings);
    return this;
  }

  /** Lets its programs import the built package. */
  withPackage() {
    fs.mkdirSync(this.path("node_modules"));
    fs.symlinkSync(repository, this.path("node_modules/freshet"));
    return this;
  }

  get file() {
    return "graph.toml";
  }

  graph(nodes, graph = {}, file = this.file) {
    this.write(file, stringify({ graph: { name: "g", ...graph }, node: nodes }));
  }

  path = (name) => join(this.dir, name);
  has = (name) => fs.existsSync(this.path(name));
  read = (name) => (this.has(name) ? fs.readFileSync(this.path(name), "utf8") : "");
  lines = (name) => this.read(name).split("\n").slice(0, -1);

  write(name, content = "", mode = 0o644) {
    fs.mkdirSync(dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), content, { mode });
  }

  /** Starts a program. Its `stdout` and `stderr` grow as it writes; `ended` adds `exit`. */
  spawn(program, args, { cwd = ".", env } = {}) {
    const child = spawn(program, args, { cwd: this.path(cwd), env: { ...this.env, ...env } });
    const running = { child, stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"]) {
      child[stream].setEncoding("utf8").on("data", (text) => {
        running[stream] += text;
      });
    }
    running.ended = new Promise((resolve, reject) => {
      child.on("error", reject).on("close", (status, signal) => resolve({ ...running, exit: status ?? signal }));
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    return running;
  }

  /** Starts a command in a process of its own, for a test that signals it or works beside it. */
  start = (line, options) =>
    this.spawn(process.execPath, [...(options?.isApart ? ["-r", apart] : []), command, ...wordsOf(line)], options);

  /** Runs a command to its end, in this process where that makes no difference. */
  freshet = (line, options = {}) => {
    const [args, env] = [wordsOf(line), { ...this.env, ...options.env }];
    // Node reads its own variables only when it starts.
    const needsProcess = isBusy || options.isApart || Object.keys(env).some((name) => name.startsWith("NODE_"));
    if (needsProcess) return this.start(args, options).ended;
    return runInProcess(args, { env, cwd: this.path(options.cwd ?? ".") });
  };

  run = (flags = "", options) => this.freshet(`run ${this.file} ${flags}`.trim(), options);
  startRun = (flags = "") => this.start(`run ${this.file} ${flags}`.trim());
  json = async (line) => jsonLines((await this.freshet(`${line} --json`)).stdout);
  output = async (node) => (await this.freshet(`output g none ${node}`)).stdout.trimEnd();

  /** Returns the nodes that `status` lists, by name. */
  async nodes(run = "g none") {
    const [status] = await this.json(`status ${run}`);
    return Object.fromEntries(status?.nodes.map((node) => [node.node, node]) ?? []);
  }

  async states(run) {
    return Object.fromEntries(Object.entries(await this.nodes(run)).map(([name, { state }]) => [name, state]));
  }

  async records(prefix) {
    return Object.fromEntries((await this.json(`records ${prefix}`)).map(({ key, value }) => [key, value]));
  }

  /** Every byte that the store has on disk. */
  storedBytes() {
    const folder = defaultStore.serverFolder?.() ?? this.path("store");
    const files = fs.readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
    return files
      .map((file) => (fs.statSync(file, { throwIfNoEntry: false })?.isFile() ? fs.readFileSync(file, "latin1") : ""))
      .join("");
  }
}

/** A project whose graph is a script. */
export class Script extends Project {
  /** `code` follows the usual imports. */
  constructor(code) {
    super();
    const imports = `import { graph, PermanentError, shell } from "freshet"; import * as fs from "node:fs"; import { setTimeout as sleep } from "node:timers/promises";`;
    const helpers = `const note = (file, line) => fs.appendFileSync(file, line + "\\n"), until = async (holds) => { while (!holds()) await sleep(10); };`;
    if (code !== undefined) this.write(this.file, `${imports} ${helpers}\n${code}`);
  }

  get file() {
    return "graph.ts";
  }

  log = async (node, flags = "") => (await this.freshet(`logs g none ${node} ${flags}`.trim())).stdout;
}

/** Runs a graph, and returns the project with the result of the command and its nodes' status. */
export async function ran(nodes, { graph, env, flags } = {}) {
  const project = new Project(nodes, graph);
  const result = await project.run(flags, { env });
  return { project, ...result, nodes: await project.nodes() };
}
