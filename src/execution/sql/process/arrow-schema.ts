// Arrow notes its own types in a Parquet file, such as durations and time zones. DuckDB neither reads nor writes that note.

import type { DuckDBConnection } from "@duckdb/node-api";
import { rowsOf } from "../database.js";
import { literalPath } from "../scan.js";

export const arrowSchemaKey = "ARROW:schema";

/** Returns a file's note, which is a message of Arrow's in base 64. */
export async function arrowSchemaOf(connection: DuckDBConnection, path: string): Promise<string | undefined> {
  const notes = `SELECT decode(value) FROM parquet_kv_metadata(${literalPath(path)}) WHERE key = '${arrowSchemaKey}'`;
  const [[note] = []] = await rowsOf(connection, notes);
  return typeof note === "string" ? note : undefined;
}

/** Returns the note without one of its columns, or undefined if it does not have `count` of them. */
export function withoutColumn(note: string, position: number, count: number): string | undefined {
  const bytes = Buffer.from(note, "base64");
  // The message is a FlatBuffer, in which each reference counts from its own place.
  const follow = (at: number): number => at + bytes.readUInt32LE(at);
  const field = (table: number, number: number): number =>
    follow(table + bytes.readUInt16LE(table - bytes.readInt32LE(table) + 4 + 2 * number));
  // These are `Message.header` and `Schema.fields`, after a marker and a length.
  const columns = field(field(follow(bytes.readInt32LE() === -1 ? 8 : 4), 2), 1);
  if (bytes.readUInt32LE(columns) !== count) return undefined;
  for (let at = columns + 4 * (position + 1); at < columns + 4 * count; at += 4)
    bytes.writeUInt32LE(bytes.readUInt32LE(at + 4) + 4, at);
  bytes.writeUInt32LE(count - 1, columns);
  return bytes.toString("base64");
}
