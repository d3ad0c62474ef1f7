// Fills an empty store from a backup. Until the last piece is written, a marker in the store names the backup. Other
// commands refuse a store with that marker, and only a restore of the same backup can continue.
import { UserError } from "../model/errors.js";
import { keys, parseKey, shownKey } from "../model/keys.js";
import type { RestoringRecord, TokenRecord, Versioned } from "../model/records.js";
import { quote, shellWord } from "../model/text.js";
import type { Whereabouts } from "../model/world.js";
import { Pulse } from "../records/pulse.js";
import { pulsesBucket, recordsBucket } from "../records/records.js";
import { revisionAfter } from "../store/revisions.js";
import type { Bucket, Piece } from "../store/store.js";
import { livingPulses } from "./capacity.js";
import type { Control } from "./control.js";
import { ownerTokenId } from "./tokens.js";

export type Pieces = AsyncIterable<readonly Piece[]>;
type EntryPiece = Extract<Piece, { kind: "entry" }>;

/** Dumps the store, except for heartbeats and leases, which belong to live processes. */
export const piecesOf = ({ records }: Control): Pieces =>
  records.store.dump({ first: recordsBucket, except: pulsesBucket });

const emptyOnly = "restore into a new folder, or a new namespace";

/** Describes a piece that makes a store non-empty. Returns undefined for any other. */
function contentOf(piece: Piece): string | undefined {
  if (piece.kind === "blob" || piece.kind === "log") return `the ${piece.kind} ${piece.name}`;
  if (piece.kind !== "entry" || piece.value === undefined) return undefined;
  if (piece.bucket !== recordsBucket) return `the key ${quote(piece.key)} in ${piece.bucket}`;
  // A daemon writes these two keys even to a store that was never used.
  return piece.key === keys.retention || piece.key === keys.token(ownerTokenId) ? undefined : shownKey(piece.key);
}

async function checkEmpty(control: Control): Promise<void> {
  for await (const pieces of piecesOf(control)) {
    const content = pieces.map(contentOf).find(Boolean);
    if (content)
      throw new UserError(`the store at ${control.records.location} is not empty: it has ${content}; ${emptyOnly}`);
  }
}

/** Checks that this restore may begin, and returns the marker of an interrupted one, if any. @throws UserError */
async function checkVacant(control: Control, mark: RestoringRecord): Promise<Versioned<RestoringRecord> | undefined> {
  const { records } = control;
  // Read the marker before the heartbeats, since its writer started a heartbeat before writing it.
  const earlier = await records.restoring.get(keys.restoring);
  const [living] = (await livingPulses(control)).values();
  if (living) {
    const wayOut =
      living.role === "restore"
        ? "wait for that restore, or if it was killed, for 20 seconds"
        : "stop every daemon and worker first";
    throw new UserError(`process ${living.process.pid} on ${living.host} is at work on ${records.location}; ${wayOut}`);
  }
  if (!earlier) await checkEmpty(control);
  else if (earlier.value.backup !== mark.backup) {
    const again = `freshet restore ${shellWord(earlier.value.file)}`;
    throw new UserError(
      `the store at ${records.location} holds part of another backup; repeat "${again}", or ${emptyOnly}`,
    );
  }
  return earlier;
}

/**
 * Returns the new key for an entry in the index of open runs, whose old key holds a revision of the old store. With
 * revision 0, the entry is removed as soon as its run finishes.
 */
function indexKeyOf({ bucket, key }: EntryPiece): string | undefined {
  const parsed = bucket === recordsBucket ? parseKey(key) : undefined;
  return parsed?.kind === "open" ? keys.open(parsed, 0) : undefined;
}

class Filling {
  private readonly buckets = new Map<string, Bucket>();

  readonly expiredTokens = new Set<string>();

  constructor(
    private readonly control: Control,
    private readonly revision: number,
    private readonly keepsTokens: boolean,
  ) {}

  async add(pieces: readonly Piece[]): Promise<void> {
    const { store, blobs } = this.control.records;
    for (const piece of pieces) {
      if (piece.kind !== "bucket") continue;
      await store.raiseRevisions([piece.name], this.revision);
      await store.declare(piece.name, { keyTtl: piece.keyTtl });
      const use = piece.name === recordsBucket ? "tidy" : piece.keyTtl ? "expiring" : "plain";
      this.buckets.set(piece.name, store.bucket(piece.name, use));
    }
    const entries = new Map(
      pieces.filter((piece) => piece.kind === "entry").map((entry) => [`${entry.bucket} ${entry.key}`, entry]),
    );
    await Promise.all([
      ...Array.from(entries.values(), (entry) => this.write(entry)),
      ...pieces.map((piece) =>
        piece.kind === "blob"
          ? blobs.put(piece.name, piece.bytes)
          : piece.kind === "log" && blobs.append(piece.name, piece.bytes),
      ),
    ]);
  }

