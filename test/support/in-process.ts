// Runs the built command inside the test's own process, which saves starting Node for each command.
import { createRequire } from "node:module";
import { Readable, Writable } from "node:stream";
import { fileURLToPath } from "node:url";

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
    // Each command gets new modules, so that it finds nothing in the caches of the one before.
    for (const file of Object.keys(require.cache)) if (file.startsWith(folder)) delete require.cache[file];
    const exit = await createRequire(folder)("./execute.cjs").execute(args);
    return { exit, stdout: stdout.text(), stderr: stderr.text() };
  } finally {
    await stopBundler();
    isBusy = false;
    restore();
  }
}
