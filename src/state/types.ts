import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { NatsOptions } from "../store/nats-options.js";

/** One of a module's states. It lives in the bucket `<module>_<name>`. */
export interface StateDeclaration {
  /** Its keys may have a time to live, which `createTtl`, `renewTtl` and `lock` need. */
  readonly keyTtl?: boolean | undefined;
  /** It has a bucket for each node, `<module>_<name>_<node>`, and is opened with `nodeState`. */
  readonly perNode?: boolean | undefined;
  /** With `perNode`: another name for a node's bucket. */
  readonly bucket?: ((node: string) => string) | undefined;
  /** Types its values, and checks each one that is written or read. Any Standard Schema, such as Zod's. */
  readonly schema?: StandardSchemaV1 | undefined;
}

/** A module's states, by name. */
export type Declarations = Readonly<Record<string, StateDeclaration>>;

/** Where the store is, and which of its states a module uses. */
export interface ConnectOptions<States extends Declarations = Declarations> {
  /**
   * A folder, which is made if it is missing, or `nats://host:4222` (`tls://` too), with commas between servers. Left
   * out, it is the commands' store: `FRESHET_STORE` with the `FRESHET_NATS_*` variables, else the nearest `.freshet`.
   */
  readonly store?: string | undefined;
  /** The owner of `states`. Names of modules, states and nodes are letters, digits, `-` and `_`. */
  readonly module: string;
  /** The states that this module reads and writes. */
  readonly states?: States | undefined;
  /** The states of other modules that it reads, each as `module.state`. */
  readonly reads?: readonly string[] | undefined;
  /** Credentials, TLS, a domain and replicas, for a NATS store. */
  readonly nats?: NatsOptions | undefined;
}

/** A key that has a value. */
export interface Entry<T> {
  readonly key: string;
  readonly value: T;
  /** Rises with every change to the state, though not by one. */
  readonly revision: number;
}

/** What a watcher hears. A key that expires is a `delete`. */
export type Change<T> = {
  /** The state's name, as it was given to `state`, `nodeState` or `read`. */
  readonly state: string;
  readonly key: string;
  readonly revision: number;
  /** It is one of the values that the watch began with. */
  readonly current: boolean;
} & ({ readonly op: "put"; readonly value: T } | { readonly op: "delete"; readonly value?: undefined });

/** A watch that has handed over the current values, and goes on. */
export interface Watch {
  /** Ends it. The handler is not called again. */
  stop(): void;
  /**
   * Resolves after `stop`, once the handler has returned. Rejects with the handler's error, or with a `StateError`
   * when the connection is closed or the watch cannot go on. A failure that nobody looks for is a process warning.
   */
  readonly done: Promise<void>;
}

/** How to hold a lock. */
export interface LockOptions {
  /** How long the lock outlives a holder that dies. It is renewed three times in that time. At least 1,000. */
  readonly ttlMs: number;
  /** Gives up waiting for the lock, with the signal's reason. It does nothing once the lock is held. */
  readonly signal?: AbortSignal | undefined;
}

/** What the holder of a lock gets. */
export interface Lease {
  /** Aborts when the lock can no longer be counted on. Stop the work then. */
  readonly signal: AbortSignal;
  /** Greater than that of every earlier holder. Send it with your writes, so that others can refuse a lower one. */
  readonly fence: number;
}

/**
 * The reading half of a state. A key is up to 1,024 letters, digits and `- _ / =`, with single dots between names.
 * A pattern is a key whose names may be `*` (one name) or, last, `**` (the rest); an empty one means every key.
 */
export interface ReadonlyState<T = unknown> {
  /** The key's value, or `undefined`. It reflects every write that was acknowledged before the call. */
  get(key: string): Promise<Entry<T> | undefined>;
  /** The keys that have a value, sorted. */
  keys(pattern?: string): Promise<string[]>;
  /**
   * Hands over every current value and then every change, in revision order, one at a time and none twice. It resolves
   * once the current values are handled. A watcher that is behind may miss values that were overwritten, and always
   * ends at each key's latest.
   */
  watch(pattern: string | undefined, handler: (change: Change<T>) => unknown): Promise<Watch>;
  /** `watch` for a `for await` loop. Leaving the loop, or `signal`, ends it. It throws where `done` would reject. */
  changes(pattern?: string, options?: { readonly signal?: AbortSignal | undefined }): AsyncIterableIterator<Change<T>>;
}

