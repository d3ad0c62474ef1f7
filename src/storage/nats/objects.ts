// Stores blobs in JetStream's object store layout. The official client replaces an existing object, which hangs whoever
// is reading it. Here the first writer wins, unless what it wrote is damaged.
import { createHash, randomBytes } from "node:crypto";
import { KeyedQueue } from "../../util/async/keyed-queue.js";
import type { Blobs } from "../contract/blobs.js";
import { FullError, StoreError } from "../contract/errors.js";
import { damagedBlob, matchesHash } from "../validate.js";
import type { StoreContext } from "./bucket.js";
import { Publisher } from "./publisher.js";
import { StreamReader } from "./reader.js";
import { NatsReserve } from "./reserve.js";
import { bytesOf, NatsStream, type StoredMessage } from "./stream.js";
import { objectBucket } from "./subjects.js";

interface ObjectInfo {
  readonly mtime: string;
  readonly nuid: string;
  readonly chunks: number;
  readonly digest: string;
  /** The object is being removed, or its remover died. */
  readonly deleted?: boolean;
}

const chunkBytesMax = 256 * 1024;
const retryDelaysMs = [200, 800, 2000];

/** Encodes with padding, as the other clients do. */
const base64Url = (bytes: Buffer): string => bytes.toString("base64").replaceAll("+", "-").replaceAll("/", "_");
const digestOf = (bytes: Uint8Array): string => `SHA-256=${base64Url(createHash("sha256").update(bytes).digest())}`;

/** Parses a description. An unreadable one stands for a damaged blob. */
function infoOf(stored: StoredMessage): ObjectInfo {
  try {
    return JSON.parse(bytesOf(stored).toString());
  } catch {
    return { mtime: stored.time, nuid: "unknown", chunks: 0, digest: "" };
  }
}

export type Objects = Blobs & {
  readonly stream: NatsStream;
  readonly reserve: NatsReserve;
};

