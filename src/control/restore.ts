// Fills an empty store from a backup. A mark in the store says which, until the last piece is in: other commands refuse
// the store meanwhile, and only the same backup can go on.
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

/** Pulses and leases belong to living processes, and are left out. */
export const piecesOf = ({ records }: Control): Pieces =>
  records.store.dump({ first: recordsBucket, except: pulsesBucket });

const emptyOnly = "restore into a new folder, or a new namespace";

function contentOf(piece: Piece): string | undefined {
  if (piece.kind === "blob" || piece.kind === "log") return `the ${piece.kind} ${piece.name}`;
  if (piece.kind !== "entry" || piece.value === undefined) return undefined;
  if (piece.bucket !== recordsBucket) return `the key ${quote(piece.key)} in ${piece.bucket}`;
  // A daemon leaves this much on a store that was never used.
  return piece.key === keys.retention || piece.key === keys.token(ownerTokenId) ? undefined : shownKey(piece.key);
}

async function checkEmpty(control: Control): Promise<void> {
  for await (const pieces of piecesOf(control)) {
    const content = pieces.map(contentOf).find(Boolean);
    if (content)
      throw new UserError(`the store at ${control.records.location} is not empty: it has ${content}; ${emptyOnly}`);
  }
}

/** The mark that a restore left when it was cut off. @throws UserError unless this one may begin. */
async function checkVacant(control: Control, mark: RestoringRecord): Promise<Versioned<RestoringRecord> | undefined> {
  const { records } = control;
  // Read first: whoever wrote it had a pulse before.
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

/** An index entry names a revision of the store that it came from. At 0 it goes as soon as its run has settled. */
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

  /** A backup cannot know which of its tokens were revoked after it, so they all come back expired. */
  private valueOf({ bucket, key, value }: EntryPiece): string | undefined {
    if (this.keepsTokens || bucket !== recordsBucket || parseKey(key).kind !== "token") return value;
    this.expiredTokens.delete(key);
    if (value === undefined) return undefined;
    const { records, world } = this.control;
    const token: TokenRecord = records.tokens.decode({ key, value, revision: 0 }).value;
    if ((token.expires_at_ms ?? Infinity) <= world.clock.now()) return value;
    // The next server makes the owner's anew by itself.
    if (key !== keys.token(ownerTokenId)) this.expiredTokens.add(key);
    // Not the present, which another machine's clock may not have reached.
    return JSON.stringify({ ...token, expires_at_ms: Math.min(token.created_at_ms, world.clock.now()) });
  }

  private async write(entry: EntryPiece): Promise<unknown> {
    const { records, world } = this.control;
    const bucket = this.buckets.get(entry.bucket) ?? records.store.bucket(entry.bucket, "plain");
    const [indexKey, value, { key, expiresAtMs }] = [indexKeyOf(entry), this.valueOf(entry), entry];
    if (entry.bucket === recordsBucket && key === keys.restoring) return;
    const ttlMs = expiresAtMs && Math.ceil((expiresAtMs - world.clock.now()) / 1000) * 1000;
    if (value !== undefined && (ttlMs ?? 1) > 0) return bucket.put(indexKey ?? key, value, { ttlMs });
    // Several index entries become one, and one too many does no harm.
    return indexKey ?? bucket.delete(key);
  }
}

export interface RestoreOptions {
  /** Of the store that the backup was made from. */
  readonly highestRevision: number;
  readonly keepsTokens: boolean;
}

export interface Restored {
  /** It went on from a restore that was cut off. */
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
  // On NATS the first look makes the records' bucket, which should begin high enough at once.
  if (records.store.queue) await records.store.raiseRevisions([], fresh);
  const earlier = await checkVacant(control, backup);
  const mark = { ...backup, revision: earlier?.value.revision ?? fresh };
  const pulse = new Pulse(records, world, () => ({ ...where, role: "restore" }));
  // A store that fails a renewal fails the other writes too.
  await pulse.start(() => {});
  try {
    const overtaken = new UserError(`another process is restoring to ${records.location}; wait for it`);
    let expect = await records.restoring.update(keys.restoring, mark, earlier?.revision ?? 0);
    if (expect === "conflict") throw overtaken;
    await records.store.raiseRevisions([recordsBucket], mark.revision);
    // That may have emptied the bucket.
    const isMarked = (await records.restoring.get(keys.restoring)) !== undefined;
    expect = await records.restoring.update(keys.restoring, mark, isMarked ? expect : 0);
    if (expect === "conflict") throw overtaken;
    // All else can be written twice.
    if (earlier) await records.blobs.trimLogs(Number.MAX_SAFE_INTEGER);
    const filling = new Filling(control, mark.revision, keepsTokens);
    for await (const pieces of content) await filling.add(pieces);
    if ((await records.restoring.delete(keys.restoring, { expect })) === "conflict") throw overtaken;
    return { wasResumed: earlier !== undefined, expiredTokens: filling.expiredTokens.size };
  } finally {
    await pulse.stop().catch(() => {});
  }
}