type Unwritten<Result> = 0 extends 1 & Result ? never : undefined extends Result ? undefined : never;

/**
 * One of the module's own states. Values are JSON, of up to 1,044,480 bytes. `T` is what is read, and `Input` what is
 * written, which differ where a schema has defaults. Any write may fail with `UnknownOutcomeError`.
 */
export interface State<T = unknown, Input = T> extends ReadonlyState<T> {
  /**
   * Writes a key that has no value, and gives its revision. A deleted or expired key has none.
   * @throws ChangedError if it has one.
   */
  create(key: string, value: Input): Promise<number>;
  /**
   * Writes a key that is still at `revision`, and gives its new one. With `ttlMs` it renews a time to live without a
   * gap; without, the key no longer expires.
   * @throws ChangedError if the key has changed or gone.
   */
  update(
    key: string,
    value: Input,
    revision: number,
    options?: { readonly ttlMs?: number | undefined },
  ): Promise<number>;
  /** Writes a key whatever it held, and gives its revision. The key no longer expires. */
  put(key: string, value: Input): Promise<number>;
  /**
   * Removes a key. One without a value is no error.
   * @throws ChangedError if `revision` is given, and the key is no longer at it.
   */
  delete(key: string, options?: { readonly revision?: number | undefined }): Promise<void>;
  /**
   * As `create`, and the store removes the key after `ttlMs`, even if this process is gone. That is at least 1,000, and
   * is rounded up to whole seconds. The state must have `keyTtl`.
   */
  createTtl(key: string, value: Input, ttlMs: number): Promise<number>;
  /** Writes a key with a fresh time to live, whatever it held, and gives its revision. */
  renewTtl(key: string, value: Input, ttlMs: number): Promise<number>;
  /**
   * Writes what `change` makes of the key's value, unless the key changed meanwhile; then it calls `change` again. So
   * `change` should have no other effect. It gives the entry that it wrote. If `change` returns `undefined`, nothing
   * is written, and it gives the entry that it read.
   * @throws ChangedError if others kept winning for 30 s.
   */
  modify<Result extends Input | undefined>(
    key: string,
    change: (value: T | undefined) => Result | Promise<Result>,
    options?: { readonly ttlMs?: number | undefined },
  ): Promise<Entry<T> | Unwritten<Result>>;
  /**
   * Waits until nobody else holds the key, calls `work` while it keeps the key alive, and then removes the key. It gives
   * the result of `work`. The state must have `keyTtl`, and no schema. Taken inside itself, a lock waits for ever.
   * @throws LockLostError once `work` has ended, if the lock did not hold until then.
   */
  lock<Result>(key: string, options: LockOptions, work: (lease: Lease) => Result | Promise<Result>): Promise<Result>;
}

type NamesWithSchema<States> = {
  [Name in keyof States & string]: States[Name] extends { readonly schema: StandardSchemaV1 } ? Name : never;
}[keyof States & string];

type StateWithSchema<Declaration> = Declaration extends { readonly schema: infer Schema extends StandardSchemaV1 }
  ? State<StandardSchemaV1.InferOutput<Schema>, StandardSchemaV1.InferInput<Schema>>
  : State;

/** A module's connection to a store. Its handles do no I/O, so a wrong name fails at the first call that uses one. */
export interface Connection<States extends Declarations = Declarations> {
  /** A declared state, typed by its schema. */
  state<Name extends NamesWithSchema<States>>(name: Name): StateWithSchema<States[Name]>;
  /** A declared state. Nothing checks that its values are `T`. */
  state<T = unknown>(name: string): State<T>;
  /** One node's bucket of a `perNode` state, typed by its schema. */
  nodeState<Name extends NamesWithSchema<States>>(name: Name, node: string): StateWithSchema<States[Name]>;
  /** One node's bucket of a `perNode` state. Nothing checks that its values are `T`. */
  nodeState<T = unknown>(name: string, node: string): State<T>;
  /** A state that `reads` lists, as `module.state`. It is empty until its owner writes. `schema` checks what is read. */
  read<T = unknown>(
    name: string,
    options?: { readonly schema?: StandardSchemaV1<unknown, T> | undefined },
  ): ReadonlyState<T>;
  /** Waits briefly for the writes that were sent, ends the watches and locks, and lets the process exit. */
  close(): Promise<void>;
}
