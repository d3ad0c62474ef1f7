// Looks for signs that something besides this user's own commands relies on a folder, even if nothing runs right now.

import { statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { keyPatterns, parseStoreKey } from "../core/records/store-keys.js";
import type { AppContext } from "../features/context.js";
import { openDatabase } from "../storage/sqlite/database.js";
import { isBusy } from "../storage/sqlite/errors.js";
import { databaseFile } from "../storage/sqlite/files.js";
import { tryOr } from "../util/try-or.js";

const minuteMs = 60_000;
/** How long after the start of a minute a command that cron started has begun its run. */
const cronDelayMs = 10_000;
/** How many of a graph's latest runs must have begun that way. Chance alone does it for one graph in 200. */
const cronRuns = 3;
const requestsChecked = 100;
const lockTries = 5;

/** Returns a graph whose latest runs each began at the start of another minute. */
async function graphRunByCron({ records }: AppContext): Promise<string | undefined> {
  const latest = new Map<string, number[]>();
  for await (const page of records.raw.scan(keyPatterns.runs())) {
    for (const { key, value } of page) {
      const [name, atMs] = [parseStoreKey(key), tryOr(() => JSON.parse(value).requested_at_ms, undefined)];
      if (name.kind !== "run" || atMs === undefined) continue;
      latest.set(name.graph, [...(latest.get(name.graph) ?? []), atMs].sort((a, b) => b - a).slice(0, cronRuns));
    }
  }
  const minutesOf = (times: number[]) =>
    new Set(times.filter((ms) => ms % minuteMs < cronDelayMs).map((ms) => Math.floor(ms / minuteMs)));
  return [...latest].find(([, times]) => minutesOf(times).size === cronRuns)?.[0];
}

/** Leaves out the host, since a laptop's name changes with its network. */
const userIn = (requester: string): string => requester.replace(/@[^@]*$/, "");

/** Describes a sign of other use, if there is one. */
export async function describeOtherUse(app: AppContext): Promise<string | undefined> {
  const { records, platform } = app;
  const [graph] = await records.raw.list({ pattern: keyPatterns.graphs, limit: 1 });
  if (graph) return "it has published graphs, whose daemon may only be restarting";
  const { uid } = statSync(join(records.location, databaseFile));
  if (uid !== (process.getuid?.() ?? uid)) return "it belongs to another user";
  const requests = await records.requests.list({
    pattern: keyPatterns.requests,
    reverse: true,
    limit: requestsChecked,
  });
  const other = requests.find(({ value }) => userIn(value.by) !== userIn(platform.user));
  if (other) return `${other.value.by} has used it too`;
  const timed = await graphRunByCron(app);
  return timed && `the runs of ${timed} begin on the minute, as if cron started them`;
}

/** Checks whether any connection to the database is open, as that of a web server or a program with no heartbeat. */
export async function isOpenElsewhere(folder: string): Promise<boolean> {
  for (let tries = 1; ; tries++) {
    const db = await openDatabase(folder);
    try {
      // Every connection holds a shared lock on the file for as long as it is open.
      db.exec("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK");
      return false;
    } catch (error) {
      if (!isBusy(error) || tries === lockTries) return isBusy(error);
    } finally {
      db.close();
    }
    // The other may be a command that is making this same check.
    await sleep(Math.random() * 50 * tries);
  }
}
