// Sizes streams in an account that requires `max_bytes`. The account sets that much aside for each, so a stream starts
// small and is enlarged as it fills.

import { randomUUID } from "node:crypto";
import { ignoring } from "../../util/errors.js";
import { DeniedError } from "../contract/errors.js";
import type { RetryBudget } from "./retry-budget.js";
import type { ApiError, NatsStream, StreamConfig } from "./stream.js";

/** The metadata key of a stream whose `max_bytes` freshet chose. An administrator's stream is left alone. */
export const growsKey = "freshet.grows";

interface AccountLimits {
  readonly max_storage?: number;
  readonly max_memory?: number;
}

interface AccountInfo {
  readonly limits?: AccountLimits;
  /** By the number of replicas, as in `R3`. */
  readonly tiers?: Readonly<Record<string, { readonly limits?: AccountLimits }>>;
}

const MiB = 2 ** 20;
const firstSizes = { large: { bytes: 256 * MiB, share: 1 / 8 }, small: { bytes: 16 * MiB, share: 1 / 64 } };
export const leastBytes = 16 * 1024;
const lockName = "freshet-growth";
const lockMs = 20_000;
/** The streams that this user may not update. The user then leaves the lock to those who may. */
const denied = new WeakSet<NatsStream>();

export const needsMaxBytes = (error: ApiError | undefined): boolean => error?.err_code === 10113;

/** Returns true if the account or the servers cannot set that much aside. */
export const isTooMuch = (error: ApiError | undefined): boolean =>
  [10002, 10023, 10028, 10047, 10122].includes(error?.err_code ?? 0) || /insufficient/.test(error?.description ?? "");

/** Returns a new stream's size: the largest, if the user may not read the limits. `api` is account-wide. */
export async function firstMaxBytes(
  api: NatsStream,
  { storage, num_replicas: replicas }: StreamConfig,
  size: keyof typeof firstSizes,
  retry: RetryBudget,
): Promise<number> {
  const account = await api.request<AccountInfo>("INFO", {}, retry).catch(ignoring(DeniedError));
  const limits = account?.tiers?.[`R${replicas}`]?.limits ?? account?.limits;
  const quota = (storage === "memory" ? limits?.max_memory : limits?.max_storage) ?? 0;
  const { bytes, share } = firstSizes[size];
  return quota > 0 ? Math.max(leastBytes, Math.min(bytes, Math.floor((quota * share) / Number(replicas)))) : bytes;
}

/**
 * Runs `work` under a lock, because an update is unconditional and one that lowers `max_bytes` removes messages. A full
 * stream takes no message, so the lock is a consumer, which the server removes if its creator dies.
 */
async function whileLocked(
  stream: NatsStream,
  retry: RetryBudget,
  work: (untilMs: number) => Promise<boolean>,
): Promise<boolean> {
  const config = {
    name: lockName,
    description: randomUUID(),
    deliver_policy: "new",
    ack_policy: "none",
    inactive_threshold: lockMs * 1e6,
  };
  const untilMs = performance.now() + lockMs / 2;
  const body = { stream_name: stream.name, config, action: "create" };
  const taken = await stream.request("CONSUMER.CREATE", body, retry, `.${lockName}`);
  // The stream may have space once the holder is done.
  if (taken?.error) return /already|maximum consumers/.test(taken.error.description);
  const hasGrown = await work(untilMs).catch((error) => {
    if (!(error instanceof DeniedError)) throw error;
    denied.add(stream);
    return false;
  });
  if (performance.now() < untilMs) await stream.requestOnce("CONSUMER.DELETE", {}, retry, `.${lockName}`);
  return hasGrown;
}

/** Doubles the stream, or adds the most that the account has left, down to `leastStep`. */
async function enlarge(stream: NatsStream, config: StreamConfig, leastStep: number, untilMs: number): Promise<boolean> {
  const size = Number(config.max_bytes);
  for (let step = Math.max(size, leastStep); step >= leastStep; step = Math.floor(step / 2)) {
    if (performance.now() > untilMs) return true;
    const reply = await stream.requestOnce("STREAM.UPDATE", { ...config, max_bytes: size + step }, stream.newBudget());
    // An update that got no response may still arrive, and no other may overtake it.
    if (reply === "again") await stream.nats.pause(untilMs - performance.now());
    if (reply === "again" || !reply?.error) return true;
    if (!isTooMuch(reply.error)) break;
  }
  return false;
}

/**
 * Enlarges a stream of ours that is three quarters full, or has no space for `bytes`. Returns true if a write is worth
 * another try. Only an urgent write gets the account's last bytes.
 */
export async function grow(stream: NatsStream, { bytes = 0, isUrgent = false }, retry: RetryBudget): Promise<boolean> {
  const check = async (): Promise<StreamConfig | boolean> => {
    const { config, state } = (await stream.info(retry)) ?? {};
    if (!config?.metadata?.[growsKey] || !(Number(config.max_bytes) > 0)) return false;
    const free = Number(config.max_bytes) - (state?.bytes ?? 0);
    return free > Math.max(Number(config.max_bytes) / 4, bytes + leastBytes) || config;
  };
  if (denied.has(stream)) return false;
  try {
    const first = await check();
    if (typeof first === "boolean") return first;
    return await whileLocked(stream, retry, async (untilMs) => {
      const config = await check();
      return typeof config === "boolean" ? config : enlarge(stream, config, isUrgent ? leastBytes : MiB / 4, untilMs);
    });
  } catch (error) {
    if (!(error instanceof DeniedError)) throw error;
    return false;
  }
}