export function natsObjects({ nats, track, keepReserve }: StoreContext): Objects {
  const bucket = nats.fullName(objectBucket);
  const infoSubject = (name: string): string => `$O.${bucket}.M.${base64Url(Buffer.from(name))}`;
  const chunkSubject = (nuid: string): string => `$O.${bucket}.C.${nuid}`;
  const subjects = [chunkSubject(">"), `${infoSubject("")}>`];
  const config = { subjects, allow_rollup_hdrs: true, allow_direct: true };
  const stream = new NatsStream(nats, `OBJ_${bucket}`, () => config, "large");
  const publisher = new Publisher(stream);
  const queue = new KeyedQueue();

  const putInfo = (name: string, info: ObjectInfo, expect: number, urgent?: boolean): Promise<number | "conflict"> =>
    publisher.publish({
      subject: infoSubject(name),
      data: Buffer.from(JSON.stringify(info)),
      headers: { "Nats-Rollup": "sub" },
      expect,
      urgent,
    });

  /** Returns a blob's bytes, or undefined if a chunk is missing or damaged. */
  async function contentOf(name: string, { nuid, chunks, digest }: ObjectInfo): Promise<Buffer | undefined> {
    const bytes = Buffer.concat((await stream.partsAfter(chunkSubject(nuid), 0, chunks)).map((part) => part.bytes));
    return (matchesHash(name, bytes) ?? digestOf(bytes) === digest) ? bytes : undefined;
  }

  /** Updates the date of an intact blob. Otherwise returns the description, if any, that a new blob is to replace. */
  async function touch(name: string, urgent?: boolean): Promise<StoredMessage | undefined | "touched"> {
    for (;;) {
      const stored = await stream.last(infoSubject(name));
      if (!stored || infoOf(stored).deleted || !(await contentOf(name, infoOf(stored)))) return stored;
      const dated = { ...infoOf(stored), mtime: new Date().toISOString() };
      if ((await putInfo(name, dated, stored.seq, urgent)) !== "conflict") return "touched";
    }
  }

  /**
   * Removes a blob last put before `beforeMs`. It marks the blob by a conditional write first, because on a cluster a
   * purge and a concurrent `touch` can both succeed.
   */
  async function removeIfOlder(name: string, beforeMs: number): Promise<void> {
    const stored = await stream.last(infoSubject(name));
    if (!stored || Date.parse(infoOf(stored).mtime) >= beforeMs) return;
    const marked = await putInfo(name, { ...infoOf(stored), deleted: true }, stored.seq, true);
    if (marked === "conflict") return removeIfOlder(name, beforeMs);
    await stream.purge({ filter: chunkSubject(infoOf(stored).nuid) });
    await stream.purge({ filter: infoSubject(name), seq: marked + 1 });
  }

  /** Reads the names of all blobs, since a subject encodes the name and so cannot be filtered by prefix. */
  async function namesUnder(prefixes: readonly string[]): Promise<string[]> {
    const names = new Set<string>();
    const spec = { filter: `${infoSubject("")}>`, from: "current" } as const;
    await StreamReader.all(stream, spec, ({ message }) => {
      const name = Buffer.from(message.subject.slice(infoSubject("").length), "base64url").toString();
      if (prefixes.some((prefix) => name.startsWith(prefix))) names.add(name);
    });
    return [...names].sort();
  }

  async function put(name: string, bytes: Uint8Array, urgent?: boolean): Promise<void> {
    if (!urgent) await keepReserve();
    let found = await touch(name, urgent);
    if (found === "touched") return;
    const nuid = randomBytes(11).toString("hex");
    try {
      const complete = await putChunks(name, nuid, bytes, urgent);
      for (; found !== "touched"; found = await touch(name, urgent)) {
        if ((await putInfo(name, complete, found?.seq ?? 0, urgent)) === "conflict") continue;
        if (found) await dropChunks(infoOf(found).nuid);
        return;
      }
    } catch (error) {
      // Nothing names these chunks, so no `forget` would ever find them.
      if (error instanceof FullError) await dropChunks(nuid);
      throw error;
    }
    // Another writer won.
    await dropChunks(nuid);
  }

  async function tryGet(name: string): Promise<Buffer | "absent" | "damaged"> {
    // The blob may be removed or repaired during the read, so after a failure its description is read again.
    for (let damagedId: string | undefined; ; ) {
      const stored = await stream.last(infoSubject(name));
      const info = stored && infoOf(stored);
      if (!info || info.deleted) return "absent";
      if (info.nuid === damagedId) return "damaged";
      const bytes = await contentOf(name, info);
      if (bytes) return bytes;
      damagedId = info.nuid;
    }
  }

  /** Purges a blob's chunks. Ignores failure, since a worker may not purge and leftovers only take up space. */
  const dropChunks = (nuid: string): Promise<void> => stream.purge({ filter: chunkSubject(nuid) }).catch(() => {});

  async function putChunks(name: string, nuid: string, bytes: Uint8Array, urgent?: boolean): Promise<ObjectInfo> {
    const chunkBytes = Math.min(chunkBytesMax, nats.dataBytesMax);
    const chunks = Math.ceil(bytes.length / chunkBytes);
    // Each chunk expects the one before it, so that it is safe to send again.
    let expect: number | "conflict" = 0;
    for (let at = 0; at < bytes.length; at += chunkBytes) {
      const data = bytes.subarray(at, at + chunkBytes);
      expect = await publisher.publish({ subject: chunkSubject(nuid), data, expect, urgent });
      if (expect === "conflict")
        throw new StoreError(`NATS lost a part of the blob ${name} as it was written; try again`);
    }
    const info = { name, bucket, nuid, size: bytes.length, chunks, digest: digestOf(bytes) };
    const complete = { ...info, mtime: new Date().toISOString(), options: { max_chunk_size: chunkBytes } };
    return complete;
  }

  return {
    stream,
    reserve: new NatsReserve(stream, chunkSubject("reserve")),
    put: (name, bytes, options) =>
      track(() => (options?.urgent ? put(name, bytes, true) : queue.run(name, () => put(name, bytes)))),
    names: (prefix) => namesUnder([prefix]),
    removeIfOlder,
    async removeUnder(prefixes) {
      for (const name of await namesUnder(prefixes)) await removeIfOlder(name, Infinity);
    },
    async get(name) {
      // A leader that was frozen or cut off briefly answers without the latest writes, and a missing blob fails tasks.
      let found = await tryGet(name);
      for (const ms of nats.isStandalone ? [] : retryDelaysMs) {
        if (typeof found !== "string") break;
        await nats.pause(ms);
        found = await tryGet(name);
      }
      if (found === "damaged") throw damagedBlob(name);
      return found === "absent" ? undefined : found;
    },
  };
}
