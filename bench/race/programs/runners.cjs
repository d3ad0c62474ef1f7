// What the two minimal runners share: the graph's order, their database, and a shell that launches programs.
const { spawn } = require("node:child_process");
const Database = require("better-sqlite3");
const { shape, size } = require("./work.cjs");

const total = shape === "fan" ? size + 2 : size;
const last = total - 1;
const unmet = new Int32Array(total).fill(1);
if (shape === "fan") unmet[last] = size;

function dependents(task) {
  if (task === last) return [];
  if (shape === "chain") return [task + 1];
  return task === 0 ? Array.from({ length: size }, (_, i) => i + 1) : [last];
}

let done = 0;

/** Returns the tasks that are ready now that these are done, or ends the process after the last. */
function readyAfter(tasks) {
  done += tasks.length;
  // The caller may still have to commit them.
  if (done === total) process.nextTick(process.exit, 0);
  return tasks.flatMap(dependents).filter((next) => --unmet[next] === 0);
}

function openDatabase(schema) {
  return new Database("runner.db").exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; ${schema}`);
}

/** A long-lived shell, which starts one program at a time, without pipes. */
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

process.exitCode = 1;
module.exports = { total, readyAfter, openDatabase, shellSlot };
