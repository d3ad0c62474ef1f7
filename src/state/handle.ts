// Implements `State`. Each call resolves the state's name, checks its arguments, and adds its place to errors.

import type { ExpiringOptions, StateBucket } from "../storage/contract/leases.js";
import { absent, type Entry as StoredEntry, type Watch as StoredWatch } from "../storage/contract/records.js";
import type { BucketUse } from "../storage/store.js";
import { checkKey } from "../storage/validate.js";
import { KeyedQueue } from "../util/async/keyed-queue.js";
import { messageOf, UserError } from "../util/errors.js";
import { decodeValue, type ValueCodec } from "./codec.js";
import { ChangedError, errorAt, type Place, type StateError, toStateError } from "./errors.js";
import { Locks } from "./locks.js";
import { modify } from "./modify.js";
import { strippedFrom, withStripped } from "./stripped-fields.js";
import type { Change, Entry, Lease, LockOptions, State, Watch } from "./types.js";
import { checkKind, checkOptions, checkRevision, roundedTtl, type StateName } from "./validate.js";
import { watchIterator } from "./watch-iterator.js";

export interface Binding {
  readonly name: StateName;
  readonly bucket: StateBucket;
  readonly codec: ValueCodec;
  readonly closed: AbortSignal;
  /** Queues `modify` calls by key. Absent for another module's state. */
  readonly modifications?: KeyedQueue;
  /** The state's locks, if its keys may expire. */
  readonly locks?: Locks;
}

export function bind(
  bucket: StateBucket,
  name: StateName,
  use: BucketUse,
  codec: ValueCodec,
  closed: AbortSignal,
): Binding {
  const locks = use === "expiring" ? new Locks(bucket, closed) : undefined;
  return { name, bucket, codec, closed, locks, modifications: use === "foreign" ? undefined : new KeyedQueue() };
}

function checkOwn({ modifications }: Binding): KeyedQueue {
  if (modifications) return modifications;
  throw new UserError("it is open for reading only; the module that declares it can write it");
}

function locksOf(binding: Binding): Locks {
  checkOwn(binding);
  if (binding.locks) return binding.locks;
  throw new UserError("its keys have no time to live; declare it with keyTtl: true");
}

function ttlFor(binding: Binding, ttlMs: unknown): number {
  locksOf(binding);
  return roundedTtl(ttlMs);
}

type TtlOptions = { readonly ttlMs?: number };

function optionalTtl(binding: Binding, options?: TtlOptions): number | undefined {
  checkOptions("the options", options, { ttlMs: "any" });
  return options?.ttlMs === undefined ? undefined : ttlFor(binding, options.ttlMs);
}

/** Rejects options that a call does not take. Ignoring them would keep a key for ever that was meant to expire. */
function refuseOptions(options: unknown, call: string, withTtl: string): void {
  if (options !== undefined) throw new UserError(`${call} takes no options; for a time to live use ${withTtl}`);
}

export class Handle<T> implements State<T> {
  readonly #name: string;
  readonly #bind: () => Binding;
  #place: Place;
  #binding?: Binding;

  /** Creates a handle that binds at its first call. Errors name `place` until then. */
  constructor(name: string, place: Place, bind: () => Binding) {
    this.#name = name;
    this.#place = place;
    this.#bind = bind;
  }

  get(key: string): Promise<Entry<T> | undefined> {
    return this.#call(key, async (binding) => this.#decoded(binding, await binding.bucket.get(key)));
  }

  keys(pattern = ""): Promise<string[]> {
    return this.#call(pattern, ({ bucket }) => bucket.keys(pattern));
  }

