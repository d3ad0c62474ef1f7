import type { Control } from "../control/control.js";
import { keys } from "../model/keys.js";
import { leaseHolder } from "../records/holders.js";
import { HttpError } from "./problems.js";

/** What the serving process reports about itself. */
export interface Vitals {
  /** The process is a daemon, so it is healthy only if some daemon is scheduling. */
  readonly schedules: boolean;
  trouble(): string | undefined;
}

const answerMs = 2000;

/** Returns the handler of `/healthz`, which needs no token and so reveals no names. Callers share one store read. */
export function healthCheck({ records, world }: Control, { schedules, trouble }: Vitals): () => Promise<object> {
  let looking: Promise<boolean | undefined> | undefined;
  const isScheduling = async (): Promise<boolean> => {
    await records.restoring.get(keys.restoring);
    return (await leaseHolder(records, world, keys.daemonLease)) !== undefined;
  };
  /** Resolves to whether a daemon is scheduling, or to undefined if the store fails or is too slow. */
  const look = (): Promise<boolean | undefined> =>
    new Promise((resolve) => {
      const cancel = world.clock.after(answerMs, () => resolve(undefined));
      isScheduling()
        .then(resolve, () => resolve(undefined))
        .finally(() => {
          cancel();
          looking = undefined;
        });
    });
  return async () => {
    const own = trouble();
    if (own) throw new HttpError(503, own);
    looking ??= look();
    const scheduling = await looking;
    if (scheduling === undefined) throw new HttpError(503, "the store is out of reach");
    if (schedules && !scheduling) throw new HttpError(503, "no daemon is scheduling");
    return { status: "ok", scheduling };
  };
}
