// Reads the end of a Parquet file, which takes a fraction of the time that asking DuckDB does.
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { deserializeTCompactProtocol } from "hyparquet/src/thrift.js";
import { groupBy } from "../../../util/collections/get-or-create.js";

export interface Footer {
  readonly rows: number;
  /** Is the same for files that have the same columns. */
  readonly schema: string;
  /** For a file of one row group, the least and the greatest value of each column of integers, where it has them. */
  readonly ranges: readonly (string | undefined)[];
  /** Checks that a column is known to have only nulls. */
  isBlank(name: string): boolean;
  /** Checks that a column of integers is known to have only those that a `DOUBLE` holds exactly. */
  fitsDouble(name: string): boolean;
}

const magic = "PAR1";

const asText = (_: string, value: unknown): unknown =>
  value instanceof Uint8Array ? Buffer.from(value).toString("latin1") : typeof value === "bigint" ? `${value}` : value;

/** A structure of Parquet's metadata, whose fields have numbers. */
// biome-ignore lint/suspicious/noExplicitAny: the decoder has no types for them.
type Fields = any;

const integerTypes = [1, 2];

/** Reads `min_value` and `max_value` of a `ColumnChunk`. Writers differ in those of text and floating-point numbers. */
function rangeOf({ field_3: column }: Fields): string | undefined {
  const { field_5: max, field_6: min, field_7: isMaxExact, field_8: isMinExact } = column?.field_12 ?? {};
  const isExact = integerTypes.includes(column?.field_1) && isMaxExact !== false && isMinExact !== false;
  return isExact && min && max ? JSON.stringify([min, max], asText) : undefined;
}

/** Compares `null_count` of a `ColumnMetaData` with its `num_values`. */
const hasOnlyNulls = (column: Fields): boolean => column.field_5 === (column.field_12?.field_3 ?? 0n);

const exactInDouble = 2n ** 53n;

/** Checks the least and the greatest value of a `ColumnMetaData`. An INT64 is little-endian, and a decimal big-endian. */
function hasSmallRange({ field_1: type, field_12: statistics }: Fields): boolean {
  return [statistics?.field_5, statistics?.field_6].every((bound?: Uint8Array) => {
    if (!bound?.length) return false;
    const bytes = integerTypes.includes(type) ? Buffer.from(bound).reverse() : Buffer.from(bound);
    const value = BigInt.asIntN(8 * bytes.length, BigInt(`0x${bytes.toString("hex")}`));
    return -exactInDouble <= value && value <= exactInDouble;
  });
}

/** @throws Error if the file does not end as Parquet does. */
export function footerOf(descriptor: number, size: number): Footer {
  const read = (length: number, fromEnd: number): Buffer => {
    if (fromEnd + magic.length > size) throw new Error("it is too short");
    const bytes = Buffer.alloc(length);
    readSync(descriptor, bytes, 0, length, size - fromEnd);
    return bytes;
  };
  const tail = read(8, 8);
  if (tail.toString("latin1", 4) !== magic) throw new Error(`it does not end with ${magic}`);
  const length = tail.readUInt32LE();
  const { buffer, byteOffset } = read(length, length + 8);
  // These are the fields `schema`, `num_rows`, `row_groups` and `key_value_metadata` of Parquet's `FileMetaData`.
  const {
    field_2: schema,
    field_3: rows,
    field_4: groups,
    field_5: notes,
  } = deserializeTCompactProtocol({ view: new DataView(buffer, byteOffset, length), offset: 0 });
  if (typeof rows !== "bigint") throw new Error("it has no count of rows");
  // This note makes a column a geometry.
  const geo = notes?.find(({ field_1: key }: { field_1: Uint8Array }) => Buffer.from(key).toString() === "geo");
  const ranges = groups?.length === 1 ? groups[0].field_1.map(rangeOf) : [];
  const chunks = groupBy<string, Fields>(
    (groups ?? []).flatMap(({ field_1: columns }: Fields) => columns.map(({ field_3: column }: Fields) => column)),
    (column) => Buffer.from(column?.field_3[0] ?? []).toString(),
  );
  const isEach = (name: string, test: (column: Fields) => boolean): boolean =>
    rows === 0n || chunks.get(name)?.every(test) === true;
  return {
    rows: Number(rows),
    schema: JSON.stringify([schema, geo], asText),
    ranges,
    isBlank: (name) => isEach(name, hasOnlyNulls),
    fitsDouble: (name) => isEach(name, (column) => hasOnlyNulls(column) || hasSmallRange(column)),
  };
}

function footerAt(path: string): Footer {
  const descriptor = openSync(path, "r");
  try {
    return footerOf(descriptor, fstatSync(descriptor).size);
  } finally {
    closeSync(descriptor);
  }
}

/** Checks whether two files' footers are enough to show that their rows differ. */
export function haveOtherRanges(a: string, b: string): boolean {
  const [first, second] = [footerAt(a), footerAt(b)];
  if (first.schema !== second.schema) return false;
  return first.ranges.some((range, at) => range !== undefined && range !== (second.ranges[at] ?? range));
}
