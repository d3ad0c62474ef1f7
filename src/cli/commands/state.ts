// `state`: reads and writes State from a shell. Values stay text, so that their numbers keep every digit.

import { limits } from "../../core/limits.js";
import { bind } from "../../state/binding.js";
import { decodeValue, type ValueCodec } from "../../state/codec.js";
import { messageAt, toStateError } from "../../state/convert-error.js";
import { StateError } from "../../state/errors.js";
import { Handle } from "../../state/handle.js";
import { openForState } from "../../state/open.js";
import type { Change, State } from "../../state/types.js";
import { checkWritable, graphsState, parseStateName, roundedTtl, type StateName } from "../../state/validate.js";
import { type BucketSettings, type BucketUse, DeniedError, type Store } from "../../storage/store.js";
import { checkKey, parsePattern, valueTooLarge } from "../../storage/validate.js";
import { decodeText } from "../../util/encoding.js";
import { messageOf, UsageError, UserError } from "../../util/errors.js";
import { quote, shellWord, shorten } from "../../util/text.js";
import { oneLine, terminal } from "../output/terminal.js";
import { asArgument } from "../state/usage.js";
import { commandLine, type ExitCode, type StoreOptions, storeOf } from "../store.js";

interface WriteOptions extends StoreOptions {
  readonly ttl?: number;
  readonly revision?: number;
}

interface OpenState {
  readonly store: Store;
  readonly name: StateName;
  state(use: BucketUse): State<string>;
}

/** Puts JSON on one line. This is safe because a JSON string cannot contain a literal line break or tab. */
const singleLine = (json: string): string => json.trim().replace(/[\r\n\t][\r\n\t ]*/g, " ");

const asText: ValueCodec = {
  hasSchema: false,
  encode: (value) => value as string,
  decode(text) {
    decodeValue(text);
    return singleLine(text);
  },
};

async function withState(
  typed: string,
  options: StoreOptions,
  access: "read" | "change" | "create",
  use: (opened: OpenState) => Promise<void>,
): Promise<ExitCode> {
  const name = asArgument(() => parseStateName(typed));
  if (access !== "read" && name.bucket !== graphsState.bucket) checkWritable(name);
  const store = await openForState(storeOf(options), access === "create");
  const state = (bucketUse: BucketUse): State<string> =>
    new Handle(typed, name, () =>
      bind(store.bucket(name.bucket, bucketUse), name, bucketUse, asText, new AbortController().signal),
    );
  try {
    await use({ store, name, state });
    return 0;
  } catch (error) {
    const fault = toStateError(error, name);
    throw fault instanceof StateError ? new UserError(fault.message) : fault;
  } finally {
    await store.close();
  }
}

/** Returns the bucket's settings, or "unknown" if the user may use the bucket but not inspect it. */
function traitsOf({ store, name }: OpenState): Promise<BucketSettings | undefined | "unknown"> {
  return store
    .describe(name.bucket)
    .catch((error) => (error instanceof DeniedError ? "unknown" : Promise.reject(error)));
}

async function noteIfMissing(opened: OpenState): ReturnType<typeof traitsOf> {
  const traits = await traitsOf(opened);
  if (!traits) terminal.note(messageAt(opened.name, `nobody has written or declared it in ${opened.store.location}`));
  return traits;
}

async function readStdin(): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of process.stdin) {
    bytes += chunk.length;
    // UTF-16 takes up to twice as many bytes.
    if (bytes > 2 * limits.stateValueBytes + 2)
      throw new UserError(valueTooLarge(bytes, limits.stateValueBytes).message.replace("is", "is at least"));
    chunks.push(chunk);
  }
  try {
    return decodeText(Buffer.concat(chunks), { fatal: true });
  } catch {
    throw new UsageError("the value on stdin is not text; save it as UTF-8");
  }
}

