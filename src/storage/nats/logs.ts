// Stores each log as a subject of one stream.

import { KeyedQueue } from "../../util/async/keyed-queue.js";
import type { Blobs, DumpItem } from "../store.js";
import type { StoreContext } from "./bucket.js";
import { partsAfter, purge, readMessage } from "./messages.js";
import { Publisher } from "./publisher.js";
import { StreamReader } from "./reader.js";
import { NatsStream, type StoredMessage } from "./stream.js";
import { logStream, logSubjects } from "./subjects.js";

const partsAtOnce = 16;

export interface Logs extends Omit<Blobs, "put" | "get" | "names" | "removeIfOlder"> {
  readonly stream: NatsStream;
  /** Yields at least everything that was written before the call. */
  dump(): AsyncIterable<DumpItem[]>;
}

async function positionsIn(stream: NatsStream, filter: string, after: number, end: number): Promise<number[]> {
  const positions: number[] = [];
  if (end === 0) return positions;
  for await (const { deliveries, isCaughtUp } of StreamReader.each(stream, {
    filter,
    from: after,
    headersOnly: true,
  })) {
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

export function natsLogs({ nats, track, keepReserve }: StoreContext): Logs {
  const logPrefix = `${nats.fullName(logSubjects)}.`;
  const logSubject = (log: string): string => logPrefix + log.replaceAll("/", ".");
  const nameOf = (subject: string): string => subject.slice(logPrefix.length).replaceAll(".", "/");
  const stream = new NatsStream(nats, nats.fullName(logStream), () => ({ subjects: [`${logPrefix}>`] }), "large");
  const publisher = new Publisher(stream);
  const queue = new KeyedQueue();
  return {
    stream,
    async *dump() {
      for await (const batch of StreamReader.each(stream, { filter: `${logPrefix}>`, from: 0, headersOnly: false })) {
        yield batch.deliveries.map(({ message }) => ({
          kind: "log",
          name: nameOf(message.subject),
          bytes: message.data,
        }));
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
    read: (log, after) => partsAfter(stream, logSubject(log), after, partsAtOnce),
    async tail(log, parts, before = Infinity) {
      const subject = logSubject(log);
      const end = Math.min(before - 1, (await readMessage(stream, { last_by_subj: subject }))?.seq ?? 0);
      // A stream can only be read forwards, so each try starts further back.
      for (let span = 4 * parts; ; span *= 16) {
        const after = Math.max(0, end - span);
        const positions = (await positionsIn(stream, subject, after, end)).slice(-parts);
        if (positions.length === parts || after === 0)
          return partsAfter(stream, subject, (positions[0] ?? 1) - 1, positions.length);
      }
    },
    async removeUnder(prefixes) {
      for (const prefix of prefixes) await purge(stream, { filter: `${logSubject(prefix)}>` });
    },
    async trimLogs(beforeMs) {
      const firstFrom = (seq: number): Promise<StoredMessage | undefined> =>
        readMessage(stream, { seq, next_by_subj: `${logPrefix}>` });
      const last = await readMessage(stream, { last_by_subj: `${logPrefix}>` });
      // Messages are in time order, so a binary search finds the first that stays.
      let [kept, high] = [1, (last?.seq ?? 0) + 1];
      while (kept < high) {
        const middle = Math.floor((kept + high) / 2);
        const message = await firstFrom(middle);
        if (message && Date.parse(message.time) < beforeMs) kept = message.seq + 1;
        else high = middle;
      }
      if (kept > 1) await purge(stream, { seq: kept });
    },
    async logs(prefix) {
      const names = new Set<string>();
      await StreamReader.all(
        stream,
        { filter: `${logSubject(prefix)}>`, from: "current", headersOnly: true },
        ({ message }) => names.add(nameOf(message.subject)),
      );
      return [...names].sort();
    },
  };
}
