// Blobs are objects in JetStream's object store layout. The object store's own client replaces an object that exists,
// which hangs whoever is reading it; here the first writer wins.
import { createHash, randomBytes } from "node:crypto";
import { type Blobs, StoreError } from "../store.js";
import { Turns } from "../turns.js";
import type { Shared } from "./bucket.js";
import { partsAfter, purge, read } from "./messages.js";
import { Publisher } from "./publisher.js";
import { Reader } from "./reader.js";
import { bytesOf, type StoredMessage, Stream } from "./stream.js";
import { objectBucket } from "./subjects.js";

interface ObjectInfo {
  readonly mtime: string;
  readonly nuid: string;
  readonly chunks: number;
  readonly digest: string;
  /** It is being removed, or its remover died. */
  readonly deleted?: boolean;
}

const chunkBytes = 256 * 1024;

/** With padding, as the other clients write it. */
const base64Url = (bytes: Buffer): string => bytes.toString("base64").replaceAll("+", "-").replaceAll("/", "_");
const digestOf = (bytes: Uint8Array): string => `SHA-256=${base64Url(createHash("sha256").update(bytes).digest())}`;
const infoOf = (stored: StoredMessage): ObjectInfo => JSON.parse(bytesOf(stored).toString());

export type Objects = Pick<Blobs, "put" | "get" | "names" | "removeIfOlder" | "removeUnder"> & {
  readonly stream: Stream;
};

export function natsObjects({ link, track }: Shared): Objects {
  const bucket = link.named(objectBucket);
  const infoSubject = (name: string): string => `$O.${bucket}.M.${base64Url(Buffer.from(name))}`;
  const chunkSubject = (nuid: string): string => `$O.${bucket}.C.${nuid}`;
  const stream = new Stream(link, `OBJ_${bucket}`, () => ({
    subjects: [`$O.${bucket}.C.>`, `$O.${bucket}.M.>`],
    allow_rollup_hdrs: true,
    allow_direct: true,
  }));
  const publisher = new Publisher(stream);
  const turns = new Turns();

  const describe = (name: string, info: ObjectInfo, expect: number): Promise<number | "conflict"> =>
    publisher.publish({
      subject: infoSubject(name),
      data: Buffer.from(JSON.stringify(info)),
      headers: { "Nats-Rollup": "sub" },
      expect,
    });

  /** Dates an existing blob anew. If there is none, it gives what a new one's description must expect. */
  async function touch(name: string): Promise<number | "touched"> {
    for (;;) {
      const stored = await read(stream, { last_by_subj: infoSubject(name) });
      if (!stored || infoOf(stored).deleted) return stored?.seq ?? 0;
      const dated = { ...infoOf(stored), mtime: new Date().toISOString() };
      if ((await describe(name, dated, stored.seq)) !== "conflict") return "touched";
    }
  }

  /** A conditional write decides between this and a `touch`. On a cluster a purge would not: both can succeed. */
  async function removeIfOlder(name: string, beforeMs: number): Promise<void> {
    const stored = await read(stream, { last_by_subj: infoSubject(name) });
    if (!stored || Date.parse(infoOf(stored).mtime) >= beforeMs) return;
    const marked = await describe(name, { ...infoOf(stored), deleted: true }, stored.seq);
    if (marked === "conflict") return removeIfOlder(name, beforeMs);
    await purge(stream, { filter: chunkSubject(infoOf(stored).nuid) });
    await purge(stream, { filter: infoSubject(name), seq: marked + 1 });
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
    let found = await touch(name);
    if (found === "touched") return;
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
    const info = { name, bucket, nuid, size: bytes.length, chunks, digest: digestOf(bytes) };
    const whole = { ...info, mtime: new Date().toISOString(), options: { max_chunk_size: chunkBytes } };
    for (; found !== "touched"; found = await touch(name))
      if ((await describe(name, whole, found)) !== "conflict") return;
    // Another writer won. Chunks that stay behind only take up room.
    await purge(stream, { filter: chunkSubject(nuid) }).catch(() => {});
  }

  return {
    stream,
    put: (name, bytes) => track(() => turns.take(name, () => put(name, bytes))),
    names: (prefix) => namesUnder([prefix]),
    removeIfOlder,
    async removeUnder(prefixes) {
      for (const name of await namesUnder(prefixes)) await removeIfOlder(name, Infinity);
    },
    async get(name) {
      const stored = await read(stream, { last_by_subj: infoSubject(name) });
      if (!stored || infoOf(stored).deleted) return undefined;
      const { nuid, chunks, digest } = infoOf(stored);
      const bytes = Buffer.concat((await partsAfter(stream, chunkSubject(nuid), 0, chunks)).map((part) => part.bytes));
      return digestOf(bytes) === digest ? bytes : undefined;
    },
  };
}