function checkJson(text: string): string {
  try {
    JSON.parse(text);
    return singleLine(text);
  } catch (error) {
    const asString = /^\s*[[{"]|^\s*$/.test(text) ? "" : `; for text write ${shellWord(quote(text))}`;
    throw new UsageError(`the value is not JSON (${oneLine(shorten(messageOf(error), 120))})${asString}`);
  }
}

export function getCommand(typed: string, key: string, options: StoreOptions): Promise<ExitCode> {
  asArgument(() => checkKey(key));
  return withState(typed, options, "read", async (opened) => {
    const entry = await opened.state("foreign").get(key);
    if (!entry) {
      await noteIfMissing(opened);
      throw new StateError(messageAt({ ...opened.name, key }, "it has no value"));
    }
    terminal.jsonText(
      options.json ? `{"key":${JSON.stringify(key)},"value":${entry.value},"revision":${entry.revision}}` : entry.value,
    );
  });
}

export async function writeCommand(
  verb: "put" | "create" | "update",
  typed: string,
  key: string,
  json: string,
  options: WriteOptions,
): Promise<ExitCode> {
  asArgument(() => checkKey(key));
  const ttlMs = options.ttl === undefined ? undefined : asArgument(() => roundedTtl(options.ttl));
  const value = checkJson(json === "-" ? await readStdin() : json);
  return withState(typed, options, verb === "update" ? "change" : "create", async (opened) => {
    const traits = ttlMs === undefined ? undefined : await traitsOf(opened);
    if (typeof traits === "object" && !traits.keyTtl) {
      throw new UserError(
        `its keys have no time to live. To allow one:\n  ${commandLine(options, "state", "declare", typed, "--key-ttl")}`,
      );
    }
    const state = opened.state(ttlMs === undefined ? "plain" : "expiring");
    const revision = await (verb !== "put"
      ? state.update(key, value, options.revision ?? 0, { ttlMs })
      : ttlMs === undefined
        ? state.put(key, value)
        : state.renewTtl(key, value, ttlMs));
    if (options.json) terminal.json({ key, revision });
    else terminal.print(String(revision));
  });
}

export function deleteCommand(typed: string, key: string, options: WriteOptions): Promise<ExitCode> {
  asArgument(() => checkKey(key));
  return withState(typed, options, "change", async (opened) => {
    // A mistyped name must not leave a bucket behind.
    const traits = await noteIfMissing(opened);
    const use = typeof traits === "object" && traits.keyTtl ? "expiring" : "plain";
    if (traits || options.revision) await opened.state(use).delete(key, { revision: options.revision });
    if (options.json) terminal.json({ key, deleted: true });
  });
}

export function keysCommand(typed: string, pattern: string | undefined, options: StoreOptions): Promise<ExitCode> {
  asArgument(() => parsePattern(pattern));
  return withState(typed, options, "read", async (opened) => {
    const keys = await opened.state("foreign").keys(pattern);
    if (keys.length === 0) await noteIfMissing(opened);
    for (const key of keys) {
      if (options.json) terminal.json({ key });
      else terminal.print(oneLine(key));
    }
  });
}

function showChange({ value, ...change }: Change<string>, { json }: StoreOptions): void {
  const { op, key, revision } = change;
  if (json)
    terminal.jsonText(`${JSON.stringify(change).slice(0, -1)}${value === undefined ? "" : `,"value":${value}`}}`);
  else terminal.jsonText([revision, op, oneLine(key), value ?? []].flat().join(" "));
}

export function watchCommand(typed: string, pattern: string | undefined, options: StoreOptions): Promise<ExitCode> {
  asArgument(() => parsePattern(pattern));
  return withState(typed, options, "read", async (opened) => {
    await noteIfMissing(opened);
    let unwritten = 0;
    const watch = await opened.state("foreign").watch(pattern, async (change) => {
      showChange(change, options);
      // Wait for stdout regularly, so that a slow reader slows the watch.
      unwritten += 100 + (change.value?.length ?? 0);
      if (unwritten < 65_536) return;
      unwritten = 0;
      await terminal.drained();
    });
    await watch.done;
  });
}

export function declareCommand(
  typed: string,
  options: StoreOptions & { readonly keyTtl?: boolean },
): Promise<ExitCode> {
  return withState(typed, options, "create", async ({ store, name: { bucket } }) => {
    await store.declare(bucket, { keyTtl: options.keyTtl ?? false });
    const keyTtl = (await store.describe(bucket))?.keyTtl;
    if (options.json) terminal.json({ state: typed, bucket, key_ttl: keyTtl });
    else terminal.print(`${typed}: bucket ${bucket}, ${keyTtl ? "keys may expire" : "keys do not expire"}`);
  });
}
