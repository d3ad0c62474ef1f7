// The lower bound of freshet's design: its writes and its round trips to another process, with no engine around them. A
// task has an owner, a claim that is committed before it starts, an attempt result and a synced record, each a fixed
// text of the usual length.
const { spawn } = require("node:child_process");
const { openDatabase, readyAfter, shellSlot, total } = require("./runners.cjs");
const { kind, slots } = require("./work.cjs");

const [owner, claim, result, record] = [17, 250, 330, 380].map((length) => "x".repeat(length));

const db = openDatabase(`PRAGMA wal_autocheckpoint = 256;
  CREATE TABLE entries (revision INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL)`);
const insert = db.prepare("INSERT INTO entries VALUES (?, ?, ?)");
const update = db.prepare("UPDATE entries SET revision = ?, value = ? WHERE revision = ?");
const transact = db.transaction((write) => write());
let revision = 0;
let syncs = true;

function create(key, value) {
  insert.run(++revision, key, value);
  return revision;
}

function commit(isDurable, write) {
  if (isDurable !== syncs) db.exec(`PRAGMA synchronous = ${isDurable ? "FULL" : "NORMAL"}`);
  syncs = isDurable;
  return transact(write);
}

/**
 * Returns slots whose "function" is a byte that another Node process sends back. The calls of one turn share a write.
 */
function runnerSlots() {
  const runner = spawn(process.execPath, ["-e", "process.stdin.pipe(process.stdout)"]);
  const waiting = [];
  let unsent = 0;
  runner.stdout.on("data", ({ length }) => {
    for (const resolve of waiting.splice(0, length)) resolve();
  });
  const send = () => {
    runner.stdin.write(Buffer.alloc(unsent));
    unsent = 0;
  };
  return Array(slots).fill(() => {
    if (++unsent === 1) process.nextTick(send);
    return new Promise((resolve) => waiting.push(resolve));
  });
}

const free = kind === "function" ? runnerSlots() : Array.from({ length: slots }, shellSlot);
const ready = [0];
const finished = [];

/** Commits the results of one turn of the event loop together with the claims that follow from them. */
function turn() {
  const ended = finished.splice(0);
  ready.push(...readyAfter(ended.map(({ task }) => task)));
  const claimed = commit(ended.length > 0, () => {
    for (const { task, claimRevision } of ended) {
      update.run(++revision, result, claimRevision);
      create(`swale.assets.t${task}.none`, record);
    }
    const starting = ready.splice(Math.max(0, ready.length - free.length));
    return starting.map((task) => ({
      task,
      claimRevision: create(`freshet.claims.${"0".repeat(20)}.t${task}`, claim),
    }));
  });
  for (const held of claimed) {
    const slot = free.pop();
    slot().then(() => {
      free.push(slot);
      if (finished.push(held) === 1) setImmediate(turn);
    });
  }
}

commit(false, () => {
  for (let task = 0; task < total; task++) create(`freshet.owners.t${task}`, owner);
});
turn();
