// The lines of a backup, each a JSON object. Users keep these files, so never rename a field or change its meaning.
import { limits } from "../../core/limits.js";
import type { DumpItem } from "../../storage/contract/administration.js";
import { checkKey, checkWrite } from "../../storage/validate.js";

export interface BackupHeader {
  /** The format of the store that was backed up. */
  readonly freshet_backup: number;
  readonly made_at: string;
  /** The location of the store that was backed up. */
  readonly store: string;
}

export interface BackupTotals {
  buckets: number;
  entries: number;
  blobs: number;
  log_parts: number;
}

export const noTotals = (): BackupTotals => ({ buckets: 0, entries: 0, blobs: 0, log_parts: 0 });

const totalOf = { bucket: "buckets", entry: "entries", blob: "blobs", log: "log_parts" } as const;

export type BackupPiece = Exclude<DumpItem, { kind: "left out" }>;

export function addToTotals(totals: BackupTotals, piece: BackupPiece): void {
  if (piece.kind !== "entry" || piece.value !== undefined) totals[totalOf[piece.kind]]++;
}

export function lineOf(piece: BackupPiece): object {
  if (piece.kind === "bucket") return { bucket: piece.name, key_ttl: piece.keyTtl, revision: piece.revision };
  if (piece.kind === "entry")
    return { bucket: piece.bucket, key: piece.key, value: piece.value, expires_at_ms: piece.expiresAtMs };
  const { buffer, byteOffset, length } = piece.bytes;
  return { [piece.kind]: piece.name, base64: Buffer.from(buffer, byteOffset, length).toString("base64") };
}

const isText = (value: unknown): value is string => typeof value === "string";

const isCount = (value: unknown): value is number | undefined => value === undefined || Number.isSafeInteger(value);

/** Converts a line to a piece. @throws Error for a line that no store would accept. */
export function pieceOf(line: Readonly<Record<string, unknown>>): BackupPiece {
  const { bucket, key_ttl, revision, key, value, expires_at_ms, blob, log, base64 } = line;
  if (isText(base64) && isText(blob)) return { kind: "blob", name: blob, bytes: Buffer.from(base64, "base64") };
  if (isText(base64) && isText(log)) {
    checkKey(log.replaceAll("/", "."));
    return { kind: "log", name: log, bytes: Buffer.from(base64, "base64") };
  }
  if (isText(bucket) && /^[\w-]+$/.test(bucket) && bucket.length <= limits.bucketNameCharacters) {
    if (typeof key_ttl === "boolean" && isCount(revision))
      return { kind: "bucket", name: bucket, keyTtl: key_ttl, revision };
    if (isText(key) && (value === undefined || isText(value)) && isCount(expires_at_ms)) {
      checkWrite(key, value ?? "");
      return { kind: "entry", bucket, key, value, expiresAtMs: expires_at_ms };
    }
  }
  throw new Error("it is no bucket, entry, blob or log");
}
