import { messageOf } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { StoreError } from "../contract/errors.js";
import {
  absent,
  type Bucket,
  type ChangedKeys,
  type Entry,
  type Handler,
  type ListOptions,
  type Watch,
  type WatchOptions,
  type Write,
  type WriteOptions,
} from "../contract/records.js";

export interface RecordCodec<T> {
  encode(value: T): string;
  decode(text: string): T;
}

export interface TypedEntry<T> {
  readonly key: string;
  readonly value: T;
  readonly revision: number;
}

export type TypedChange<T> = { readonly key: string; readonly revision: number; readonly current: boolean } & (
  | { readonly op: "put"; readonly value: T }
  | { readonly op: "delete" }
);

/**
 * One kind of record in a bucket. Unlike the public State it has unsynced writes, listings and watches from now, and
 * returns a conflict as a result: the engine expects those, and decides again from what it reads next.
 */
export class TypedBucket<T, Options extends WriteOptions = WriteOptions> {
  constructor(
    private readonly bucket: Bucket,
    private readonly codec: RecordCodec<T> = { encode: JSON.stringify, decode: JSON.parse },
  ) {}

  async get(key: string): Promise<TypedEntry<T> | undefined> {
    const entry = await this.bucket.get(key);
    return entry && this.decode(entry);
  }

  async read(key: string): Promise<T | undefined> {
    const entry = await this.bucket.get(key);
    return entry && this.decode(entry).value;
  }

  /** Writes what `change` returns for the key's value, and starts over on a conflict. Undefined writes nothing. */
  async modify(
    key: string,
    change: (value: T | undefined) => T | undefined | Promise<T | undefined>,
    options?: Omit<Options, "expect">,
  ): Promise<void> {
    for (;;) {
      const stored = await this.get(key);
      const next = await change(stored?.value);
      if (next === undefined || (await this.update(key, next, stored?.revision ?? absent, options)) !== "conflict")
        return;
    }
  }

  create(key: string, value: T, options?: Omit<Options, "expect">): Promise<number | "conflict"> {
    return this.update(key, value, absent, options);
  }

  update(key: string, value: T, revision: number, options?: Omit<Options, "expect">): Promise<number | "conflict"> {
    return this.bucket.put(key, this.codec.encode(value), { ...options, expect: revision });
  }

  async put(key: string, value: T, options?: Omit<Options, "expect">): Promise<void> {
    await this.bucket.put(key, this.codec.encode(value), options);
  }

  /** Returns a write for `Records.commit`. */
  writeOf(key: string, value: T, expect?: number, needs?: readonly number[]): Write {
    return { key, value: this.codec.encode(value), expect, needs };
  }

  delete(key: string, options?: WriteOptions): Promise<"deleted" | "conflict"> {
    return this.bucket.delete(key, options);
  }

  async list(options: ListOptions): Promise<TypedEntry<T>[]> {
    return (await this.bucket.list(options)).map((entry) => this.decode(entry));
  }

  keys(pattern: string): Promise<string[]> {
    return this.bucket.keys(pattern);
  }

  changedSince(pattern: string, revision: number | undefined): Promise<ChangedKeys> {
    return this.bucket.changedSince(pattern, revision);
  }

  async *scan(pattern: string, start?: string): AsyncGenerator<TypedEntry<T>[]> {
    for await (const page of this.bucket.scan(pattern, start)) yield page.map((entry) => this.decode(entry));
  }

  watch(options: WatchOptions, handler: Handler<TypedChange<T>>): Promise<Watch> {
    return this.bucket.watch(options, ({ key, value, revision, current }) => {
      if (value === undefined) return handler({ op: "delete", key, revision, current });
      return handler({ op: "put", key, value: this.decode({ key, value, revision }).value, revision, current });
    });
  }

  decode({ key, value, revision }: Entry): TypedEntry<T> {
    try {
      return { key, value: this.codec.decode(value), revision };
    } catch (error) {
      throw new StoreError(`the value of ${quote(key)} cannot be read: ${messageOf(error)}`, { cause: error });
    }
  }
}
