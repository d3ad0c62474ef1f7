// The checks of `freshet doctor`, apart from the store backend's own.
import { formatDuration, formatTime } from "../model/duration.js";
import { messageOf, UserError } from "../model/errors.js";
import { usesGraphDir } from "../model/graph.js";
import { keys, lastName, patterns, runLabel } from "../model/keys.js";
import type { GraphRecord } from "../model/records.js";
import type { AssetHealth } from "../model/statuses.js";
import { plural, someOf } from "../model/text.js";
import { lateMs } from "../model/timetable.js";
import { isServed, leaseHolder, silentDaemon } from "../records/holders.js";
import type { ExamineOptions, Observation } from "../store/store.js";
import { listBackfills } from "./backfill-status.js";
import { auditBlobs, faultText, mendingBlobs } from "./blob-audit.js";
import { poolStatuses } from "./capacity.js";
import { skewedClock } from "./clocks.js";
import type { Control } from "./control.js";
import { activeRuns } from "./find.js";
import { followedAssets, hasMaker, publishedFollowers } from "./followed.js";
import { graphStatuses } from "./graph-status.js";
import { Health } from "./health.js";

type Verdict = Omit<Observation, "check">;
type Published = ReadonlyMap<string, GraphRecord>;

const ok = (message: string): Verdict => ({ level: "ok", message });
const warning = (message: string): Verdict => ({ level: "warning", message });
const error = (message: string): Verdict => ({ level: "error", message });

const faultsMax = 20;

async function writing({ records }: Control): Promise<Verdict> {
  await records.leases.put(keys.probe, { holder: "doctor" }, { ttlMs: 1000 });
  await records.leases.delete(keys.probe);
  return ok(`${records.location} takes writes`);
}

async function blobs(control: Control): Promise<Verdict> {
  const { sound, faults } = await auditBlobs(control);
  if (faults.length === 0) return ok(`${plural(sound, "blob")} read, and none is damaged or missing`);
  const more =
    faults.length > faultsMax ? [`so are ${faults.length - faultsMax} more, which "freshet backup" names`] : [];
  const message = [...faults.slice(0, faultsMax).map(faultText), ...more, mendingBlobs].join("; ");
  return faults.some(({ needed_by }) => needed_by) ? error(message) : warning(message);
}

async function clocks(control: Control, published: Published): Promise<Verdict> {
  const skew = await skewedClock(control);
  const now = control.world.clock.now();
  if (skew) {
    const { host, aheadMs } = skew;
    const how = `about ${formatDuration(Math.abs(aheadMs))} ${aheadMs > 0 ? "ahead of" : "behind"}`;
    return warning(`the clock of ${host} is ${how} this one; keep both in step with NTP`);
  }
  for (const [graph, { adopted_at_ms }] of published) {
    const firedAtMs = (await control.records.cursors.get(keys.cursor(graph)))?.value.fired_at_ms ?? 0;
    const latest = Math.max(firedAtMs, adopted_at_ms);
    if (latest < now + lateMs) continue;
    const what = `${graph} was last ${latest === firedAtMs ? "fired" : "published"} at ${formatTime(latest)}`;
    return warning(`${what}, which is in the future; check this clock. Runs made ahead of time are not made again`);
  }
  return ok(`it is ${formatTime(now)}, and nothing in the store disagrees`);
}

async function daemon(control: Control, published: Published): Promise<Verdict> {
  const holder = await leaseHolder(control.records, control.world, keys.daemonLease);
  const schedules = [...published.values()].filter(
    ({ schedule, sources, paused }) => (schedule || sources === "followed") && !paused,
  ).length;
  const who = holder && `process ${holder.process.pid} on ${holder.host}`;
  if (holder?.fires === false && schedules > 0) {
    return warning(
      `${who} is "freshet dev", which fires no schedule; give it --schedules, or stop it for "freshet daemon"`,
    );
  }
  if (holder) return ok(`${who} is scheduling`);
  const backfills = (await listBackfills(control)).filter(({ state }) => state === "active").length;
  const waiting = [schedules > 0 && plural(schedules, "schedule"), backfills > 0 && plural(backfills, "backfill")];
  if (schedules + backfills === 0) return ok("none is running, and no schedule or backfill needs one");
  const silent = await silentDaemon(control.records);
  const wayOut = silent ? `${silent}; see its log, or start another` : 'start "freshet daemon"';
  return error(`none is at work, for ${waiting.filter(Boolean).join(" and ")}; ${wayOut}`);
}

async function schedules(control: Control): Promise<Verdict> {
  const behind = (await graphStatuses(control)).flatMap(({ graph, missed }) => (missed ? `${graph} (${missed})` : []));
  if (behind.length === 0) return ok("no partition was missed");
  return warning(`partitions were missed by ${someOf(behind, 8)}; "freshet status GRAPH" shows them`);
}

