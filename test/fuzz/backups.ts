import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gunzipSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { BackupReader, streamPieces } from "../../src/features/backup/backup-file.js";
import { restore } from "../../src/features/backup/restore.js";
import { processLocation } from "../../src/platform/processes.js";
import { systemPlatform } from "../../src/platform/system-platform.js";
import { openRecords } from "../../src/storage/records/records.js";
import { openSqliteStore } from "../../src/storage/sqlite/store.js";
import { UserError } from "../../src/util/errors.js";
import { scratchFolder } from "../support/project.js";
import { anyText, joined } from "./kit.js";

const name = fc.stringMatching(/^[a-zA-Z0-9_-]{1,8}$/);
const bytes = fc.uint8Array().map((array) => Buffer.from(array));
const record = (kind, fields) => fc.record({ kind: fc.constant(kind), ...fields }, { noNullPrototype: true });
// Long enough for a character to lie across two reads.
const long = fc.nat(3).map((shift) => "x".repeat(shift) + "🌊".repeat(20_000));
const text = joined(fc.oneof(anyText, fc.constantFrom(...'\n\r"\\\u2028', '{"end":')));
const piece = fc.oneof(
  record("bucket", { name, keyTtl: fc.boolean() }),
  record("entry", {
    bucket: name,
    key: fc.array(name, { minLength: 1, maxLength: 3 }).map((names) => names.join(".")),
    value: fc.oneof({ arbitrary: text, weight: 9 }, { arbitrary: long, weight: 1 }),
    expiresAtMs: fc.option(fc.integer({ min: 1, max: 4e12 }), { nil: undefined }),
  }),
  record("blob", { name, bytes }),
  record("log", { name, bytes }),
);
const pieces = fc.array(piece, { minLength: 1, maxLength: 6 });

async function backupOf(content) {
  const stream = new PassThrough();
  return (await Promise.all([buffer(stream), streamPieces(stream, "here", [content])]))[0];
}

/** Gives the pieces in these bytes, or undefined if they are refused. */
function reader() {
  const file = join(scratchFolder(), "backup");
  return async (content) => {
    writeFileSync(file, content);
    try {
      const read = [];
      for await (const batch of new BackupReader(file).piecesOf(await new BackupReader(file).verify()))
        read.push(...batch);
      return read;
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      expect(error.message).toMatch(/backup (is not a backup|is damaged|has format \d+,)/);
      return undefined;
    }
  };
}

export function backups(holds) {
  test("pieces read back as they were written", () => {
    const read = reader();
    return holds(40, pieces, async (content) => expect(await read(await backupOf(content))).toEqual(content));
  });

  test("a file that is cut short is refused, and one with a flipped bit is refused or unharmed", () => {
    const read = reader();
    return holds(40, pieces, fc.noBias(fc.nat()), fc.nat(7), async (content, place, bit) => {
      const file = await backupOf(content);
      const at = place % file.length;
      expect(await read(file.subarray(0, at))).toBeUndefined();
      file[at] ^= 1 << bit;
      expect((await read(file)) ?? content).toEqual(content);
    });
  });

  const odd = fc.constantFrom(undefined, null, true, -1, 0.5, 1e300, "", "a b", "*", "\0", [], {});
  test("with any value in any field, it is refused before a store is touched, or restores whole", async () => {
    const read = reader();
    const store = await openSqliteStore(scratchFolder());
    onTestFinished(() => store.close());
    await holds(60, piece, fc.noBias(fc.nat()), fc.noBias(fc.nat()), odd, async (content, line, field, value) => {
      const lines = gunzipSync(await backupOf([content]))
        .toString()
        .trimEnd()
        .split("\n")
        .map((text) => JSON.parse(text));
      const edited = lines[[0, 1, 1, 1, 2][line % 5]];
      edited[Object.keys(edited)[field % Object.keys(edited).length]] = value;
      const taken = await read(gzipSync(lines.map((each) => `${JSON.stringify(each)}\n`).join("")));
      if (!taken) return;
      // As after a restore that was cut off, so that one store serves every case.
      const [records, mark] = [openRecords(store), { backup: "same", file: "backup" }];
      await records.format.put("freshet.restoring", mark);
      const options = { highestRevision: 0, keepsTokens: false, migrate: async () => {} };
      const restored = await restore(
        { records, platform: systemPlatform() },
        processLocation(),
        mark,
        [taken],
        options,
      );
      expect(restored.wasResumed).toBe(true);
    });
  });
}