  create(key: string, value: T, options?: never): Promise<number> {
    return this.#write(key, value, () => {
      refuseOptions(options, "create", "createTtl");
      return { expect: absent };
    });
  }

  update(key: string, value: T, revision: number, options?: TtlOptions): Promise<number> {
    return this.#write(key, value, (binding) => ({
      expect: checkRevision(revision),
      ttlMs: optionalTtl(binding, options),
    }));
  }

  put(key: string, value: T, options?: never): Promise<number> {
    return this.#write(key, value, () => {
      refuseOptions(options, "put", "renewTtl");
      return {};
    });
  }

  createTtl(key: string, value: T, ttlMs: number): Promise<number> {
    return this.#write(key, value, (binding) => ({ expect: absent, ttlMs: ttlFor(binding, ttlMs) }));
  }

  renewTtl(key: string, value: T, ttlMs: number): Promise<number> {
    return this.#write(key, value, (binding) => ({ ttlMs: ttlFor(binding, ttlMs) }));
  }

  delete(key: string, options?: { readonly revision?: number }): Promise<void> {
    return this.#call(key, async (binding) => {
      checkOwn(binding);
      checkOptions("the options", options, { revision: "any" });
      const expect = options?.revision === undefined ? undefined : checkRevision(options.revision);
      if ((await binding.bucket.delete(key, { expect })) === "conflict") throw this.#changed(key, expect);
    });
  }

  modify<Result extends T | undefined>(
    key: string,
    change: (value: T | undefined) => Result | Promise<Result>,
    options?: TtlOptions,
  ): Promise<Entry<T>> {
    const modified = this.#call(key, async (binding) => {
      checkKind("the change", change, "function");
      const ttlMs = optionalTtl(binding, options);
      const changeStored = async (stored: StoredEntry | undefined): Promise<unknown> => {
        const value = (await this.#decoded(binding, stored))?.value;
        const stripped = stored && binding.codec.hasSchema ? strippedFrom(decodeValue(stored.value), value) : undefined;
        return withStripped(await change(value), stripped);
      };
      const modification = { key, ttlMs, change: changeStored, place: this.#at(key) };
      return this.#decoded(binding, await modify(binding, checkOwn(binding), modification));
    });
    return modified as Promise<Entry<T>>;
  }

  lock<Result>(key: string, options: LockOptions, work: (lease: Lease) => Result | Promise<Result>): Promise<Result> {
    return this.#call(key, (binding) => {
      checkKey(key);
      checkOptions("the options", options, { ttlMs: "any", signal: "object" });
      const ttlMs = ttlFor(binding, options?.ttlMs);
      checkKind("the work", work, "function");
      if (binding.codec.hasSchema)
        throw new UserError("a lock's value would not fit its schema; keep locks in a state without one");
      return locksOf(binding).run({ key, ttlMs, signal: options.signal, work, place: this.#at(key) });
    });
  }

  async watch(pattern: string | undefined, handler: (change: Change<T>) => unknown): Promise<Watch> {
    const { stop, done } = await this.#watch(pattern, handler);
    let isDoneRead = false;
    done.catch((error) => {
      if (isDoneRead || this.#binding?.closed.aborted) return;
      process.emitWarning(`a watch of ${this.#name} has ended: ${messageOf(error)}`, "StateWarning");
    });
    return {
      stop,
      get done() {
        isDoneRead = true;
        return done;
      },
    };
  }

  changes(pattern?: string, options?: { readonly signal?: AbortSignal }): AsyncIterableIterator<Change<T>> {
    return watchIterator((handler, signal) => this.#watch(pattern, handler, signal), options?.signal);
  }

  #watch(pattern = "", handler: (change: Change<T>) => unknown, signal?: AbortSignal): Promise<StoredWatch> {
    return this.#call(pattern, async (binding) => {
      checkKind("the handler", handler, "function");
      const state = this.#name;
      let isStopped = false;
      const watch = await binding.bucket.watch({ pattern, from: "current", signal }, async ({ value, ...change }) => {
        const entry = value === undefined ? undefined : await this.#decoded(binding, { ...change, value });
        // Decoding takes a moment, in which the watch may have been stopped.
        if (isStopped || signal?.aborted || binding.closed.aborted) return;
        const { key, revision, current } = change;
        await handler(
          entry
            ? { state, key, op: "put", value: entry.value, revision, current }
            : { state, key, op: "delete", revision, current },
        );
      });
      const stop = (): void => {
        isStopped = true;
        watch.stop();
      };
      return { stop, done: watch.done.catch((error) => Promise.reject(toStateError(error, this.#at(pattern)))) };
    });
  }

  #write(key: string, value: T, optionsFor: (binding: Binding) => ExpiringOptions): Promise<number> {
    return this.#call(key, async (binding) => {
      const options = optionsFor(binding);
      checkOwn(binding);
      const encoded = binding.codec.encode(value);
      const revision = await binding.bucket.put(key, typeof encoded === "string" ? encoded : await encoded, options);
      if (revision === "conflict") throw this.#changed(key, options.expect);
      return revision;
    });
  }

  async #decoded({ codec }: Binding, stored: StoredEntry | undefined): Promise<Entry<T> | undefined> {
    if (!stored) return undefined;
    const { key, value, revision } = stored;
    try {
      const decoded = codec.decode(value);
      return { key, value: (decoded instanceof Promise ? await decoded : decoded) as T, revision };
    } catch (error) {
      throw toStateError(error, this.#at(key));
    }
  }

  #changed(key: string, expect: number | undefined): StateError {
    const what = expect === absent ? "it has a value already" : `it is no longer at revision ${expect}; read it again`;
    return errorAt(ChangedError, this.#at(key), what);
  }

  #at(key: unknown): Place {
    return { ...this.#place, key: typeof key === "string" && key !== "" ? key : undefined };
  }

  async #call<Result>(key: string, call: (binding: Binding) => Promise<Result>): Promise<Result> {
    try {
      if (!this.#binding) {
        this.#binding = this.#bind();
        this.#place = this.#binding.name;
      }
      this.#binding.closed.throwIfAborted();
      checkKind("a key or pattern", key, "string");
      return await call(this.#binding);
    } catch (error) {
      throw toStateError(error, this.#at(key));
    }
  }
}
