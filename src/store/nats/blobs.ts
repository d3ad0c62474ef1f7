// Blobs are objects in JetStream's object store layout, and logs are subjects of one stream. The object store's own
// client replaces an object that exists, which hangs whoever is reading it; here the first writer wins.
import { createHash, randomBytes } from "node:crypto";
import { type Blobs, type LogPart, StoreError } from "../store.js";
import { Turns } from "../turns.js";
import type { Shared } from "./bucket.js";
import { Patience } from "./patience.js";
import { Publisher } from "./publisher.js";
import { Reader } from "./reader.js";
import { bytesOf, type MessageQuery, refusal, type StoredMessage, Stream } from "./stream.js";

interface ObjectInfo {
  readonly mtime: string;
  readonly nuid: string;
  readonly chunks: number;
  readonly digest: string;
}

const objectBucket = "freshet_blobs";
const logPrefix = "freshet.logs.";
const chunkBytes = 256 * 1024;
const partsAtOnce = 16;

/** With padding, as the other clients write it. */
const base64Url = (bytes: Buffer): string => bytes.toString("base64").replaceAll("+", "-").replaceAll("/", "_");
const digestOf = (bytes: Uint8Array): string => `SHA-256=${base64Url(createHash("sha256").update(bytes).digest())}`;
const infoSubject = (name: string): string => `$O.${objectBucket}.M.${base64Url(Buffer.from(name))}`;
const chunkSubject = (nuid: string): string => `$O.${objectBucket}.C.${nuid}`;
const logSubject = (log: string): string => logPrefix + log.replaceAll("/", ".");

const read = (stream: Stream, query: MessageQuery): Promise<StoredMessage | undefined> =>
  stream.message(query, new Patience(stream.link));

async function partsAfter(stream: Stream, subject: string, after: number, count: number): Promise<LogPart[]> {
  const parts: LogPart[] = [];
  while (parts.length < count) {
    const next = await read(stream, { seq: (parts.at(-1)?.position ?? after) + 1, next_by_subj: subject });
    if (!next) break;
    parts.push({ bytes: bytesOf(next), position: next.seq });
  }
  return parts;
}

async function purge(stream: Stream, request: { readonly filter?: string; readonly seq?: number }): Promise<void> {
  const reply = await stream.ask("STREAM.PURGE", request, new Patience(stream.link));
  if (reply?.error) throw refusal(reply.error);
}

const infoOf = (stored: StoredMessage): ObjectInfo => JSON.parse(bytesOf(stored).toString());

