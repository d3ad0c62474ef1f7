// @module-tag slow
import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { markdownOf } from "../../src/cli/diff/markdown.js";
import { sql } from "../sql/support.js";
import { onFolder, Project, sh } from "../support/project.js";

const values = (rows) => `from (values ${rows}) t(id, note)`;
const json = (name, text, rest) => sh(name, `echo '${text}'`, { produces: name, branchable: true, ...rest });

async function withTables() {
  const project = new Project();
  if (!onFolder()) expect(await project.freshet("tables shared")).toMatchObject({ exit: 0 });
  return project;
}

test("a diff reports rows, columns, outputs, checks, definitions and other graphs", async () => {
  const project = await withTables();
  const daily = { partition: "daily" };
  const days = "--from 2026-01-01 --to 2026-01-02";
  const orders = (rows, rest = "*") => sql("orders", `select ${rest} ${values(rows)}`, { unique: ["id"] });
  project.graph(
    [
      orders("(1, 'a'), (2, 'b'), (3, 'c')"),
      sql("size", "select count(*) as n from orders"),
      sql("ranked", "select range as n from range(2) order by 1"),
      json("totals", '{"n":9007199254740993,"old":1}'),
      json("broken", "1"),
      json("dropped", "1"),
      json("former", "1"),
    ],
    daily,
  );
  await project.run(days);
  const reader = (name, asset, nodes) => {
    project.graph(nodes, { name, ...daily }, `${name}.toml`);
    project.write(`${name}.toml`, `${project.read(`${name}.toml`)}\n[[source]]\nname = "input"\nasset = "${asset}"\n`);
    return `${name}.toml`;
  };
  const readers = [
    reader("mail", "orders", [sql("digest", "from input"), sh("send", "true", { after: ["digest"] })]),
    reader("archive", "digest", [sql("kept", "from input")]),
    reader("sizes", "size", [sql("unaffected", "from input")]),
  ];
  project.graph([sh("visit", "true")], { name: "shops", keys_from: "totals" }, "shops.toml");
  expect(await project.freshet(["publish", ...readers, "shops.toml"])).toMatchObject({ exit: 0 });
  project.graph(
    [
      orders(
        "(1, 'a'), (2, '``` @all' || chr(10) || chr(27) || '[2J'), (4, null)",
        "id::bigint as id, note, 7 as extra",
      ),
      sql("size", "select count(*) as n from orders"),
      sql("ranked", "select range as n from range(2) order by 1 desc"),
      json("totals", '{"n":9007199254740992,"new":[]}'),
      sh("broken", "exit 3", { produces: "broken", branchable: true }),
      json("present", "1", { renamed_from: "former" }),
      sql("fresh", "select 1 as one"),
      sql("has_notes", "from orders where note is null", { produces: undefined, checks: "orders", severity: "warn" }),
    ],
    daily,
  );
  await project.run(`--branch fix ${days}`);

  const lines = await project.json("diff fix");
  const first = Object.fromEntries(lines.toReversed().map((line) => [line.asset, line]));
  expect(lines.map(({ asset, partition, change }) => `${asset} ${partition} ${change}`)).toEqual([
    ...["orders", "ranked", "totals"].flatMap((asset) => [`${asset} 20260101 changed`, `${asset} 20260102 changed`]),
    ...["broken 20260101 failed", "broken 20260102 failed", "present null same"],
    ...["fresh 20260101 new", "fresh 20260102 new", "dropped null removed"],
  ]);
  expect(first.orders).toMatchObject({
    rows_added: 1,
    rows_removed: 1,
    rows_changed: 1,
    columns_added: [{ name: "extra", type: "INTEGER" }],
    columns_retyped: [{ name: "id", was: "INTEGER", type: "BIGINT" }],
    sample: [
      { before: { id: "2", note: "b" } },
      { before: { id: "3" } },
      { after: { id: "4", note: null, extra: "7" } },
    ],
    failed_checks: [{ check: "has_notes", severity: "warn", fails_in_production: false }],
    downstream: [
      { graph: "mail", assets: ["digest"], tasks: ["send"] },
      { graph: "archive", assets: ["kept"], tasks: [] },
    ],
  });
  expect(first.ranked).toMatchObject({ rows_added: 0, rows_removed: 0, rows_reordered: true });
  expect(first.totals).toMatchObject({ rows_added: null, rows_removed: null, values_changed: 3 });
  expect(first.fresh).toMatchObject({ rows_added: 1, rows_removed: 0, asset_change: "new" });
  expect(first.present.renamed_from).toBe("former");

  const text = async (flags) => (await project.freshet(`diff fix ${flags}`.trim())).stdout;
  expect(await text("")).toMatchInlineSnapshot(`
    "orders: differs in 2 partitions
    ! the check has_notes now warns: 20260101, 20260102
        the check found 1 row:
          id  note  extra
          4   NULL  7
      added the column extra (INTEGER)
      changed the column id from INTEGER to BIGINT
      changed the values of note in 2 rows
      20260101: 1 row added, 1 removed, 1 changed (3 rows before, 3 after)
        id  note                     extra
    !   2   b → \`\`\` @all\\n\\u001b[2J  7
    -   3   c
    +   4   NULL                     7
      20260102: 1 row added, 1 removed, 1 changed (3 rows before, 3 after)
      in all: 2 rows added, 2 removed, 2 changed

    ranked: differs in 2 partitions
      20260101: the same 2 rows, in another order
      20260102: the same 2 rows, in another order

    totals: differs in 2 partitions
      20260101: its output differs in 3 places
    !   output.n: 9007199254740993 → 9007199254740992
    +   output.new: []
    -   output.old: 1
      20260102: its output differs in 3 places

    broken: failed in 2 partitions
    ! 20260101: failed on the branch
        exit status 3
    ! 20260102: failed on the branch
        exit status 3

    present: renamed from former, no data differs

    fresh: new, with 2 partitions
      20260101: new, with 1 row
        one
    +   1
      20260102: new, with 1 row
      in all: 2 rows added

    dropped: removed

    Downstream, in other graphs:
      mail: digest; the task node send
      archive: kept
      shops: the task node visit

    4 assets changed, 1 new, 1 removed, 1 renamed, 1 made again with the same data. 2 tasks and 1 check failed.
    "
  `);
  expect(await text("orders --markdown")).toMatchInlineSnapshot(`
    "### What the branch \`fix\` changes

    1 asset changed. 1 check failed.

    | Asset | Change | Rows added | Removed | Changed | Failed |
    |---|---|--:|--:|--:|---|
    | \`orders\` | differs in 2 partitions | 2 | 2 | 2 | 1 check |

    #### \`orders\`

    \`\`\`\`diff
    ! the check has_notes now warns: 20260101, 20260102
        the check found 1 row:
          id  note  extra
          4   NULL  7
      added the column extra (INTEGER)
      changed the column id from INTEGER to BIGINT
      changed the values of note in 2 rows
      20260101: 1 row added, 1 removed, 1 changed (3 rows before, 3 after)
        id  note                     extra
    !   2   b → \`\`\` @all\\n\\u001b[2J  7
    -   3   c
    +   4   NULL                     7
      20260102: 1 row added, 1 removed, 1 changed (3 rows before, 3 after)
        id  note                     extra
    !   2   b → \`\`\` @all\\n\\u001b[2J  7
    -   3   c
    +   4   NULL                     7
      in all: 2 rows added, 2 removed, 2 changed
    \`\`\`\`

    #### Downstream, in other graphs

    \`\`\`diff
      mail: digest; the task node send
      archive: kept
    \`\`\`
    "
  `);
  expect(await text("--counts-only --json")).not.toMatch(/@all|9007199254740992|the check found/);
  expect(await text("size")).toBe("1 asset made again with the same data.\n");
  expect(await project.freshet("diff fux")).toMatchObject({
    exit: 1,
    stderr: 'error: there is no branch "fux"; did you mean "fix"?\n',
  });
  expect((await project.freshet("diff fix order")).stderr).toMatch(/no asset "order".*did you mean "orders"/);

  if (!onFolder()) return;
  for (const asset of ["orders", "size"])
    rmSync(project.path(`store/tables/${(await project.json(`output g 2026-01-01 ${asset}`))[0].file}`));
  expect(await project.json("diff fix size")).toEqual([]);
  expect((await project.freshet("diff fix unaffected")).stdout).toMatch(/^This asset does not differ from production/);
  expect(await project.json("diff fix orders")).toMatchObject([
    { rows_added: null, rows_before: 3, error: expect.stringContaining("production's file is gone") },
    { rows_added: 1 },
  ]);
  expect(await text("--markdown --counts-only")).toMatch("The counts leave out 1 result that could not be compared.");
});