async function sources(control: Control): Promise<Verdict> {
  const unmade: string[] = [];
  for (const graph of await publishedFollowers(control))
    for (const asset of followedAssets(graph))
      if (!(await hasMaker(control, asset))) unmade.push(`${asset} (for ${graph.name})`);
  if (unmade.length === 0) return ok("each asset that a published graph follows has a graph that makes it");
  return error(`no graph makes ${someOf(unmade, 20)}; publish one that does, or change the graph that follows it`);
}

async function assets(control: Control): Promise<Verdict> {
  const health = await Health.of(control);
  const all = await health.judge(health.assets(), false);
  const failing = (severity: "error" | "warn") => (asset: AssetHealth) =>
    asset.checks.some((check) => check.state === "failed" && check.severity === severity);
  const faults = Object.entries<(asset: AssetHealth) => unknown>({
    late: ({ freshness }) => freshness === "late",
    failed: ({ failed_partitions }) => failed_partitions,
    "a check fails": failing("error"),
    "a check warns": failing("warn"),
    "a check was cancelled": ({ checks }) => checks.some(({ state }) => state === "cancelled"),
    blocked: ({ blocked_by }) => blocked_by,
  }).flatMap(([fault, has]) => {
    const names = all.filter(has).map(({ asset }) => asset);
    return names.length > 0 ? `${fault}: ${someOf(names, 8)}` : [];
  });
  if (faults.length > 0) return warning(`${faults.join("; ")}; "freshet assets" shows them`);
  const least = all.reduce((runs, { runs_examined = Infinity }) => Math.min(runs, runs_examined), Infinity);
  const reach = least === Infinity ? "" : ` in the last ${plural(least, "run")} of its graph`;
  return ok(`none is late, and none has failed, fails a check or is blocked${reach}`);
}

async function pools(control: Control): Promise<Verdict> {
  const unserved = (await poolStatuses(control)).filter(({ pending, slots }) => pending > 0 && slots === 0);
  if (unserved.length === 0) return ok("each pool that has tasks waiting has a worker");
  const names = unserved.map(({ pool, pending }) => `${pool} (${plural(pending, "task")})`);
  const wayOut = control.records.store.queue ? '"freshet worker"' : '"freshet daemon", without --no-worker';
  return error(`no worker serves ${someOf(names, 8)}; start ${wayOut}`);
}

async function runs(control: Control): Promise<Verdict> {
  const unserved: string[] = [];
  for (const name of await activeRuns(control)) {
    if (!(await isServed(control.records, control.world, name, name.run))) unserved.push(runLabel(name));
  }
  if (unserved.length === 0) return ok("each active run has a process that serves it");
  return warning(`no process serves ${someOf(unserved)}; "freshet status GRAPH PARTITION" says how to resume one`);
}

async function folders(control: Control, published: Published, isFolder: (path: string) => boolean): Promise<Verdict> {
  for (const [graph, { dir, work, definition }] of published) {
    const { shipped, nodes } = await control.records.definitions.get(definition);
    const inFleet = !shipped && nodes.some(usesGraphDir) ? [dir] : [];
    const needed = control.records.store.queue ? inFleet : shipped ? [work] : [work, dir];
    const gone = needed.find((path) => !isFolder(path));
    if (gone)
      return warning(
        `${graph} was published from ${gone}, which is not on this machine; ${control.records.store.queue ? 'ship what it needs with "files", and ' : ""}publish it again`,
      );
  }
  return ok(`${published.size} published, each with its definition and folders`);
}

export async function examine(
  control: Control,
  isFolder: (path: string) => boolean,
  options: ExamineOptions,
): Promise<Observation[]> {
  const entries = await control.records.graphs.list({ pattern: patterns.graphs });
  const published = new Map(entries.map(({ key, value }) => [lastName(key), value]));
  const failed =
    (check: string) =>
    (fault: unknown): Observation => {
      if (!(fault instanceof UserError)) throw fault;
      return { check, ...error(messageOf(fault)) };
    };
  const observe = (check: string, look: () => Promise<Verdict>): Promise<Observation> =>
    look().then((verdict) => ({ check, ...verdict }), failed(check));
  return [
    await observe("store", () => writing(control)),
    ...[await control.records.store.examine(options).catch(failed("durability"))].flat(),
    await observe("blobs", () => blobs(control)),
    await observe("clock", () => clocks(control, published)),
    await observe("graphs", () => folders(control, published, isFolder)),
    await observe("daemon", () => daemon(control, published)),
    await observe("schedules", () => schedules(control)),
    await observe("sources", () => sources(control)),
    await observe("assets", () => assets(control)),
    await observe("pools", () => pools(control)),
    await observe("runs", () => runs(control)),
  ];
}