  /** Returns the value to write. Tokens are restored as expired, since any may have been revoked after the backup. */
  private valueOf({ bucket, key, value }: EntryPiece): string | undefined {
    if (this.keepsTokens || bucket !== recordsBucket || parseKey(key).kind !== "token") return value;
    this.expiredTokens.delete(key);
    if (value === undefined) return undefined;
    const { records, world } = this.control;
    const token: TokenRecord = records.tokens.decode({ key, value, revision: 0 }).value;
    if ((token.expires_at_ms ?? Infinity) <= world.clock.now()) return value;
    // The next server recreates the owner's token, so it is not reported.
    if (key !== keys.token(ownerTokenId)) this.expiredTokens.add(key);
    // Avoid the current time, which another machine's clock may not have reached.
    return JSON.stringify({ ...token, expires_at_ms: Math.min(token.created_at_ms, world.clock.now()) });
  }

  private async write(entry: EntryPiece): Promise<unknown> {
    const { records, world } = this.control;
    const bucket = this.buckets.get(entry.bucket) ?? records.store.bucket(entry.bucket, "plain");
    const [indexKey, value, { key, expiresAtMs }] = [indexKeyOf(entry), this.valueOf(entry), entry];
    if (entry.bucket === recordsBucket && key === keys.restoring) return;
    const ttlMs = expiresAtMs && Math.ceil((expiresAtMs - world.clock.now()) / 1000) * 1000;
    if (value !== undefined && (ttlMs ?? 1) > 0) return bucket.put(indexKey ?? key, value, { ttlMs });
    // Several index entries share one new key, so it is never deleted. A surplus entry does no harm.
    return indexKey ?? bucket.delete(key);
  }
}

export interface RestoreOptions {
  /** The highest revision of the store that was backed up. */
  readonly highestRevision: number;
  readonly keepsTokens: boolean;
}

export interface Restored {
  /** True if this restore continued an interrupted one. */
  readonly wasResumed: boolean;
  readonly expiredTokens: number;
}

export async function restore(
  control: Control,
  where: Whereabouts,
  backup: RestoringRecord,
  content: Pieces,
  { highestRevision, keepsTokens }: RestoreOptions,
): Promise<Restored> {
  const { records, world } = control;
  const fresh = revisionAfter(highestRevision, world.clock.now());
  // On NATS the first read creates the records bucket, whose revisions should start high enough.
  if (records.store.queue) await records.store.raiseRevisions([], fresh);
  const earlier = await checkVacant(control, backup);
  const mark = { ...backup, revision: earlier?.value.revision ?? fresh };
  const pulse = new Pulse(records, world, () => ({ ...where, role: "restore" }));
  // Heartbeat errors can be ignored, since a store that fails them fails the other writes too.
  await pulse.start(() => {});
  try {
    const overtaken = new UserError(`another process is restoring to ${records.location}; wait for it`);
    let expect = await records.restoring.update(keys.restoring, mark, earlier?.revision ?? 0);
    if (expect === "conflict") throw overtaken;
    await records.store.raiseRevisions([recordsBucket], mark.revision);
    // Raising the revisions may have emptied the bucket.
    const isMarked = (await records.restoring.get(keys.restoring)) !== undefined;
    expect = await records.restoring.update(keys.restoring, mark, isMarked ? expect : 0);
    if (expect === "conflict") throw overtaken;
    // Logs are appended to, so remove those of the interrupted restore. Everything else can be written twice.
    if (earlier) await records.blobs.trimLogs(Number.MAX_SAFE_INTEGER);
    const filling = new Filling(control, mark.revision, keepsTokens);
    for await (const pieces of content) await filling.add(pieces);
    if ((await records.restoring.delete(keys.restoring, { expect })) === "conflict") throw overtaken;
    return { wasResumed: earlier !== undefined, expiredTokens: filling.expiredTokens.size };
  } finally {
    await pulse.stop().catch(() => {});
  }
}
