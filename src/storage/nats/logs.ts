// Stores each log as a subject of one stream.

import type { Msg } from "@nats-io/transport-node";
import { KeyedQueue } from "../../util/async/keyed-queue.js";
import type { DumpItem } from "../contract/administration.js";
import type { Logs } from "../contract/logs.js";
import type { StoreContext } from "./bucket.js";
import { Publisher } from "./publisher.js";
import { StreamReader } from "./reader.js";
import { NatsStream } from "./stream.js";
import { logStream, logSubjects } from "./subjects.js";

const partsAtOnce = 16;

export interface NatsLogs extends Logs {
  readonly stream: NatsStream;
  /** Yields at least everything that was written before the call. */
  dump(): AsyncIterable<DumpItem[]>;
}

async function positionsIn(stream: NatsStream, filter: string, after: number, end: number): Promise<number[]> {
  const positions: number[] = [];
  if (end === 0) return positions;
  const spec = { filter, from: after, headersOnly: true };
  for await (const { deliveries, isCaughtUp } of StreamReader.each(stream, spec)) {
    for (const { sequence } of deliveries) positions.push(sequence);
    if (isCaughtUp || (positions.at(-1) ?? 0) >= end) break;
  }
  return positions.filter((position) => position <= end);
}

/** Splits data between UTF-8 characters, since a reader may start at any part. */
function* partsOf(data: Uint8Array, bytesMax: number): Generator<Uint8Array> {
  let rest = data;
  while (rest.length > bytesMax) {
    let end = bytesMax;
    while (end > bytesMax - 3 && ((rest[end] as number) & 0xc0) === 0x80) end--;
    yield rest.subarray(0, end);
    rest = rest.subarray(end);
  }
  yield rest;
}

export function natsLogs({ nats, track, keepReserve }: StoreContext): NatsLogs {
  const logPrefix = `${nats.fullName(logSubjects)}.`;
  const allLogs = `${logPrefix}>`;
  const logSubject = (log: string): string => logPrefix + log.replaceAll("/", ".");
  const nameOf = ({ subject }: Msg): string => subject.slice(logPrefix.length).replaceAll(".", "/");
  const stream = new NatsStream(nats, nats.fullName(logStream), () => ({ subjects: [allLogs] }), "large");
  const publisher = new Publisher(stream);
  const queue = new KeyedQueue();
  return {
    stream,
    async *dump() {
      for await (const batch of StreamReader.each(stream, { filter: allLogs, from: 0 })) {
        yield batch.deliveries.map(({ message }) => ({ kind: "log", name: nameOf(message), bytes: message.data }));
        if (batch.isPastStart || batch.isCaughtUp) return;
      }
    },
    async append(log, data) {
      const write = async (): Promise<void> => {
        await keepReserve();
        for (const part of partsOf(data, nats.dataBytesMax))
          await publisher.publish({ subject: logSubject(log), data: part });
      };
      await track(() => queue.run(log, write));
    },
    read: (log, after) => stream.partsAfter(logSubject(log), after, partsAtOnce),
    async tail(log, parts, before = Infinity) {
      const subject = logSubject(log);
      const end = Math.min(before - 1, (await stream.last(subject))?.seq ?? 0);
      // A stream can only be read forwards, so each try starts further back.
      for (let span = 4 * parts; ; span *= 16) {
        const after = Math.max(0, end - span);
        const positions = (await positionsIn(stream, subject, after, end)).slice(-parts);
        if (positions.length === parts || after === 0)
          return stream.partsAfter(subject, (positions[0] ?? 1) - 1, positions.length);
      }
    },
    async removeUnder(prefixes) {
      for (const prefix of prefixes) await stream.purge({ filter: `${logSubject(prefix)}>` });
    },
    async trim(beforeMs) {
      const last = await stream.last(allLogs);
      // Messages are in time order, so a binary search finds the first that stays.
      let [kept, high] = [1, (last?.seq ?? 0) + 1];
      while (kept < high) {
        const middle = Math.floor((kept + high) / 2);
        const message = await stream.message({ seq: middle, next_by_subj: allLogs });
        if (message && Date.parse(message.time) < beforeMs) kept = message.seq + 1;
        else high = middle;
      }
      if (kept > 1) await stream.purge({ seq: kept });
    },
    async names(prefix) {
      const names = new Set<string>();
      await StreamReader.all(stream, { filter: `${logSubject(prefix)}>`, from: "current" }, ({ message }) =>
        names.add(nameOf(message)),
      );
      return [...names].sort();
    },
  };
}