function objects({ link, track }: Shared): Pick<Blobs, "put" | "get" | "names" | "removeIfOlder" | "removeUnder"> {
  const stream = new Stream(link, `OBJ_${objectBucket}`, () => ({
    subjects: [`$O.${objectBucket}.C.>`, `$O.${objectBucket}.M.>`],
    allow_rollup_hdrs: true,
    allow_direct: true,
  }));
  const publisher = new Publisher(stream);
  const turns = new Turns();

  /** Dates an existing blob anew. False if there is none. */
  async function touch(name: string): Promise<boolean> {
    for (const subject = infoSubject(name); ; ) {
      const stored = await read(stream, { last_by_subj: subject });
      if (!stored) return false;
      const data = Buffer.from(JSON.stringify({ ...infoOf(stored), mtime: new Date() }));
      const written = await publisher.publish({ subject, data, expect: stored.seq });
      if (written === "conflict") continue;
      await purge(stream, { filter: subject, seq: written });
      return true;
    }
  }

  /** Only the description that it read goes, so a `touch` that came first keeps the chunks, and a later one fails. */
  async function removeIfOlder(name: string, beforeMs: number): Promise<void> {
    const subject = infoSubject(name);
    const stored = await read(stream, { last_by_subj: subject });
    if (!stored || Date.parse(infoOf(stored).mtime) >= beforeMs) return;
    await purge(stream, { filter: subject, seq: stored.seq + 1 });
    const left = await read(stream, { last_by_subj: subject });
    const { nuid } = infoOf(stored);
    if (!left || infoOf(left).nuid !== nuid) await purge(stream, { filter: chunkSubject(nuid) });
  }

  /** A subject hides its blob's name from filters, so this reads them all. */
  async function namesUnder(prefixes: readonly string[]): Promise<string[]> {
    const names = new Set<string>();
    const spec = { filter: `${infoSubject("")}>`, from: "current", headersOnly: true } as const;
    await Reader.all(stream, spec, ({ message }) => {
      const name = Buffer.from(message.subject.slice(infoSubject("").length), "base64url").toString();
      if (prefixes.some((prefix) => name.startsWith(prefix))) names.add(name);
    });
    return [...names].sort();
  }

  async function put(name: string, bytes: Uint8Array): Promise<void> {
    if (await touch(name)) return;
    const nuid = randomBytes(11).toString("hex");
    const chunks = Math.ceil(bytes.length / chunkBytes);
    // Each expects the one before it, so that a chunk is safe to send again.
    let expect: number | "conflict" = 0;
    for (let at = 0; at < bytes.length; at += chunkBytes) {
      expect = await publisher.publish({
        subject: chunkSubject(nuid),
        data: bytes.subarray(at, at + chunkBytes),
        expect,
      });
      if (expect === "conflict")
        throw new StoreError(`NATS lost a part of the blob ${name} as it was written; try again`);
    }
    const info = { name, bucket: objectBucket, nuid, size: bytes.length, chunks, digest: digestOf(bytes) };
    const data = Buffer.from(JSON.stringify({ ...info, mtime: new Date(), options: { max_chunk_size: chunkBytes } }));
    if ((await publisher.publish({ subject: infoSubject(name), data, expect: 0 })) !== "conflict") return;
    // Another writer won. Chunks that stay behind only take up room.
    await purge(stream, { filter: chunkSubject(nuid) }).catch(() => {});
  }

  return {
    put: (name, bytes) => track(() => turns.take(name, () => put(name, bytes))),
    names: (prefix) => namesUnder([prefix]),
    removeIfOlder,
    async removeUnder(prefixes) {
      for (const name of await namesUnder(prefixes)) await removeIfOlder(name, Infinity);
    },
    async get(name) {
      const stored = await read(stream, { last_by_subj: infoSubject(name) });
      if (!stored) return undefined;
      const { nuid, chunks, digest } = infoOf(stored);
      const bytes = Buffer.concat((await partsAfter(stream, chunkSubject(nuid), 0, chunks)).map((part) => part.bytes));
      return digestOf(bytes) === digest ? bytes : undefined;
    },
  };
}

function logs({ link, track }: Shared): Omit<Blobs, "put" | "get" | "names" | "removeIfOlder"> {
  const stream = new Stream(link, "freshet_logs", () => ({ subjects: [`${logPrefix}>`] }));
  const publisher = new Publisher(stream);
  const turns = new Turns();
  return {
    async append(log, data) {
      await track(() => turns.take(log, () => publisher.publish({ subject: logSubject(log), data })));
    },
    read: (log, after) => partsAfter(stream, logSubject(log), after, partsAtOnce),
    async tail(log, parts) {
      const positions: number[] = [];
      const spec = { filter: logSubject(log), from: 0, headersOnly: true };
      await Reader.all(stream, spec, ({ sequence }) => positions.push(sequence));
      return partsAfter(stream, spec.filter, positions.at(-parts - 1) ?? 0, Math.min(parts, positions.length));
    },
    async removeUnder(prefixes) {
      for (const prefix of prefixes) await purge(stream, { filter: `${logSubject(prefix)}>` });
    },
    async trimLogs(beforeMs) {
      const firstFrom = (seq: number): Promise<StoredMessage | undefined> =>
        read(stream, { seq, next_by_subj: `${logPrefix}>` });
      const last = await read(stream, { last_by_subj: `${logPrefix}>` });
      // Messages are in the order of their times, so halving finds the first that stays.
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
      await Reader.all(
        stream,
        { filter: `${logSubject(prefix)}>`, from: "current", headersOnly: true },
        ({ message }) => names.add(message.subject.slice(logPrefix.length).replaceAll(".", "/")),
      );
      return [...names].sort();
    },
  };
}

export function natsBlobs(shared: Shared): Blobs {
  const [stored, logged] = [objects(shared), logs(shared)];
  return {
    ...stored,
    ...logged,
    removeUnder: (prefixes) => logged.removeUnder(prefixes).then(() => stored.removeUnder(prefixes)),
  };
}
