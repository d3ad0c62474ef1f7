import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { mergeColumns } from "../../src/core/tables/combine.js";
import { columnsOf, rowsOf } from "../../src/execution/sql/database.js";
import { compareRows } from "../../src/execution/sql/process/compare.js";
import { jsonChanges } from "../../src/util/json/difference.js";
import { canonicalJson } from "../../src/util/json/text.js";

const folder = mkdtempSync(join(tmpdir(), "freshet-compare-"));
const connection = await (await DuckDBInstance.create(":memory:")).connect();
afterAll(() => rmSync(folder, { recursive: true }));
let files = 0;

/** Writes a table with a file for each query. */
async function tableOf(queries) {
  const [parts, columns] = [[], []];
  let rows = 0;
  for (const query of [queries].flat()) {
    const path = join(folder, `${files++}.parquet`);
    rows += Number((await rowsOf(connection, `COPY (${query}) TO '${path}'`))[0][0]);
    parts.push({ path });
    columns.push([path, { columns: await columnsOf(connection, `FROM '${path}'`) }]);
  }
  return { rows, parts, columns: mergeColumns(columns) };
}

const compare = async (before, after, key = [], timezone = "UTC") =>
  compareRows(connection, { before: await tableOf(before), after: await tableOf(after), key, timezone });

const values = (rows, names = "id, v") => `from (values ${rows}) t(${names})`;

test("rows are counted as multisets, and paired where a key has one on each side", async () => {
  const cell = fc.constantFrom(null, 0, 1, 2);
  const table = fc.array(fc.tuple(cell, cell, cell), { maxLength: 7 });
  const query = (rows) =>
    `select a::int as id, b::varchar as v, [c::double] as w ${values(
      [[0, 0, 0], ...rows].map((row) => `(${row.map(String)})`),
      "a, b, c",
    )} offset 1`;
  const without = (rows, others) => {
    const left = others.map(String);
    return rows.filter((row) => !left.includes(`${row}`) || !left.splice(left.indexOf(`${row}`), 1));
  };
  const property = fc.asyncProperty(table, table, fc.boolean(), async (before, after, hasKey) => {
    const [gone, come] = [without(before, after), without(after, before)];
    const pairs = (hasKey ? [null, 0, 1, 2] : [])
      .map((id) => [gone, come].map((rows) => rows.filter((row) => row[0] === id)))
      .filter((sides) => sides.every((rows) => rows.length === 1));
    const byColumn = ["v", "w"]
      .map((name, at) => ({ name, rows: pairs.filter(([[old], [now]]) => old[at + 1] !== now[at + 1]).length }))
      .filter(({ rows }) => rows > 0);
    const { sample, ...counts } = await compare(query(before), query(after), hasKey ? ["ID"] : []);
    expect(counts).toEqual({
      rows_added: come.length - pairs.length,
      rows_removed: gone.length - pairs.length,
      ...(hasKey && { key: ["id"], rows_changed: pairs.length, changes_by_column: byColumn }),
    });
    const texts = (rows) => rows.map(([a, b, c]) => `${[a, b, `[${c?.toFixed(1) ?? "NULL"}]`]}`);
    for (const row of sample) {
      if (row.before) expect(texts(gone)).toContain(`${row.before}`);
      if (row.after) expect(texts(come)).toContain(`${row.after}`);
    }
    expect(sample.length > 0).toBe(gone.length + come.length > 0);
  });
  await fc.assert(property, { numRuns: 30 });
});

