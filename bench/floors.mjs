// What the stores and a second process cost when freshet's own writes are made directly, with no engine around them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { Kvm } from "@nats-io/kv";
import { connect } from "@nats-io/transport-node";
import Database from "better-sqlite3";
import { startNats } from "./nats.mjs";
import { figure, median, printTable } from "./report.mjs";
import { inNewFolder } from "./timing.mjs";

/** Of an asset that does nothing. */
const [owner, claim, ending, record] = [17, 250, 330, 380].map((length) => "x".repeat(length));

async function msForEach(count, work) {
  const began = performance.now();
  await work();
  return (performance.now() - began) / count;
}

/** Each turn claims so many tasks in an unsynced commit, and ends and records them in a synced one. */
function onSqlite(folder, tasks, together) {
  const db = new Database(join(folder, "floor.db"));
  db.exec(`PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 256;
    CREATE TABLE entries (revision INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, value TEXT NOT NULL)`);
  const insert = db.prepare("INSERT INTO entries VALUES (?, ?, ?)");
  const update = db.prepare("UPDATE entries SET revision = ?, value = ? WHERE revision = ?");
  let revision = 0;
  const create = (key, value) => insert.run(++revision, key, value).lastInsertRowid;
  const commit = (mode, write) => db.exec(`PRAGMA synchronous = ${mode}`).transaction(write)();
  return msForEach(tasks, () => {
    const names = Array.from({ length: tasks }, (_, i) => `t${i}`);
    commit("NORMAL", () => names.map((name) => create(`freshet.owners.${name}`, owner)));
    for (let at = 0; at < tasks; at += together) {
      const turn = names.slice(at, at + together);
      const claims = commit("NORMAL", () =>
        turn.map((name) => create(`freshet.claims.${"0".repeat(20)}.${name}`, claim)),
      );
      commit("FULL", () => {
        for (const [i, name] of turn.entries()) {
          update.run(++revision, ending, claims[i]);
          create(`swale.assets.${name}.none`, record);
        }
      });
    }
  }).finally(() => db.close());
}

async function onNats(folder, tasks = 2000) {
  const server = await startNats(folder, { syncs: true });
  const connection = await connect({ servers: server.url });
  try {
    const bucket = await new Kvm(connection).create("floor");
    const names = Array.from({ length: tasks }, (_, i) => `t${i}`).values();
    const lane = async () => {
      for (const name of names) {
        await bucket.create(`owners.${name}`, owner);
        await bucket.update(`claims.${name}`, ending, await bucket.create(`claims.${name}`, claim));
        await bucket.create(`assets.${name}`, record);
      }
    };
    return await msForEach(tasks, () => Promise.all(Array.from({ length: 100 }, lane)));
  } finally {
    await connection.close();
    await server.stop();
  }
}

async function roundTrip(trips = 1000) {
  const child = spawn(process.execPath, ["-e", "process.stdin.pipe(process.stdout)"]);
  const trip = () => child.stdin.write("x") && once(child.stdout, "data");
  await trip();
  return msForEach(trips, async () => {
    for (let i = 0; i < trips; i++) await trip();
  }).finally(() => child.stdin.end());
}

const floors = {
  "an asset's four writes to SQLite, one asset at a time": (folder) => onSqlite(folder, 1000, 1),
  "the same, 100 at a time": (folder) => onSqlite(folder, 10_000, 100),
  "the same, to a nats-server that syncs each": (folder) => onNats(folder),
  "a message to another Node process, and its answer": () => roundTrip(),
};

export async function measure({ rounds, scratch }) {
  const rows = Object.entries(floors).map(([title, take]) => ({ title, take, times: [] }));
  for (let round = 0; round < rounds; round++)
    for (const { take, times } of rows) times.push(await inNewFolder(scratch, take));
  printTable([["", "ms"], ...rows.map(({ title, times }) => [title, figure(median(times))])]);
}
