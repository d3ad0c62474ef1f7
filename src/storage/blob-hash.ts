// A blob whose name ends in a SHA-256 must have that content. Each backend checks this when it reads one.
import { createHash } from "node:crypto";
import { DamagedError } from "./store.js";

/** Returns true if the bytes have the hash in the name, or undefined if the name has no hash. */
export function matchesHash(name: string, bytes: Uint8Array): boolean | undefined {
  const hash = /\/([0-9a-f]{64})$/.exec(name)?.[1];
  return hash === undefined ? undefined : hash === createHash("sha256").update(bytes).digest("hex");
}

export const damagedBlob = (name: string): DamagedError => new DamagedError(`the blob ${name} is damaged`);
