// The token that freshet makes by itself. The store has its hash, and a file that only its owner can read has its text.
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

/** Another process that has just made the token gets this long to write its file. */
const writingMs = 2000;

/** Workers and viewers can read a NATS store, so there the file is on the machine that made the token. */
export const ownerTokenFile = ({ records, world }: Control): string =>
  records.store.queue
    ? join(stateFolder(world.env), "tokens", sha256(records.location).slice(0, 12))
    : join(records.location, "token");

function holds(file: string, hash: string): boolean {
  try {
    return isHashOf(readFileSync(file, "utf8").trim(), hash);
  } catch (error) {
    // In a store that several users share, the file may be another's.
    return (error as NodeJS.ErrnoException).code === "EACCES";
  }
}

/** By a rename, so that a file that was there with a wider mode is not reused. Gives what went wrong. */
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
  /** Why a new one's file could not be written. Links sign in without it. */
  readonly unsaved?: string | undefined;
}

/** Makes it if the store has none, or if a folder's file was lost, as in a restore. */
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
