// The least that a durable orchestrator in Node can do: run each task, and sync one row to SQLite before its dependents
// start. It has no claims, logs, retries or process groups, and its functions run in its own thread.
// With LAUNCH=sh a long-lived shell starts the programs.
const { openDatabase, readyAfter, shellSlot } = require("./runners.cjs");
const { kind, slots, spawnTrue } = require("./work.cjs");

const db = openDatabase("CREATE TABLE done (task INTEGER PRIMARY KEY, at INTEGER, output TEXT)");
const insert = db.prepare("INSERT INTO done VALUES (?, ?, ?)");
const commit = db.transaction((tasks) => {
  for (const task of tasks) insert.run(task, Date.now(), "{}");
});

function makeSlot() {
  if (kind === "function") return () => new Promise(setImmediate);
  return process.env.LAUNCH === "sh" ? shellSlot() : spawnTrue;
}

const free = Array.from({ length: slots }, makeSlot);
const ready = [0];
const finished = [];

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
  const tasks = finished.splice(0);
  commit(tasks);
  ready.push(...readyAfter(tasks));
  dispatch();
}

dispatch();
