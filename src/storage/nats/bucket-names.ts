// A state that is dropped and recreated must continue above its old revisions. Bucket names are registered in a stream,
// so that a state that is created for the first time can begin at 1.
import { revisionAt } from "../revisions.js";
import { StoreError } from "../store.js";
import type { NatsClient } from "./client.js";
import { Publisher } from "./publisher.js";
import { RetryBudget } from "./retry-budget.js";
import { NatsStream } from "./stream.js";
import { isRegistered, nameStream, nameSubjects } from "./subjects.js";

const namesBytes = 2 ** 18;

/** Registers a name, and returns true if it is known to be new. Without permission or space, that is unknown. */
export async function registerBucket(nats: NatsClient, name: string): Promise<boolean> {
  // Only keys and objects can be written across a domain's border.
  if (!isRegistered(name) || nats.remoteDomain !== undefined) return false;
  const subjects = nats.fullName(nameSubjects);
  const stream = new NatsStream(nats, nats.fullName(nameStream), () => ({
    subjects: [`${subjects}.>`],
    max_bytes: namesBytes,
  }));
  try {
    await stream.createIfMissing(new RetryBudget(nats));
    const write = { subject: `${subjects}.${name}`, data: new Uint8Array(), expect: 0, whenFull: "fail" } as const;
    return (await new Publisher(stream).publish(write)) !== "conflict";
  } catch (error) {
    if (!(error instanceof StoreError)) throw error;
    return false;
  }
}

/** Returns the revision above which a new bucket begins. */
export async function revisionBefore(nats: NatsClient, name: string, isState: boolean): Promise<number> {
  const isNew = !isState || (await registerBucket(nats, name));
  return Math.max(nats.leastRevision, isNew ? 0 : revisionAt(Date.now()));
}
