// A state that is dropped and recreated must continue above its old revisions. Bucket names are registered in a stream,
// so that a state that is created for the first time can begin at 1.
import { revisionAt } from "../revisions.js";
import { StoreError } from "../store.js";
import type { Link } from "./link.js";
import { Patience } from "./patience.js";
import { Publisher } from "./publisher.js";
import { Stream } from "./stream.js";
import { isNoted, nameStream, nameSubjects } from "./subjects.js";

const namesBytes = 2 ** 18;

/** Registers a name, and returns true if it is known to be new. Without permission or space, that is unknown. */
export async function noteBucket(link: Link, name: string): Promise<boolean> {
  // Only keys and objects can be written across a domain's border.
  if (!isNoted(name) || link.remoteDomain !== undefined) return false;
  const subjects = link.named(nameSubjects);
  const stream = new Stream(link, link.named(nameStream), () => ({
    subjects: [`${subjects}.>`],
    max_bytes: namesBytes,
  }));
  try {
    await stream.make(new Patience(link));
    const note = { subject: `${subjects}.${name}`, data: new Uint8Array(), expect: 0, whenFull: "fail" } as const;
    return (await new Publisher(stream).publish(note)) !== "conflict";
  } catch (error) {
    if (!(error instanceof StoreError)) throw error;
    return false;
  }
}

/** Returns the revision above which a new bucket begins. */
export async function revisionBefore(link: Link, name: string, isState: boolean): Promise<number> {
  const isNew = !isState || (await noteBucket(link, name));
  return Math.max(link.leastRevision, isNew ? 0 : revisionAt(Date.now()));
}
