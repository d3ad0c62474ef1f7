import type { DumpItem, DumpOptions } from "../contract/administration.js";
import { DamagedError } from "../contract/errors.js";
import { selectBlob } from "./blobs.js";
import { openDatabase, type SqliteDb } from "./database.js";
import { Entries } from "./entries.js";
import { retryWhileBusy, toStoreError } from "./errors.js";

const itemsAtOnce = 1000;
const bytesAtOnce = 2_000_000;

/** Reads each blob separately, so that a damaged one does not end the dump. */
function* blobsIn(db: SqliteDb): Generator<DumpItem> {
  const select = db.prepare("SELECT bytes FROM blobs WHERE name = ?");
  for (const name of db.prepare("SELECT name FROM blobs ORDER BY name").pluck().iterate() as Iterable<string>) {
    try {
      const bytes = selectBlob(select, name);
      if (bytes) yield { kind: "blob", name, bytes };
    } catch (error) {
      if (!(error instanceof DamagedError)) throw error;
      yield { kind: "left out", name, why: "damaged" };
    }
  }
}

function* itemsIn(db: SqliteDb, except: string): Generator<DumpItem> {
  const rows = <Row>(sql: string, ...values: unknown[]) => db.prepare(sql).iterate(...values) as Iterable<Row>;
  const revision = new Entries(db).latestRevision();
  for (const { name, key_ttl } of rows<{ name: string; key_ttl: number }>(
    "SELECT * FROM buckets WHERE name != ?",
    except,
  )) {
    yield { kind: "bucket", name, keyTtl: key_ttl === 1, revision };
  }
  type Row = { bucket: string; key: string; value: string; expires_at: number | null };
  for (const { bucket, key, value, expires_at } of rows<Row>(
    "SELECT * FROM entries WHERE bucket != ? ORDER BY revision",
    except,
  )) {
    yield { kind: "entry", bucket, key, value, expiresAtMs: expires_at ?? undefined };
  }
  yield* blobsIn(db);
  yield* rows<DumpItem>("SELECT 'log' AS kind, name, bytes FROM logs ORDER BY position");
}

const sizeOf = (item: DumpItem): number =>
  "bytes" in item ? item.bytes.length : "value" in item ? (item.value?.length ?? 0) : 0;

/** Dumps the store as it was at one moment, in one read transaction on a separate connection. */
export async function* dumpFolder(folder: string, { except }: DumpOptions): AsyncGenerator<DumpItem[]> {
  const db = await openDatabase(folder);
  try {
    db.exec("BEGIN");
    await retryWhileBusy(folder, () => db.prepare("SELECT count(*) FROM buckets").get());
    let [batch, bytes] = [[] as DumpItem[], 0];
    for (const item of itemsIn(db, except)) {
      bytes += sizeOf(item);
      if (batch.push(item) < itemsAtOnce && bytes < bytesAtOnce) continue;
      yield batch;
      [batch, bytes] = [[], 0];
    }
    yield batch;
  } catch (error) {
    throw toStoreError(error, folder);
  } finally {
    db.close();
  }
}
