// Runs the built command inside the test's own process, which saves starting Node for each command.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { Readable, Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import { compileFunction } from "node:vm";

const require = createRequire(import.meta.url);
const folder = fileURLToPath(new URL("../../dist/command/", import.meta.url));

/** A process has one environment and one working folder, so it runs one command at a time. */
export let isBusy = false;

function setEnvironment(variables) {
  for (const name of Object.keys(process.env)) delete process.env[name];
  for (const [name, value] of Object.entries(variables)) if (value !== undefined) process.env[name] = value;
}

function collector() {
  const chunks = [];
  const stream = new Writable({
    write(chunk, _, done) {
      chunks.push(chunk);
      done();
    },
  });
  return Object.assign(stream, { text: () => Buffer.concat(chunks).toString() });
}

/** Gives the process a command's environment, folder and streams. Returns a function that restores its own. */
function impersonate(env, cwd, streams) {
  const own = Object.getOwnPropertyDescriptors(process);
  const [ownEnv, ownCwd] = [{ ...process.env }, process.cwd()];
  const listeners = new Set(process.eventNames().flatMap((event) => process.listeners(event)));
  process.chdir(cwd);
  setEnvironment(env);
  for (const [name, value] of Object.entries(streams)) Object.defineProperty(process, name, { get: () => value });
  return () => {
    for (const name of Object.keys(streams)) Object.defineProperty(process, name, own[name]);
    for (const event of process.eventNames())
      for (const listener of process.listeners(event)) if (!listeners.has(listener)) process.off(event, listener);
    setEnvironment(ownEnv);
    process.chdir(ownCwd);
  };
}

const compiled = new Map();

/** Loads a file of the command with new module state, so that no command finds another's caches. It compiles only once. */
function loadAfresh(file, modules = new Map()) {
  if (modules.has(file)) return modules.get(file).exports;
  const parameters = ["exports", "require", "module", "__filename", "__dirname"];
  if (!compiled.has(file))
    compiled.set(file, compileFunction(readFileSync(file, "utf8"), parameters, { filename: file }));
  const module = { exports: {} };
  modules.set(file, module);
  const own = (name) => (name.startsWith(".") ? loadAfresh(join(dirname(file), name), modules) : require(name));
  compiled.get(file)(module.exports, own, module, file, dirname(file));
  return module.exports;
}

/** esbuild keeps its process, with the environment and working folder that it first met. */
async function stopBundler() {
  const file = require.resolve("esbuild");
  await require.cache[file]?.exports.stop();
  delete require.cache[file];
}

/** Runs a command, and returns its exit status and output. */
export async function runInProcess(args, { env, cwd }) {
  const [stdout, stderr] = [collector(), collector()];
  const restore = impersonate(env, cwd, { stdin: Readable.from([]), stdout, stderr });
  isBusy = true;
  try {
    const exit = await loadAfresh(join(folder, "execute.cjs")).execute(args);
    return { exit, stdout: stdout.text(), stderr: stderr.text() };
  } finally {
    await stopBundler();
    isBusy = false;
    restore();
  }
}
