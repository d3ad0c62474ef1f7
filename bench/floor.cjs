// The least that a durable orchestrator in Node can do: start `true` for each task, on two slots, and sync one
// row to SQLite before the task's dependents start. It has no claims, logs, retries or process groups.
// Usage: floor.cjs chain|fan N
const { spawn } = require("node:child_process");
const Database = require("better-sqlite3");

const [shape, count] = process.argv.slice(2);
const width = Number(count);
const total = shape === "fan" ? width + 2 : width;
const last = total - 1;

const db = new Database("floor.db");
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
  return task === 0 ? Array.from({ length: width }, (_, i) => i + 1) : [last];
}

const unmet = new Int32Array(total).fill(1);
if (shape === "fan") unmet[last] = width;
const env = { ...process.env };
const ready = [0];
let finished = [];
let freeSlots = 2;
let committed = 0;

function dispatch() {
  for (; ready.length > 0 && freeSlots > 0; freeSlots--) {
    const task = ready.pop();
    const child = spawn("true", [], { stdio: ["ignore", "pipe", "pipe"], env });
    child.stdout.resume();
    child.stderr.resume();
    child.on("close", (status) => {
      if (status !== 0) throw new Error(`true exited with ${status}`);
      freeSlots++;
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
