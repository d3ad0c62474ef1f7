// What a value's type becomes on its way through JSON.

/** Stands where a result would fail its task. */
export interface NotJson<What extends string> {
  readonly "JSON cannot hold": What;
}

type Callable = (...parameters: never[]) => unknown;

type Member<T> = T extends undefined ? undefined : Converted<T>;

type Converted<T> = unknown extends T
  ? T
  : T extends string | number | boolean | null
    ? T
    : T extends bigint
      ? NotJson<"a bigint">
      : T extends ArrayBufferView
        ? NotJson<"binary data">
        : T extends { toJSON(): infer Written }
          ? Converted<Written>
          : T extends ReadonlyMap<unknown, unknown> | ReadonlySet<unknown>
            ? NotJson<"a Map or a Set">
            : T extends readonly unknown[]
              ? Listed<T>
              : T extends Callable | symbol
                ? NotJson<"a function or a symbol">
                : T extends object
                  ? {
                      [Key in keyof T as Key extends symbol
                        ? never
                        : T[Key] extends Callable
                          ? MethodOf<Key, T[Key]>
                          : Key]: Member<T[Key]>;
                    }
                  : null;

/** An array's type is worked out only when it is needed, which a recursive one relies on. A tuple's is not. */
type Listed<T extends readonly unknown[]> = T[number][] extends T
  ? Converted<T[number]>[]
  : { [Index in keyof T]: Converted<T[Index]> };

/** A class's methods stay behind. `any` passes for a function, and is kept. */
type MethodOf<Key, Value> = unknown extends Value ? Key : never;

/**
 * What dependents get of a result `T`: a `Date` is text, and `undefined` is `null`. A type that JSON leaves alone keeps
 * its name, which also keeps a long chain of nodes from nesting.
 */
export type Jsonified<T> = [T] extends [Converted<T>] ? ([Converted<T>] extends [T] ? T : Converted<T>) : Converted<T>;
