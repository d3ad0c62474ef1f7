import { storeKeys } from "../core/records/store-keys.js";
import { leaseHolder } from "../engine/coordination/lease-holders.js";
import type { AppContext } from "../features/context.js";
import { HttpError } from "./problems.js";

/** What the serving process reports about itself. */
export interface ProcessHealth {
  /** The process is a daemon, so it is healthy only if some daemon is scheduling. */
  readonly schedules: boolean;
  problem(): string | undefined;
}

const timeoutMs = 2000;

/** Returns the handler of `/healthz`, which needs no token and so reveals no names. Callers share one store read. */
export function healthCheck(
  { records, platform }: AppContext,
  { schedules, problem }: ProcessHealth,
): () => Promise<object> {
  let checking: Promise<boolean | undefined> | undefined;
  const isScheduling = async (): Promise<boolean> => {
    await records.format.get(storeKeys.format);
    return (await leaseHolder(records, platform, storeKeys.daemonLease)) !== undefined;
  };
  /** Resolves to whether a daemon is scheduling, or to undefined if the store fails or is too slow. */
  const check = (): Promise<boolean | undefined> =>
    new Promise((resolve) => {
      const cancel = platform.clock.after(timeoutMs, () => resolve(undefined));
      isScheduling()
        .then(resolve, () => resolve(undefined))
        .finally(() => {
          cancel();
          checking = undefined;
        });
    });
  return async () => {
    const own = problem();
    if (own) throw new HttpError(503, own);
    checking ??= check();
    const scheduling = await checking;
    if (scheduling === undefined) throw new HttpError(503, "the store is out of reach");
    if (schedules && !scheduling) throw new HttpError(503, "no daemon is scheduling");
    return { status: "ok", scheduling };
  };
}
