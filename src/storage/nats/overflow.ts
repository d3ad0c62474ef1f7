// Stores records that are larger than the server's `max_payload`. Such a value goes to a blob that only this write
// names, and the key's message holds the blob's id in a header.

import { randomBytes } from "node:crypto";
import { LruCache } from "../../util/collections/lru-cache.js";
import { ignoring } from "../../util/errors.js";
import type { Blobs } from "../contract/blobs.js";
import { DamagedError } from "../contract/errors.js";

export const overflowHeader = "Freshet-Overflow";
export const overflowPrefix = "overflow/";

/** How long a blob that no key names is kept, since its key may be about to be written. */
const graceMs = 3_600_000;
const rememberedMax = 1000;

type Written = number | "conflict";

export class Overflow {
  private readonly prefix: string;
  /** The id of the last blob that this connection wrote for each key. */
  private readonly written = new LruCache<string, string>(rememberedMax);

  constructor(
    private readonly blobs: () => Blobs,
    bucket: string,
    private readonly currentId: (key: string) => Promise<string | undefined>,
  ) {
    this.prefix = `${overflowPrefix}${bucket}/`;
  }

  async write(
    key: string,
    value: Uint8Array,
    urgent: boolean | undefined,
    writeKey: (id: string) => Promise<Written>,
  ): Promise<Written> {
    const [id, earlier, startedAtMs] = [randomBytes(12).toString("hex"), this.written.get(key), Date.now()];
    const put = (): Promise<void> => this.blobs().put(this.nameOf(key, id), value, { urgent });
    await put();
    const revision = await writeKey(id);
    const unused = revision === "conflict" ? id : earlier;
    if (revision !== "conflict") {
      // A sweep may have removed the blob while the write waited out a long outage.
      if (Date.now() - startedAtMs > graceMs / 2) await put();
      this.written.set(key, id);
    }
    // If this fails, as for lack of permission, a sweep removes the blob.
    if (unused) await this.removeUnlessNamed(key, unused, Infinity).catch(() => {});
    return revision;
  }

  /** Returns the value, or undefined if the key has been written since. @throws DamagedError */
  async read(key: string, id: string): Promise<string | undefined> {
    const name = this.nameOf(key, id);
    const bytes = await this.blobs().get(name).catch(ignoring(DamagedError));
    if (bytes) return Buffer.from(bytes).toString();
    if ((await this.currentId(key)) !== id) return undefined;
    throw new DamagedError(`the record ${key} has lost its blob ${name}; restore the store from a backup`);
  }

  /** Removes the blobs of values that were overwritten or deleted, or never written. */
  async sweep(): Promise<void> {
    for (const name of await this.blobs().names(this.prefix)) {
      const slash = name.lastIndexOf("/");
      await this.removeUnlessNamed(name.slice(this.prefix.length, slash), name.slice(slash + 1), Date.now() - graceMs);
    }
  }

  nameOf(key: string, id: string): string {
    return `${this.prefix}${key}/${id}`;
  }

  private async removeUnlessNamed(key: string, id: string, beforeMs: number): Promise<void> {
    if ((await this.currentId(key)) !== id) await this.blobs().removeIfOlder(this.nameOf(key, id), beforeMs);
  }
}