test.each([
  ["'nan'::double", "'nan'::double", 0],
  ["{a: ['nan'::double, null]}", "{a: ['nan'::double, null]}", 0],
  ["map {'a': 1}", "map {'a': 1}", 0],
  ["'2026-01-01 12:00+02'::timestamptz", "'2026-01-01 10:00+00'::timestamptz", 0],
  ["null", "null", 0],
  ["1::int", "1::bigint", 0],
  ["1::bigint", "1::double", 0],
  ["0.00001::decimal(10,7)", "0.00001::double", 0],
  ["0.1::float", "0.1::double", 0],
  ["9007199254740993::bigint", "9007199254740993::decimal(30,2)", 0],
  ["date '2026-01-01'", "timestamp '2026-01-01'", 0],
  ["7", "'7'", 0],
  ["null::int", "null::date", 0],
  ["9007199254740993::bigint", "9007199254740993::double", 1],
  ["1.25", "1.3", 1],
  ["date '2026-01-01'", "timestamp '2026-01-01 00:00:00.5'", 1],
  ["timestamp '2026-01-01'", "timestamptz '2026-01-01 00:00+00'", 1],
  ["0.0::double", "-(0.0::double)", 1],
  ["'nan'::double", "null::double", 1],
  ["0::decimal(38,0)", "-1::decimal(38,0)", 1],
  ["''", "null::varchar", 1],
  ["'NULL'", "null::varchar", 1],
  ["[]::int[]", "null::int[]", 1],
  ["['NULL']", "[null::varchar]", 1],
  ["{a: null::int}", "null::struct(a int)", 1],
  ["{a: 1}", "{a: 1, b: 2}", 1],
  ["'\\xFF'::blob", "'\\xFE'::blob", 1],
  ["'{\"a\":1}'::json", "'{\"a\":2}'::json", 1],
  ["1::variant", "'1'::variant", 1],
  ["'POINT(1 2)'::geometry", "'POINT(1 3)'::geometry", 1],
])("%s against %s changes %i rows", async (before, after, rows) => {
  expect(await compare(`select 1 as id, ${before} as v`, `select 1 as id, ${after} as v`, ["id"])).toMatchObject({
    rows_added: 0,
    rows_removed: 0,
    rows_changed: rows,
    changes_by_column: rows > 0 ? [{ name: "v", rows }] : [],
  });
});

test("rows are compared in the columns that both tables have, and shown whole", async () => {
  const [before, after] = [
    values("(1, 'a', 5), (2, 'b', 6)", "id, v, old"),
    values("('a', 1, 7), ('c', 2, 8)", "v, id, new"),
  ];
  expect((await compare(before, after, ["id"])).sample).toEqual([{ before: ["2", "b", "6"], after: ["c", "2", "8"] }]);
  expect(await compare(before, after, ["id", "new"])).toEqual({
    rows_added: 1,
    rows_removed: 1,
    sample: [{ before: ["2", "b", "6"] }, { after: ["c", "2", "8"] }],
  });
  expect(await compare("select 1 as a", "select range as b from range(9)")).toEqual({
    rows_added: 9,
    rows_removed: 1,
    sample: [{ before: ["1"] }, { after: ["0"] }, { after: ["1"] }, { after: ["2"] }],
  });
  expect(await compare([], "select timestamptz '2026-07-01 10:00+00' as at", [], "Europe/Berlin")).toMatchObject({
    sample: [{ after: ["2026-07-01 12:00:00+02"] }],
  });
});

test.each(['place, c0, "a""b; --", t', "file_row_number, File_Index, old, n", "c1, v0_0, changed, new"])(
  "a table of several files may have the columns %s",
  async (names) => {
    const before = [values("(1, 1, 1, 1), (2, 2, 2, 2)", names), values("(3, 3, 3, 3), (4, 4, 4, 4)", names)];
    const after = values("(4, 4, 4, 5), (3, 3, 3, 3), (2, 2, 2, 2), (1, 1, 1, 1)", names);
    expect((await compare(before, after, [names.split(",")[0]])).sample).toEqual([
      { before: ["4", "4", "4", "4"], after: ["4", "4", "4", "5"] },
    ]);
  },
);

test.each([
  ['{"n":9007199254740993,"same":1}', '{"n":9007199254740992,"same":1}', ["n 9007199254740993 9007199254740992"]],
  ['{"__proto__":{"a":1},"b":null}', '{"__proto__":{"a":[1]},"c":2}', ["__proto__,a 1 [1]", "b null -", "c - 2"]],
  ['["b","c","d"]', '["a","b","d","e"]', ['0 - "a"', '1 "c" -', '3 - "e"']],
  ['[{"a":1},{"a":2},{"a":3}]', '[{"a":2},{"a":4}]', ['0 {"a":1} -', "1,a 3 4"]],
  ["[1,2,3]", "[2,2,4]", ["0 1 2", "2 3 4"]],
  ["[1,2]", "[2,1]", ["0 1 2", "1 2 1"]],
  ["[]", "{}", [" [] {}"]],
])("the difference of %s and %s", (before, after, expected) => {
  const changes = [...jsonChanges(canonicalJson(before), canonicalJson(after))];
  expect(changes.map((change) => `${change.path} ${change.before ?? "-"} ${change.after ?? "-"}`)).toEqual(expected);
});
