// Checks for `doctor` that the servers never lose an acknowledged write.

import { messageOf } from "../../util/errors.js";
import { plural, someOf } from "../../util/text.js";
import { formatDuration } from "../../util/time/duration.js";
import type { DiagnoseOptions, DoctorCheck } from "../contract/administration.js";
import type { NatsClient } from "./client.js";
import { isOwn, listStreams, queueStream } from "./list-streams.js";
import type { StreamInfo } from "./stream.js";

type Finding = Omit<DoctorCheck, "check">;

interface Settings {
  readonly server_name?: string;
  readonly jetstream?: { readonly config?: { readonly sync_always?: boolean; readonly sync_interval?: number } };
}

const monitorLimitMs = 3000;
/** The silence after which a follower counts as away. It answers every second, and shows 0 if it never has. */
const silentNanos = 5e9;
/** The most entries that a healthy follower lacks. One that fails to catch up still answers. */
const lagMax = 1000;

const namesOf = (streams: readonly StreamInfo[]): string => someOf(streams.map(({ config }) => config.name));

function replicas(nats: NatsClient, streams: readonly StreamInfo[]): Finding {
  const few = streams.filter(({ config }) => config.num_replicas < 3);
  const volatile = streams.filter(({ config }) => config.storage === "memory" || config.persist_mode === "async");
  if (volatile.length > 0) {
    const message = `acknowledged writes can be lost: ${namesOf(volatile)} would not survive a restart, being in memory or written asynchronously; back the store up, and restore it to new streams`;
    return { level: "error", message };
  }
  if (few.length === 0)
    return { level: "ok", message: "each stream has three replicas or more, and survives the loss of a server" };
  const least = Math.min(...few.map(({ config }) => config.num_replicas));
  const what =
    least === 1 ? "acknowledged writes can be lost with one server's disk" : "work stops when one server does";
  const advice = nats.isStandalone
    ? "use a cluster of three servers"
    : 'run "nats stream edit NAME --replicas 3" for each';
  const message = `${what}: there is only ${plural(least, "replica")} of ${namesOf(few)}; ${advice}`;
  return { level: "warning", message };
}

function servers(streams: readonly StreamInfo[]): Finding {
  const followers = streams.flatMap(({ cluster }) => cluster?.replicas ?? []);
  const away = new Set(
    followers.filter(({ offline, active }) => offline || active === 0 || active > silentNanos).map(({ name }) => name),
  );
  if (away.size > 0) {
    const message = `no answer from ${someOf([...away])}; bring it back before another server fails`;
    return { level: "warning", message };
  }
  const behind = new Set(followers.filter(({ lag = 0 }) => lag > lagMax).map(({ name }) => name));
  if (behind.size === 0) return { level: "ok", message: "every server that holds a stream answers, and keeps up" };
  const message = `a replica is far behind on ${someOf([...behind])}; stop no other server until it has caught up, and restart it if it does not gain within a minute`;
  return { level: "warning", message };
}

async function settingsAt(monitor: string): Promise<Required<Settings> | string> {
  try {
    const response = await fetch(new URL("/varz", monitor), { signal: AbortSignal.timeout(monitorLimitMs) });
    const { server_name, jetstream } = (await response.json().catch(() => ({}))) as Settings;
    return server_name && jetstream?.config
      ? { server_name, jetstream }
      : `${monitor} is not the monitoring port of a JetStream server`;
  } catch (error) {
    return `${monitor} does not answer (${messageOf((error as Error).cause ?? error)})`;
  }
}

/** Lists servers for a message. An unnamed server, which is never in a cluster, generates a long name. */
const serversNamed = (names: readonly string[]): string =>
  someOf(names.map((name) => (/^N[A-Z2-7]{55}$/.test(name) ? "the server" : name)));

/** Checks how the servers sync, which only their monitoring ports reveal. */
async function syncing(
  nats: NatsClient,
  streams: readonly StreamInfo[],
  monitors: readonly string[],
): Promise<Finding> {
  const answers = await Promise.all(monitors.map(settingsAt));
  const known = answers.filter((answer) => typeof answer !== "string");
  const lazy = known.filter(({ jetstream }) => !jetstream.config?.sync_always);
  const [first] = lazy;
  if (first) {
    const interval = formatDuration((first.jetstream.config?.sync_interval ?? 0) / 1e6);
    const who = serversNamed(lazy.map(({ server_name }) => server_name));
    const message = `acknowledged writes can be lost in a power cut: on ${who}, files are synced only every ${interval}; set "sync_interval: always" in the jetstream block`;
    return { level: "warning", message };
  }
  const holders = streams.flatMap(({ cluster }) =>
    [cluster?.leader ?? [], cluster?.replicas?.map(({ name }) => name) ?? []].flat(),
  );
  const unseen = [...new Set(holders.length > 0 ? holders : [nats.server.server_name])].filter(
    (name) => !known.some(({ server_name }) => server_name === name),
  );
  if (unseen.length === 0) return { level: "ok", message: "every server syncs each write before it acknowledges it" };
  const advice =
    answers.find((answer) => typeof answer === "string") ??
    "to check, give each server's monitoring port, as in --monitor http://host:8222";
  const message = `acknowledged writes can be lost in a power cut, unless "sync_interval: always" is set on ${serversNamed(unseen)}, which is not the default; ${advice}`;
  return { level: "warning", message };
}

export async function diagnoseServers(nats: NatsClient, { monitors = [] }: DiagnoseOptions): Promise<DoctorCheck[]> {
  const streams = (await listStreams(nats)).filter((info) => isOwn(nats, info));
  const queue = nats.isStandalone ? undefined : await queueStream(nats);
  return [
    { check: "replicas", ...replicas(nats, streams) },
    ...(nats.isStandalone ? [] : [{ check: "servers", ...servers(streams.concat(queue ?? [])) }]),
    { check: "durability", ...(await syncing(nats, streams, monitors)) },
  ];
}
