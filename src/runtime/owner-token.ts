// The token that freshet creates itself. The store has its hash, and a file that only its owner can read has its
// secret.
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Control } from "../control/control.js";
import { hasExpired, isHashOf, newId, newSecret, ownerTokenId, storedTokens, type Token } from "../control/tokens.js";
import { messageOf } from "../model/errors.js";
import { sha256 } from "../model/ids.js";
import { keys } from "../model/keys.js";
import { sleep } from "../model/world.js";
import { makeFolder, ownerOnly } from "../system/folders.js";
import { stateFolder } from "../system/user-folders.js";

/** How long to wait for another process, which has just created the token, to write the file. */
const writingMs = 2000;

/** Returns the file's path. Workers and viewers can read a NATS store, so its file stays on the creating machine. */
export const ownerTokenFile = ({ records, world }: Control): string =>
  records.store.queue
    ? join(stateFolder(world.env), "tokens", sha256(records.location).slice(0, 12))
    : join(records.location, "token");

function holds(file: string, hash: string): boolean {
  try {
    return isHashOf(readFileSync(file, "utf8").trim(), hash);
  } catch (error) {
    // In a store that several users share, the file may belong to another user.
    return (error as NodeJS.ErrnoException).code === "EACCES";
  }
}

/**
 * Writes the file by a rename, so that an existing file's wider mode is not kept. Returns an error message on failure.
 */
function save({ world }: Control, file: string, secret: string): string | undefined {
  const temporary = `${file}.${newId(world)}.tmp`;
  try {
    makeFolder(dirname(file), ownerOnly.folder);
    writeFileSync(temporary, `${secret}\n`, { flag: "wx", mode: ownerOnly.file });
    renameSync(temporary, file);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

export interface OwnerToken {
  readonly token: Token;
  readonly isNew: boolean;
  /** Why a new token's file could not be written. Sign-in links work without the file. */
  readonly unsaved?: string | undefined;
}

/** Returns the owner's token. Creates it if the store has none, or if a local store lost the file, as in a restore. */
export async function provideOwnerToken(control: Control): Promise<OwnerToken> {
  const { records, world } = control;
  const [key, file] = [keys.token(ownerTokenId), ownerTokenFile(control)];
  for (;;) {
    const stored = await records.tokens.get(key);
    if (stored && !hasExpired(world, stored.value)) {
      if (records.store.queue || holds(file, stored.value.hash))
        return { token: { ...stored.value, id: ownerTokenId }, isNew: false };
      if (Math.abs(world.clock.now() - stored.value.created_at_ms) < writingMs) {
        await sleep(world.clock, 20);
        continue;
      }
    }
    const isTaken = (await storedTokens(control)).some(({ id, name }) => name === "owner" && id !== ownerTokenId);
    const secret = newSecret(world, "token", ownerTokenId);
    const record = {
      name: isTaken ? ownerTokenId : "owner",
      role: "operator",
      hash: sha256(secret),
      created_at_ms: world.clock.now(),
      by: world.user,
    } as const;
    if ((await records.tokens.update(key, record, stored?.revision ?? 0)) === "conflict") continue;
    return { token: { ...record, id: ownerTokenId }, isNew: true, unsaved: save(control, file, secret) };
  }
}
