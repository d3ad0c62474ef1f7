// Fills an empty store from a backup. A mark in the store says which, until the last piece is in: other commands refuse
// the store meanwhile, and only the same backup can go on.
import { UserError } from "../model/errors.js";
import { keys, parseKey, shownKey } from "../model/keys.js";
import type { RestoringRecord } from "../model/records.js";
import { quote, shellWord } from "../model/text.js";
import { pulsesBucket, recordsBucket } from "../records/records.js";
import type { Bucket, Piece } from "../store/store.js";
import { livingPulses } from "./capacity.js";
import type { Control } from "./control.js";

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
  return piece.key === keys.retention ? undefined : shownKey(piece.key);
}

async function checkEmpty(control: Control): Promise<void> {
  for await (const pieces of piecesOf(control)) {
    const content = pieces.map(contentOf).find(Boolean);
    if (content)
      throw new UserError(`the store at ${control.records.location} is not empty: it has ${content}; ${emptyOnly}`);
  }
}

/** True if it goes on from a restore that was cut off. */
async function begin(control: Control, mark: RestoringRecord): Promise<boolean> {
  const { records, world } = control;
  const [living] = (await livingPulses(control)).values();
  if (living) {
    throw new UserError(
      `process ${living.process.pid} on ${living.host} is at work on ${records.location}; stop every daemon and worker first`,
    );
  }
  const earlier = await records.restoring.get(keys.restoring);
  const busy = new UserError(`another process is restoring to ${records.location}; wait for it`);
  if (!earlier) await checkEmpty(control);
  else if (earlier.value.backup !== mark.backup) {
    const again = `freshet restore ${shellWord(earlier.value.file)}`;
    throw new UserError(
      `the store at ${records.location} holds part of another backup; repeat "${again}", or ${emptyOnly}`,
    );
  } else if (world.probe(earlier.value) === "alive") throw busy;
  if ((await records.restoring.update(keys.restoring, mark, earlier?.revision ?? 0)) === "conflict") throw busy;
  return earlier !== undefined;
}

/** An index entry names a revision of the store that it came from. At 0 it goes as soon as its run has settled. */
function keyHere({ bucket, key }: EntryPiece): string {
  const parsed = bucket === recordsBucket ? parseKey(key) : undefined;
  return parsed?.kind === "open" ? keys.open(parsed, 0) : key;
}

class Filling {
  private readonly buckets = new Map<string, Bucket>();

  constructor(private readonly control: Control) {}

  async add(pieces: readonly Piece[]): Promise<void> {
    const { store, blobs } = this.control.records;
    for (const piece of pieces) {
      if (piece.kind !== "bucket") continue;
      await store.declare(piece.name, { keyTtl: piece.keyTtl });
      this.buckets.set(piece.name, store.bucket(piece.name, piece.keyTtl ? "expiring" : "plain"));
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

  private async write(entry: EntryPiece): Promise<unknown> {
    const { records, world } = this.control;
    const bucket = this.buckets.get(entry.bucket) ?? records.store.bucket(entry.bucket, "plain");
    const [key, { value, expiresAtMs }] = [keyHere(entry), entry];
    if (entry.bucket === recordsBucket && key === keys.restoring) return;
    const ttlMs = expiresAtMs && Math.ceil((expiresAtMs - world.clock.now()) / 1000) * 1000;
    if (value !== undefined && (ttlMs ?? 1) > 0) return bucket.put(key, value, { ttlMs });
    // Several index entries become one, and one too many does no harm.
    return key === entry.key && bucket.delete(key);
  }
}

/** True if it went on from a restore that was cut off. */
export async function restore(control: Control, mark: RestoringRecord, content: Pieces): Promise<boolean> {
  const { records } = control;
  const isRepeat = await begin(control, mark);
  // All else can be written twice.
  if (isRepeat) await records.blobs.trimLogs(Number.MAX_SAFE_INTEGER);
  const filling = new Filling(control);
  for await (const pieces of content) await filling.add(pieces);
  await records.restoring.delete(keys.restoring);
  return isRepeat;
}
