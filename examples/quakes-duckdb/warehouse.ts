// DuckDB in memory, over files. Each query has a connection of its own, so tasks can run side by side.
import { mkdir, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";

let database: Promise<DuckDBInstance> | undefined;

export const dataFile = (day: string): string => join(import.meta.dirname, "../quakes/data", `${day}.csv`);

/** Returns a file's path under out/, in the folder where freshet runs. */
export async function outFile(date: string, name: string): Promise<string> {
  const path = join("out", date, name);
  await mkdir(dirname(path), { recursive: true });
  return path;
}

export async function query<Row>(sql: string, values: Record<string, string>, signal: AbortSignal): Promise<Row[]> {
  database ??= DuckDBInstance.create(":memory:", { autoinstall_known_extensions: "false" });
  const connection = await (await database).connect();
  const interrupt = (): void => connection.interrupt();
  signal.addEventListener("abort", interrupt);
  try {
    return (await connection.runAndReadAll(sql, values)).getRowObjectsJson() as Row[];
  } finally {
    signal.removeEventListener("abort", interrupt);
    connection.closeSync();
  }
}

/**
 * Writes a Parquet file, and returns its number of rows. The write is atomic, since a task may be interrupted and
 * retried.
 */
export async function writeParquet(
  file: string,
  select: string,
  values: Record<string, string>,
  signal: AbortSignal,
): Promise<number> {
  const part = `${file}.part`;
  const [written] = await query<{ Count: string }>(
    `COPY (${select}) TO $part (FORMAT parquet)`,
    { ...values, part },
    signal,
  );
  await rename(part, file);
  return Number(written?.Count);
}
