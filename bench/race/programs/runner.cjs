// The least that a durable orchestrator in Node can do: run each task, and sync one row to SQLite before its dependents
// start. It has no claims, logs, retries or process groups, and its functions run in its own thread.
// With LAUNCH=sh a long-lived shell starts the programs, without pipes.
const { spawn } = require("node:child_process");
const Database = require("better-sqlite3");
const { kind, shape, size, slots, spawnTrue } = require("./work.cjs");

const total = shape === "fan" ? size + 2 : size;
const last = total - 1;

const db = new Database("runner.db");
db.pragma("journal_mode = WAL");
db.pragma("synchronous = FULL");
db.exec("CREATE TABLE done (task INTEGER PRIMARY KEY, at INTEGER, output TEXT)");
const insert = db.prepare("INSERT INTO done VALUES (?, ?, ?)");
const commit = db.transaction((tasks) => {
  for (const task of tasks) insert.run(task, Date.now(), "{}");
});

function dependents(task) {
  if (task === last) return [];
  if (shape === "chain") return [task + 1];
  return task === 0 ? Array.from({ length: size }, (_, i) => i + 1) : [last];
}

function shellSlot() {
  const shell = spawn("sh", [], { stdio: ["pipe", "pipe", "inherit"] });
  let onStatus;
  shell.stdout.on("data", (data) => onStatus(Number(data)));
  return () =>
    new Promise((resolve, reject) => {
      onStatus = (status) => (status === 0 ? resolve() : reject(new Error(`true exited with ${status}`)));
      // By its path, or the shell would use its own.
      shell.stdin.write("/bin/true </dev/null >>log 2>&1; echo $?\n");
    });
}

function makeSlot() {
  if (kind === "function") return () => new Promise(setImmediate);
  return process.env.LAUNCH === "sh" ? shellSlot() : spawnTrue;
}

const unmet = new Int32Array(total).fill(1);
if (shape === "fan") unmet[last] = size;
const free = Array.from({ length: slots }, makeSlot);
const ready = [0];
let finished = [];
let committed = 0;

function dispatch() {
  while (ready.length > 0 && free.length > 0) {
    const [task, slot] = [ready.pop(), free.pop()];
    slot().then(() => {
      free.push(slot);
      if (finished.push(task) === 1) setImmediate(flush);
      dispatch();
    });
  }
}

/** The tasks that ended in one turn of the event loop share a commit. */
function flush() {
  const tasks = finished;
  finished = [];
  commit(tasks);
  committed += tasks.length;
  if (committed === total) process.exit(0);
  for (const next of tasks.flatMap(dependents)) if (--unmet[next] === 0) ready.push(next);
  dispatch();
}

process.exitCode = 1;
dispatch();