test("a long cell is shown from where it differs, with its secrets masked first", async () => {
  const project = await withTables();
  const run = (end, flags) => {
    project.write("rows.csv", `id,v\n1,${"x".repeat(900)}hunter2${"-long".repeat(20)}${end}\n`);
    project.graph([sql("notes", "from 'rows.csv'", { unique: ["id"] })]);
    return project.run(flags);
  };
  await run("a");
  await run("b", "--branch fix");
  project.env.DB_PASSWORD = `hunter2${"-long".repeat(20)}`;
  expect((await project.json("diff fix"))[0].sample[0].after.v).toMatch(/^…x+\*+b$/);
  await project.freshet("promote fix --yes");
  expect((await project.freshet("diff fix")).stdout).toMatch(/same data. The branch has been promoted already/);
});

test("a comment stays within a pull request's limit, with its failures and its blocks closed", () => {
  const partitions = Array.from({ length: 5 }, (_, at) => ({
    partition: `none=${at}`,
    change: "changed",
    values_changed: 20,
    values: Array(20).fill({ path: "output", before: "語".repeat(200), after: "`".repeat(200) }),
  }));
  const asset = (_, at) => ({
    asset: `a${at}`,
    graph: "g",
    change: "changed",
    partitions,
    partitions_left_out: 0,
    partitions_same: 0,
    failed_checks: at === 499 ? [{ check: "last", partition: "none", severity: "error" }] : [],
    downstream: [{ graph: `g${at}`, assets: ["x"], tasks: [] }],
  });
  const room = { partitions: 10, samples: 10, columns: 8, notes: 20 };
  for (const count of [1, 20, 500]) {
    const text = markdownOf({ branch: "b", assets: Array.from({ length: count }, asset), same: [] }, room);
    const outside = text.replace(/^(`{3,})diff\n(?:[ !+-] .*\n)+\1$/gm, "");
    expect([Buffer.byteLength(text) < 60_000, /語|```/.test(outside)]).toEqual([true, false]);
    expect(text).toMatch(count === 500 ? /the check last now fails.*more assets do not fit/s : /and \d+ more lines/);
  }
});

test("a diff says so if production has replaced what the branch read", async () => {
  const project = await withTables();
  const nodes = (rate) => [
    sql("orders", "from 'orders.csv'"),
    sql("taxed", `select amount * ${rate} as tax from orders`),
    sql("total", "select sum(tax) as tax from taxed"),
  ];
  project.write("orders.csv", "amount\n1\n");
  project.graph(nodes(2), {}, "main.toml");
  project.graph(nodes(3));
  await project.freshet("run main.toml");
  await project.run("--branch fix");
  const summary = async () => (await project.freshet("diff fix")).stdout.trim().split("\n").at(-1);
  expect(await summary()).toBe("2 assets changed.");
  project.write("orders.csv", "amount\n10\n");
  await project.freshet("run main.toml --stale");
  expect(await summary()).toMatch("The inputs of 2 results have changed since the branch ran");
  expect((await project.freshet("diff fix --json")).stderr).toMatch("The inputs of 2 results");
  await project.run("--branch fix");
  expect(await summary()).toBe("2 assets changed.");
});
